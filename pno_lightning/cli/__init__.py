"""The `pno` command. Nothing heavy is imported until a command needs it."""

import io
import sys
from pathlib import Path

from pno_lightning.cli.messages import COMMANDS, HELP, short_errors, until_pipe_closes
from pno_lightning.errors import suggest


def main(args: list[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    for stream in (sys.stdout, sys.stderr):  # a Windows code page has no γ
        if isinstance(stream, io.TextIOWrapper) and not stream.encoding.lower().startswith("utf"):
            stream.reconfigure(errors="backslashreplace")
    with until_pipe_closes(args):
        _dispatch(args)


def _dispatch(args: list[str]) -> None:
    if not args or args[0] in ("-h", "--help"):
        commands = "\n".join(f"  {name:<10}{job}" for name, job in COMMANDS.items())
        print(HELP.format(commands=commands))
        raise SystemExit(0 if args else 2)
    if args[0] not in COMMANDS:
        print(f"pno: error: no command {args[0]!r}. {suggest(args[0], COMMANDS)}", file=sys.stderr)
        raise SystemExit(2)
    # As under `python -m`, a class path may name a file in the current folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with short_errors():
        if args[0] == "study":
            from pno_lightning.cli.study import study

            study(args[1:])
        elif args[0] == "backtest":
            from pno_lightning.cli.backtest import backtest

            backtest(args[1:])
        else:
            from pno_lightning.cli.commands import Commands

            Commands(args)
