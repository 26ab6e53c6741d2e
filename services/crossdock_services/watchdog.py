"""Ends a worker that is stuck. Its messages then go to another, and one that always sticks is parked."""

import asyncio
import faulthandler
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from crossdock.logs import log

# A handler may wait for a slow system many times as long as the event loop may stand still.
HANDLER_PATIENCE = 12


class Watchdog:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._interval = seconds, min(seconds / 10, 5)
        self._turned = time.monotonic()
        self._handlers: dict[object, float] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        self._turn()
        ended = threading.Event()
        (thread := threading.Thread(target=self._watch, args=(ended,), daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            faulthandler.cancel_dump_traceback_later()

    @contextmanager
    def handling(self) -> Iterator[None]:
        self._handlers[token := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._handlers[token]

    def _turn(self) -> None:
        self._turned = time.monotonic()
        asyncio.get_running_loop().call_later(self._interval, self._turn)

    def _watch(self, ended: threading.Event) -> None:
        while not ended.is_set():
            now = time.monotonic()
            if now - self._turned > self._seconds:
                _end(f"The worker has been blocked or frozen for over {self._seconds:g} seconds.")
            if now - min(self._handlers.copy().values(), default=now) > (limit := self._seconds * HANDLER_PATIENCE):
                _end(f"One message has taken over {limit:g} seconds.")
            # For code that keeps even this thread from running, such as a regular expression.
            faulthandler.dump_traceback_later(self._seconds * 1.5, exit=True, file=sys.stderr)
            ended.wait(self._interval)


def _end(cause: str) -> None:
    stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0])
    advice = "It ends, so that another takes over. If the work needs that long, raise CROSSDOCK_STUCK_SECONDS."
    log.error("stuck", error=f"{cause} {advice}", stack="".join(stack[-8:]))
    os._exit(1)
