"""The `pno` command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pno_lightning.errors import PnoError


def main(args: list[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    # As under `python -m`, a class path may name a file in the current folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with short_errors():
        if args[:1] == ["study"]:
            from pno_lightning.cli.study import study

            study(args[1:])
        else:
            from pno_lightning.cli.commands import Commands

            Commands(args)


@contextmanager
def short_errors() -> Iterator[None]:
    """End an error that the user can act on in a message, not a traceback."""
    try:
        yield
    except PnoError as error:
        print(f"pno: error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
