"""Any client may publish, and some send properties that ours cannot decode: a binary correlation id, or a
timestamp in nanoseconds. The client would drop its connection at each delivery of such a message, in the
dead-letter queue too, and it has no setting for that."""

from contextlib import suppress

from pamqp.base import BasicProperties

_strict = BasicProperties.unmarshal


def _lenient(self: BasicProperties, flags: int, data: bytes) -> None:
    with suppress(ValueError, OverflowError, OSError, RecursionError):
        _strict(self, flags, data)


def tolerate_bad_properties() -> None:
    """A message keeps the properties before the bad one."""
    BasicProperties.unmarshal = _lenient  # type: ignore[method-assign]
