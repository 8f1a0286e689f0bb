"""Lets `python -m qrdjax` stand for the `qrdjax` command."""

from ._cli import main

if __name__ == "__main__":
    main()
