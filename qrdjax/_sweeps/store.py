"""A sweep's directory: a manifest, and Parquet parts that each carry their own checksum.

The layout is described in docs/sweeps.md. Directories of every released format must stay readable.
"""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import filelock
import pandas
import pyarrow as pa
import pyarrow.parquet as pq

from .._text import counted, shortened
from .curves import with_share_columns

FORMAT, FORMAT_VERSION = "qrdjax-sweep", 1
# Readers of Parquet directories skip names that begin with an underscore or a dot.
MANIFEST = "_manifest.json"

_CHECKSUM, _SWEEP, _GAMES = b"qrdjax.sha256", b"qrdjax.sweep", b"qrdjax.games"
_BLANK = b"?" * 64
_PACKAGES = ("qrdjax", "jax", "jaxlib", "diffrax", "equinox", "numpy", "scipy", "pyarrow")


def load_sweep(directory: str | os.PathLike[str], *, partial: bool = False) -> pandas.DataFrame:
    """The table in a sweep's directory, as `sweep` returns it. `attrs` holds the manifest.

    Args:
        partial: Whether to accept an unfinished sweep, and leave out missing or damaged parts.
    """
    store = Store.open(directory)
    tables = {part: store.read(part) for part in store.parts}
    lacking = [part for part, table in tables.items() if table is None]
    if lacking and (not partial or len(lacking) == len(tables)):
        first = store.file_of(lacking[0])
        raise ValueError(
            f"the sweep in {store.path} lacks {len(lacking):,} of {counted(len(tables), 'part')}: "
            f"{first.name} is {'damaged' if first.exists() else 'missing'}. Run the sweep again to "
            "finish it" + (", or pass partial=True" if len(lacking) < len(tables) else "")
        )
    whole = pa.concat_tables(table for table in tables.values() if table is not None)
    frame = as_frame(whole, store.manifest["sizes"])
    frame.attrs["manifest"] = store.manifest
    return frame


def as_frame(table: pa.Table, sizes: list[int]) -> pandas.DataFrame:
    frame = table.to_pandas()
    return with_share_columns(frame, sizes) if "attractors" in frame else frame


def provenance(devices: list[str]) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"versions": versions, "devices": devices}


def parts_of(games: int, size: int) -> list[range]:
    return [range(first, min(first + size, games)) for first in range(0, games, size)]


class Store:
    def __init__(self, path: pathlib.Path, manifest: dict[str, Any], writer: int = 0):
        self.path, self.manifest, self._writer = path, manifest, writer
        self.parts = parts_of(manifest["games"], manifest["games_per_part"])

    @classmethod
    def open(cls, directory: str | os.PathLike[str], writer: int = 0) -> Self:
        path = _path(directory)
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            version, is_ours = manifest["format_version"], manifest["format"] == FORMAT
            is_sound = is_ours and (version != FORMAT_VERSION or manifest["id"] == _id(manifest))
        except (FileNotFoundError, NotADirectoryError):
            raise ValueError(f"{path} holds no sweep: there is no {MANIFEST} in it") from None
        except (ValueError, KeyError, TypeError):
            manifest, version, is_sound = {}, None, False
        if not is_sound:
            raise ValueError(f"{path / MANIFEST} is damaged or was edited")
        if version != FORMAT_VERSION:
            raise ValueError(f"{path} has format version {version}, which needs a newer qrdjax")
        return cls(path, manifest, writer)

    @classmethod
    def begin(
        cls,
        directory: str | os.PathLike[str],
        contents: dict[str, Any],
        same_games: Callable[[Any, Any], bool],
        writer: int,
    ) -> Self:
        """The store for this sweep, new or begun earlier. Any other directory is left as it is."""
        path = _path(directory)
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is not a directory")
        # In this order, since another run may write the manifest and then a part at any moment.
        has_parts = any(path.glob("*.parquet"))
        if not (path / MANIFEST).exists():
            if has_parts:
                raise ValueError(f"{path} holds Parquet files but no {MANIFEST}: choose another")
            path.mkdir(parents=True, exist_ok=True)
            manifest = {"format": FORMAT, "format_version": FORMAT_VERSION} | contents
            text = json.dumps(manifest | {"id": _id(manifest)}, indent=1, allow_nan=False)
            with filelock.FileLock(path / ".lock-manifest"):
                if not (path / MANIFEST).exists():
                    _put(path / MANIFEST, f"{text}\n".encode(), path / f".manifest-{writer}")
        store = cls.open(path, writer)
        ours, theirs = contents["specification"], store.manifest["specification"]
        for key in ours | theirs:
            old, new = (json.dumps(own.get(key)) for own in (theirs, ours))
            if old != new:
                raise ValueError(
                    f"{path} holds a different sweep: its {key} is {shortened(old, 120)}, "
                    f"not {shortened(new, 120)}"
                )
        if not same_games(contents["fingerprint"], store.manifest["fingerprint"]):
            raise ValueError(f"{path} holds a different sweep: its games have other payoffs")
        return store

    @contextlib.contextmanager
    def writing(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Waits for any other run that writes here under this number. A lock dies with its run."""
        lock = filelock.FileLock(self.path / f".lock-{self._writer}")
        try:
            held = lock.acquire(blocking=False)
        except filelock.Timeout:
            on_wait()
            held = lock.acquire()
        with held:
            yield

    def file_of(self, part: range) -> pathlib.Path:
        return self.path / f"part-{part.start // self.manifest['games_per_part']:09}.parquet"

    def has(self, part: range) -> bool:
        return self._verified(part) is not None

    def read(self, part: range) -> pa.Table | None:
        """None if the part is missing, damaged or not of this sweep."""
        file = self._verified(part)
        return None if file is None else file.read().replace_schema_metadata()

    def write(self, part: range, table: pa.Table, made_by: dict[str, Any]) -> None:
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, table.schema, compression="zstd") as writer:
            writer.write_table(table)
            notes = {b"qrdjax.made_by": json.dumps(made_by).encode(), _CHECKSUM: _BLANK}
            writer.add_key_value_metadata(self._label(part) | notes)
        data = sink.getvalue().to_pybytes()
        data = _last_replaced(data, _BLANK, hashlib.sha256(data).hexdigest().encode())
        _put(self.file_of(part), data, self.path / f".part-{self._writer}")

    def _label(self, part: range) -> dict[bytes, bytes]:
        return {_SWEEP: self.manifest["id"].encode(), _GAMES: f"{part.start}-{part.stop}".encode()}

    def _verified(self, part: range) -> pq.ParquetFile | None:
        try:
            data = self.file_of(part).read_bytes()
        except FileNotFoundError:
            return None
        try:
            file = pq.ParquetFile(pa.BufferReader(data))
            notes = file.metadata.metadata or {}
        except (pa.ArrowException, OSError, ValueError):
            return None
        checksum = notes.get(_CHECKSUM) or _BLANK
        actual = hashlib.sha256(_last_replaced(data, checksum, _BLANK)).hexdigest().encode()
        return file if actual == checksum and self._label(part).items() <= notes.items() else None


def _path(directory: Any) -> pathlib.Path:
    if not isinstance(directory, str | os.PathLike) or directory == "":
        raise ValueError(f"a sweep's directory must be a path, but got {directory!r}")
    return pathlib.Path(directory).expanduser()


def _id(manifest: dict[str, Any]) -> str:
    """It ties the parts to the manifest, and shows whether the manifest is whole."""
    rest = {key: value for key, value in manifest.items() if key != "id"}
    return hashlib.sha256(json.dumps(rest, separators=(",", ":")).encode()).hexdigest()


def _last_replaced(data: bytes, old: bytes, new: bytes) -> bytes:
    return new.join(data.rsplit(old, 1))


def _put(target: pathlib.Path, data: bytes, scratch: pathlib.Path) -> None:
    """Writes a file whole or not at all."""
    try:
        with open(scratch, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    except OSError as error:
        scratch.unlink(missing_ok=True)
        message = f"could not write {target} ({error.strerror}); run the sweep again to resume"
        raise OSError(error.errno, message) from error
