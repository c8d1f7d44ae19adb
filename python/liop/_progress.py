"""One line on stderr that says what a long call waits for. Notebooks redraw it as terminals do."""

import sys
import time

from ._text import line

_QUIET_SECONDS = 2


class Progress:
    def __init__(self, doing: str, *, is_wanted: bool) -> None:
        self._doing = doing
        self._is_wanted = is_wanted
        self._start = time.monotonic()
        self._shown = ""

    def tell(self, news: str) -> None:
        """Prints a line that stays, such as the id that the steward needs."""
        self.clear()
        self._write(f"{line(news)}\n")

    def tick(self) -> None:
        seconds = int(time.monotonic() - self._start)
        text = f"{line(self._doing)}: {seconds} s"
        if seconds >= _QUIET_SECONDS and text != self._shown:
            self._write(f"\r{text}")
            self._shown = text

    def clear(self) -> None:
        if self._shown:
            self._write(f"\r{' ' * len(self._shown)}\r")
            self._shown = ""

    def _write(self, text: str) -> None:
        # A program with no console, as under pythonw, has no stderr.
        if self._is_wanted and sys.stderr is not None:
            sys.stderr.write(text)
            sys.stderr.flush()
