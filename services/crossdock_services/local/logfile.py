"""A log that stays small: one file being written, and the one before it."""

import json
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 5 * 2**20
ALARMING = re.compile(r"error|fatal|panic|failed|could not|cannot", re.IGNORECASE)


class LogFile:
    """A text stream. Each whole line goes to the file, and to `echo` if there is one."""

    def __init__(self, path: Path, echo: Callable[[str], None] | None = None) -> None:
        self.path = path
        self._echo = echo
        self._unfinished = ""
        self._recent: deque[str] = deque(maxlen=200)

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        if len(self._unfinished) > MAX_BYTES // 8:
            lines, self._unfinished = [*lines, self._unfinished], ""
        self._recent.extend(line[:2000] for line in lines if line.strip())
        with suppress(OSError):  # a full disk must not take the supervisor down
            self._append("".join(f"{line}\n" for line in lines))
        if self._echo:
            for line in lines:
                self._echo(line)
        return len(text)

    def flush(self) -> None:
        self.write("\n" if self._unfinished else "")

    def isatty(self) -> bool:
        return False

    def last_words(self) -> list[str]:
        """The lines most likely to say why a process ended."""
        alarming = [line for line in self._recent if ALARMING.search(line)]
        return [f"  {_event(line)[:300]}" for line in (alarming or list(self._recent))[-3:]]

    def _append(self, text: str) -> None:
        with self.path.open("ab") as file:
            file.write(text.encode(errors="replace"))
            if file.tell() > MAX_BYTES:
                self.path.replace(f"{self.path}.1")


def _event(line: str) -> str:
    with suppress(ValueError, KeyError, TypeError):
        fields = json.loads(line)
        return ": ".join(str(fields[name]) for name in ("event", "error") if name in fields) or line
    return line.strip()
