"""Loads a game from a file."""

import math
import os
import tokenize
from pathlib import Path

import numpy as np

from ._game import Game
from ._nfg import check_signature, parse_nfg
from ._payoffs import MAX_DENSE_PAYOFFS

# Room for the largest dense game with every payoff written at full precision.
MAX_FILE_BYTES = 50 * MAX_DENSE_PAYOFFS


def load_game(path: str | os.PathLike[str]) -> Game:
    """Reads a game, with its title and names, from a Gambit `.nfg` or a NumPy `.npy` file.

    An `.npy` file holds one array of shape (players, m1, ..., mN). A file with any other suffix
    is read as `.nfg`. A game may have up to 20 million payoffs, and a file up to 1 GB.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a string or a Path, not a {type(path).__name__}")
    file = Path(os.path.expanduser(path))
    try:
        if file.is_dir():
            raise ValueError("this is a directory, not a game file")
        if (size := file.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
        if file.suffix.lower() == ".npy":
            return Game(_read_npy(file, size))
        payoffs, names = parse_nfg(_read_text(file))
        return Game(payoffs, **names)
    except UnicodeDecodeError:
        cause = "the file is binary, or not UTF-8 text; save an .nfg file as UTF-8"
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"cannot load {path}: {cause}")


def _read_text(file: Path) -> str:
    with file.open(encoding="utf-8-sig") as stream:
        # The first page shows whether the rest is worth reading.
        check_signature(head := stream.read(2**16))
        return head + stream.read()


def _read_npy(file: Path, size: int) -> np.ndarray:
    npy = np.lib.format
    with file.open("rb") as stream:
        try:
            old = npy.read_magic(stream) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                stream
            )
        except (ValueError, SyntaxError, tokenize.TokenError):
            raise ValueError("the file is not an .npy array, or its header is cut short") from None
        if dtype.kind not in "biuf":
            held = "pickled objects, which are never loaded" if dtype.hasobject else dtype.name
            raise ValueError(f"the array must hold real numbers, not {held}")
        if (count := math.prod(shape)) > MAX_DENSE_PAYOFFS:
            raise ValueError(
                f"the header declares {count:,} payoffs; the limit is {MAX_DENSE_PAYOFFS:,}"
            )
        # Too many bytes matter as well: two calls of np.save on one file write two arrays.
        if (found := size - stream.tell()) != count * dtype.itemsize:
            raise ValueError(
                f"expected {count:,} payoffs for shape {shape}, "
                f"but found room for {found / dtype.itemsize:,.12g}"
            )
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
