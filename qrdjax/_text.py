"""Makes users' text safe to show."""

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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
