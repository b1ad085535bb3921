"""The `pno` command."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pno_lightning.errors import NOT_APPLICABLE, NotApplicableError, PnoError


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
    except Exception as error:
        # A spawned process sends its error back as the text of a traceback.
        sent = re.search(r"^pno_lightning\.errors\.\w+: (.*)", str(error), re.MULTILINE | re.DOTALL)
        if not (sent or isinstance(error, PnoError)):
            raise
        print(f"pno: error: {sent[1].strip() if sent else error}", file=sys.stderr)
        raise SystemExit(NOT_APPLICABLE if isinstance(error, NotApplicableError) else 1) from None
