"""The `pno` command."""

import sys
from pathlib import Path

from pno_lightning.errors import PnoError


def main(args: list[str] | None = None) -> None:
    """Run one command. An error that the user can act on ends in a message, not a traceback."""
    from pno_lightning.cli.commands import Commands

    # As under `python -m`, a class path may name a file in the current folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        Commands(sys.argv[1:] if args is None else args)
    except PnoError as error:
        print(f"pno: error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
