"""Date patterns in Unicode's letters, such as dd.MM.yyyy HH:mm, for writing and for reading."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from itertools import pairwise
from operator import attrgetter

_PIECE = re.compile(r"(?P<field>([A-SU-Za-z])\2*)|'(?P<quoted>(?:[^']|'')+)'|''|.", re.DOTALL)
_FIELD = re.compile(
    r"[yYQqMLEecZxX]{1,4}|[yZxX]{5}|[dwhHKkms]{1,2}|D|DDD|S{1,6}|[aGz]{1,4}|[WF]",
)
_MISTAKES = {"DD": "dd", "YY": "yy", "YYYY": "yyyy", "A": "a", "tt": "a", "fff": "SSS"}
# Over the first letters of a pattern's fields, in their order.
_SLIPS = {
    r"^(?=.*[yd])[^HhKkM]*m[^HhKkM]*$|^[^M]*(ymd|dmy|mdy)[^M]*$": '"mm" is the minute. Write "MM" for the month.',
    r"^[^m]*[Hh]M[^m]*$": '"MM" is the month. Write "mm" for the minute.',
    r"^[^s]*mS": '"SS" is a fraction of a second. Write "ss" for the second.',
    r"^[^a]*h[^a]*$": '"hh" counts to 12. Write "HH", or add "a" for AM and PM.',
}
_EXAMPLE = 'Write a pattern such as "dd.MM.yyyy HH:mm", with other words in single quotes.'

_NUMBERS = {"yyyy": "year", "MM": "month", "M": "month", "dd": "day", "d": "day"}
_NUMBERS |= {"HH": "hour", "H": "hour", "mm": "minute", "m": "minute", "ss": "second", "s": "second"}

_DIRECTIVES = {
    "yy": "%y",
    "y+": "%Y",
    "MM?": "%m",
    "MMM": "%b",
    "MMMM": "%B",
    "dd?": "%d",
    "D+": "%j",
    "E{1,3}": "%a",
    "EEEE": "%A",
    "HH?": "%H",
    "hh?": "%I",
    "a": "%p",
    "mm?": "%M",
    "ss?": "%S",
    "S+": "%f",
    "[xXZ]+": "%z",
}

# A field's letters and no text, or no letters and the text between two fields.
Piece = tuple[str, str]


def formatter(pattern: str) -> Callable[[datetime], str]:
    """Raises ValueError for a pattern that is not one, or that is a well-known slip."""
    pieces = _pieces(pattern)
    fields = [field for field, _ in pieces if field]
    if not _NUMBERS.keys() >= set(fields):
        return _babel_formatter(pieces)
    template = "".join(f"%0{len(field)}d" if field else text.replace("%", "%%") for field, text in pieces)
    numbers = attrgetter(*(_NUMBERS[field] for field in fields))
    return lambda moment: template % numbers(moment)


def parser(pattern: str) -> Callable[[str], date]:
    """The result gives a datetime if the pattern has an hour, and raises ValueError for other text."""
    pieces = _pieces(pattern)
    directives = [_directive(field) if field else text.replace("%", "%%") for field, text in pieces]
    _check_readable([each for each in directives if each in _DIRECTIVES.values()])
    template = "".join(directives)
    has_time, digits = "%H" in directives or "%I" in directives, _digits_needed(pieces)

    def parse(text: str) -> date:
        if digits and sum(map(str.isdigit, text)) < digits:
            raise ValueError(text)
        moment = datetime.strptime(text, template)
        return moment if has_time else moment.date()

    return parse


def _digits_needed(pieces: list[Piece]) -> int:
    """Where numbers touch, as in ddMMyy, a missing digit would shift the others. Elsewhere it does not matter."""
    widths = [len(field) if field in (*_NUMBERS, "yy", "hh") else 0 for field, _ in pieces]
    return sum(widths) if any(first and second for first, second in pairwise(widths)) else 0


def _pieces(pattern: str) -> list[Piece]:
    if pattern.count("'") % 2 or re.search("%[A-Za-z]", pattern) or len(pattern) > 200:
        raise ValueError(f"this is not a date pattern. {_EXAMPLE}")
    pieces = [
        (match["field"], "") if match["field"] else ("", (match["quoted"] or match[0]).replace("''", "'"))
        for match in _PIECE.finditer(pattern)
    ]
    _check_fields([field for field, _ in pieces if field])
    return pieces


def _check_fields(fields: list[str]) -> None:
    letters = {field[0] for field in fields}
    if not fields:
        raise ValueError(f"this pattern has no part of a date. {_EXAMPLE}")
    for field in fields:
        # The year that a week belongs to is only ever wanted beside the week.
        if field in _MISTAKES and not (field[0] == "Y" and "w" in letters):
            raise ValueError(f'"{field}" does not mean what it seems to. Write "{_MISTAKES[field]}".')
        if not _FIELD.fullmatch(field):
            raise ValueError(f'"{field}" is no part of a date. {_EXAMPLE}')
    order = "".join(field[0] for field in fields)
    for slip, advice in _SLIPS.items():
        if re.search(slip, order):
            raise ValueError(advice)


def _babel_formatter(pieces: list[Piece]) -> Callable[[datetime], str]:
    from babel import Locale
    from babel.dates import DateTimeFormat

    # British English, because its weeks are ISO 8601's; the American has the usual "Sep" and "PM".
    weeks, words = Locale("en", "GB"), Locale("en", "US")

    def write(moment: datetime) -> str:
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return "".join(
            DateTimeFormat(moment, weeks if field[0] in "YwWec" else words)[field] if field else text
            for field, text in pieces
        )

    return write


def _directive(field: str) -> str:
    for letters, directive in _DIRECTIVES.items():
        if re.fullmatch(letters, field):
            return directive
    raise ValueError(f'"{field}" can be written, but not read. {_EXAMPLE}')


def _check_readable(directives: list[str]) -> None:
    if len(set(directives)) < len(directives):
        raise ValueError("this pattern has the same part twice. Remove one.")
    if "%Y" not in directives and "%y" not in directives:
        raise ValueError('a date cannot be read without its year. Add "yyyy".')
