"""Makes users' text safe to show."""

import collections
from collections.abc import Sequence

_NAME_LENGTH = 32
# Some scripts and emoji are spelled with these, and they move nothing on a terminal.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    line = " ".join(text.split())
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in line)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def distinct(names: Sequence[str]) -> list[str]:
    """The names, fit to print. Those that would look alike get their position too."""
    shown = [shortened(printable(name), _NAME_LENGTH) for name in names]
    uses = collections.Counter(shown)
    return [name if name and uses[name] == 1 else f"{name}#{i + 1}" for i, name in enumerate(shown)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
