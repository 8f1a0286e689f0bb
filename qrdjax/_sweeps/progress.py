"""Shows how far a sweep has come, with its rate and the time left."""

import datetime
import sys
import time
from typing import Any, Self

from rich import console, live, progress_bar, table, text

# Short sweeps show nothing, and a log gets a line now and then.
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1.0, 30.0


class Progress:
    """`shown` is a function of rows done and planned, or whether to show. None: if watched."""

    def __init__(self, shown: Any, rows: int, starts: int):
        if not (shown is None or isinstance(shown, bool) or callable(shown)):
            raise ValueError(f"progress must be true, false or a function, not {shown!r}")
        self._shown, self._rows, self._starts = shown, rows, starts
        self._console = console.Console(stderr=True)
        self._is_watched = self._console.is_terminal or self._console.is_jupyter
        self._live: live.Live | None = None
        self._done, self._base = 0, None
        self._due = time.monotonic() + (_QUIET_SECONDS if self._is_watched else 5 * _QUIET_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.stop()

    def say(self, message: str) -> None:
        if self._is_visible:
            print(message, file=sys.stderr, flush=True)

    def skip(self, rows: int) -> None:
        """Counts rows that an earlier run computed."""
        self._done += rows
        if self._base is not None:
            self._base = (self._base[0], self._base[1] + rows)

    def advance(self, rows: int) -> None:
        self._done, now = self._done + rows, time.monotonic()
        if callable(self._shown):
            self._shown(self._done, self._rows)
        # The rate is counted from the first results, which leaves out most of the compiling.
        self._base = since, before = self._base or (now, self._done)
        if not self._is_visible or now < self._due:
            return
        line = f"{self._done:,} of {self._rows:,} rows"
        if now - since > 0.5:
            rate = (self._done - before) / (now - since)
            left = datetime.timedelta(seconds=round((self._rows - self._done) / rate))
            line += f", {rate * self._starts:,.0f} starts/s, {left} left"
        self._due = now + (0.1 if self._is_watched else _SECONDS_BETWEEN_LINES)
        if not self._is_watched:
            return self.say(line)
        if self._live is None:
            self._live = live.Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        row = table.Table.grid(padding=1)
        row.add_row(progress_bar.ProgressBar(self._rows, self._done, 20), text.Text(line))
        self._live.update(row, refresh=True)

    @property
    def _is_visible(self) -> bool:
        return self._is_watched if self._shown is None else self._shown is True
