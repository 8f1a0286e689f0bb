"""The `qrdjax` command. Nothing here imports JAX until a command has work to do."""

import os
import sys

INTERRUPTED = 130


def main() -> None:
    """Runs the command line as a process of its own, and exits with its status."""
    try:
        # Imported here, so that even an early Ctrl-C shows no traceback.
        from .app import run
        from .process import prepare_process

        prepare_process()
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    if status == INTERRUPTED:
        # An orderly exit would wait for the threads that are still compiling or integrating.
        os._exit(status)
    sys.exit(status)
