"""Settings for the whole process, which the library itself must not touch."""

import io
import os
import sys
import warnings

import platformdirs


def prepare_process() -> None:
    """Must run before JAX is imported. What the user has set stays as it is."""
    cache = platformdirs.user_cache_path("qrdjax", appauthor=False) / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # Without a usable cache JAX simply compiles, and would say so once for every program.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
