"""Reads Gambit's strategic-form text, in both its payoff and its outcome variant."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from .._text import counted, shortened
from ._game import MAX_DENSE_PLAYERS
from ._payoffs import check_dense_size

# As in Gambit, any quote after a backslash is text, and no other escape exists.
_STRING = r'"(?:[^"]++|(?<=\\)")*+"'
_TOKEN = re.compile(rf'\s*+({_STRING}|[{{}}]|[^\s{{}}"]++|"|\Z)')
_OUTCOME = re.compile(rf'\s*+\{{\s*+{_STRING}([^{{}}"]*+)\}}')
_WORD, _SPACE = re.compile(r"\S+"), re.compile(r"\s|\Z")
# Numbers become Python objects a batch at a time, so memory stays near that of the text.
_BATCH_CHARACTERS, _BATCH_OUTCOMES = 2**18, 2**13

Numbers = Float[np.ndarray, " count"]


def check_signature(text: str) -> None:
    """Refuses text that does not begin as an .nfg file does."""
    if re.match(r"\s*NFG\b", text):
        return
    if not text.strip():
        raise ValueError("the file is empty")
    if "\0" in text:
        raise ValueError("the file is binary, not UTF-8 text")
    if re.match(r"\s*EFG\b", text):
        raise ValueError("this is a game tree (.efg); export its strategic form as .nfg in Gambit")
    raise ValueError(f"an .nfg file begins with 'NFG 1 R', not {_quoted(text.lstrip())}")


def parse_nfg(text: str) -> tuple[Float[np.ndarray, "players *shape"], dict[str, Any]]:
    """The payoffs, and the title and names as options of `Game`."""
    reader = _Reader(text)
    for allowed in (("NFG",), ("1",), ("R", "D")):
        reader.expect(" or ".join(map(repr, allowed)), allowed.__contains__)
    title, players = reader.string("the title in quotes"), reader.names("player")
    if not 1 <= len(players) <= MAX_DENSE_PLAYERS:
        raise ValueError(
            f"the header lists {len(players):,} players; the limit is 1 to {MAX_DENSE_PLAYERS}"
        )
    shape, actions = _strategies(reader, len(players))
    check_dense_size(shape)
    if reader.peek().startswith('"'):
        reader.string("a comment")
    flat = _outcome_body(reader, shape) if reader.peek() == "{" else _payoff_body(reader, shape)
    payoffs = np.ascontiguousarray(flat.reshape((len(shape), *shape), order="F"))
    return payoffs, {"title": title, "players": players, "actions": actions}


class _Reader:
    """A position in the text."""

    def __init__(self, text: str):
        self.text, self.at = text, 0

    def peek(self) -> str:
        """The next token: a string, a brace or a word. It is empty at the end."""
        return self._next()[1]

    def expect(self, what: str, fits: Callable[[str], Any]) -> str:
        match = self._next()
        if match[1] == '"':
            raise self.error("a quote is never closed; is the file cut short?")
        if not fits(match[1]):
            found = _quoted(match[1]) if match[1] else "the end of the file; is it cut short?"
            raise self.error(f"expected {what}, but found {found}")
        self.at = match.end()
        return match[1]

    def string(self, what: str) -> str:
        return self.expect(what, lambda token: token.startswith('"'))[1:-1].replace('\\"', '"')

    def braced(self, what: str, item: Callable[[], Any]) -> list[Any]:
        self.expect(f"'{{' before {what}", "{".__eq__)
        items = []
        while self.peek() != "}":
            items.append(item())
        self.at = self._next().end()
        return items

    def names(self, owner: str) -> list[str]:
        item = lambda: self.string(f"a {owner} name in quotes, or '}}'")
        return self.braced(f"the {owner} names", item)

    def error(self, message: str, at: int | None = None) -> ValueError:
        line = self.text.count("\n", 0, self._next().start(1) if at is None else at) + 1
        return ValueError(f"line {line}: {message}")

    def rest(self, convert: Callable[[list[str]], Numbers]) -> Numbers:
        """Every word up to the end of the file, as a number."""
        parts = [np.empty(0)]
        while self.at < len(self.text):
            end = next(_SPACE.finditer(self.text, self.at + _BATCH_CHARACTERS)).end()
            try:
                parts.append(convert(self.text[self.at : end].split()))
            except ValueError:
                self.blame(_WORD.finditer(self.text, self.at, end), convert)
                raise
            self.at = end
        return np.concatenate(parts)

    def blame(self, words: Iterable[re.Match], convert: Callable[[list[str]], Numbers]) -> None:
        """Raises for the first of these words that cannot be converted."""
        for word in words:
            try:
                convert([word[0]])
            except ValueError as error:
                raise self.error(f"{error}, but found {_quoted(word[0])}", word.start()) from None

    def _next(self) -> re.Match:
        match = _TOKEN.match(self.text, self.at)
        assert match is not None  # some alternative matches any text
        return match


def _strategies(reader: _Reader, players: int) -> tuple[tuple[int, ...], list[list[str]] | None]:
    def one_player() -> int | list[str]:
        if reader.peek() == "{":
            return reader.names("strategy")
        return int(reader.expect("a count of strategies", re.compile("[0-9]{1,99}").fullmatch))

    entries = reader.braced("the strategies", one_player)
    if len(entries) != players:
        raise ValueError(
            f"expected strategies for {counted(players, 'player')}, "
            f"but found them for {len(entries):,}"
        )
    shape = tuple(entry if isinstance(entry, int) else len(entry) for entry in entries)
    if 0 in shape:
        raise ValueError(f"player {shape.index(0) + 1} has no strategies")
    if len({type(entry) for entry in entries}) > 1:
        raise ValueError("strategies must be all counts or all lists of names, but are mixed")
    return shape, None if isinstance(entries[0], int) else entries


def _payoff_body(reader: _Reader, shape: tuple[int, ...]) -> Numbers:
    payoffs, expected = reader.rest(_payoffs), len(shape) * math.prod(shape)
    if len(payoffs) != expected:
        raise _miscount(counted(expected, "payoff"), shape, len(payoffs))
    return payoffs


def _outcome_body(reader: _Reader, shape: tuple[int, ...]) -> Numbers:
    reader.expect("'{'", "{".__eq__)
    parts, outcomes = [np.zeros(len(shape))], _outcomes(reader, len(shape))  # outcome 0 pays 0
    while batch := list(itertools.islice(outcomes, _BATCH_OUTCOMES)):
        try:
            parts.append(_payoffs([word for _, words in batch for word in words]))
        except ValueError:
            for match, _ in batch:
                reader.blame(re.compile(r"[^\s,]+").finditer(reader.text, *match.span(1)), _payoffs)
            raise
    if reader.peek() == "{":  # a malformed outcome: walk through it to find the fault
        reader.expect("'{'", "{".__eq__)
        reader.string("the outcome's name in quotes")
        while True:
            reader.expect("a payoff or '}'", re.compile(r'[^{}"]+').fullmatch)
    reader.expect("an outcome, or '}' after the last one", "}".__eq__)
    table = np.concatenate(parts).reshape(-1, len(shape))

    def outcome_numbers(words: list[str]) -> Numbers:
        digits = "".join(words) or "0"
        if digits.isascii() and digits.isdigit():
            if ((numbers := np.array(words, np.float64)) < len(table)).all():
                return numbers
        raise ValueError(f"expected an outcome number from 0 to {len(table) - 1:,}")

    numbers = reader.rest(outcome_numbers)
    if len(numbers) != math.prod(shape):
        raise _miscount(counted(math.prod(shape), "outcome number"), shape, len(numbers))
    return table[numbers.astype(np.intp)].ravel()


def _outcomes(reader: _Reader, players: int) -> Iterator[tuple[re.Match, list[str]]]:
    while match := _OUTCOME.match(reader.text, reader.at):
        words = match[1].replace(",", " ").split()
        if len(words) != players:
            raise reader.error(
                f"expected {counted(players, 'payoff')} in an outcome, one per player, "
                f"but found {len(words):,}"
            )
        reader.at = match.end()
        yield match, words


def _payoffs(words: list[str]) -> Numbers:
    joined = "".join(words)
    if "," in joined:
        raise ValueError("expected payoffs with decimal points and with no commas between them")
    try:
        if not joined.isascii() or "_" in joined:  # Python would take 1_0 for 10
            raise ValueError
        numbers = np.array([*map(_fraction, words)] if "/" in joined else words, np.float64)
    except (ValueError, ArithmeticError):
        raise ValueError("expected a payoff such as 2, -0.5, 1e3 or 1/3") from None
    if not np.isfinite(numbers).all():
        raise ValueError("expected a finite payoff")
    return numbers


def _fraction(word: str) -> float:
    top, slash, bottom = word.partition("/")
    # Dividing integers rounds once, however long they are.
    return int(top) / int(bottom) if slash else float(word)


def _miscount(expected: str, shape: tuple[int, ...], found: int) -> ValueError:
    size = "×".join(map(str, shape))
    return ValueError(f"expected {expected} for a {size} game, but found {found:,}")


def _quoted(text: str) -> str:
    return repr(shortened(text, 30))
