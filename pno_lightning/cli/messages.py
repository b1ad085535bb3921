"""The command's help, and its short errors. Both load without torch."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pno_lightning.errors import NOT_APPLICABLE, NotApplicableError, PnoError

COMMANDS = {
    "fit": "Train a method on your data, in a new run folder.",
    "validate": "Score a trained method's decisions on the validation split.",
    "test": "Score a trained method's decisions on the test split.",
    "predict": "Write a trained method's decisions for new data.",
    "study": "Compare methods over data sets and seeds, in tables and plots.",
    "backtest": "Refit methods through a table's history, and report what each would have earned.",
}
HELP = """\
usage: pno COMMAND [options]

Predict-and-optimize: learn the unknown numbers of an optimisation problem, so
that the decisions made on them are good.

commands:
{commands}

To try it, with nothing to download:
  pno fit --data MNISTKnapsack --data.source digits --model SPOPlus --then_test true

`pno COMMAND --help` lists a command's options. `pno fit --model.help SPOPlus` and
`pno fit --data.help Table` list those of a method and of a kind of data."""
ONLY_PRINTS = r"-h$|--([\w.]+\.)?help|--print_config"
# The data's errors suggest these settings as Python spells them, such as `extremes="keep"`.
DATA_KEYWORD = (
    r"`(date_format|day_first|decimal|encoding|extremes|history|incomplete|optional_items|sheet"
    r'|source|split_by)=(?:"([^"`]*)"|(True|False))?`'
)
CLOSED_PIPE = 141  # the shell's status for SIGPIPE
# torch and the solvers' libraries raise their own errors where Python would raise MemoryError.
OUT_OF_MEMORY = (
    r"(?i)out of memory|can(no|')t allocate memory|not enough memory|bad_alloc|MemoryError"
    r"|storage size calculation overflowed"
)


@contextmanager
def until_pipe_closes(args: list[str]) -> Iterator[None]:
    """End as other commands do when their reader, such as `head`, has had enough."""
    try:
        try:
            yield
        finally:
            print(end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit
        if args and not any(re.match(ONLY_PRINTS, arg) for arg in args):
            print("pno: error: stopped, since a pipe that it wrote to was closed.", file=sys.stderr)
        raise SystemExit(CLOSED_PIPE) from None


@contextmanager
def short_errors() -> Iterator[None]:
    """End an error that the user can act on in a message, not a traceback."""
    try:
        yield
    except Exception as error:
        if (message := _message(error)) is None:
            raise
        print(f"pno: error: {message}", file=sys.stderr)
        raise SystemExit(NOT_APPLICABLE if isinstance(error, NotApplicableError) else 1) from None


def _with_options(message: str) -> str:
    def option(keyword: re.Match[str]) -> str:
        name, text, truth = keyword.groups("")
        return f"--data.{name} {text or truth.lower()}".rstrip()

    return re.sub(DATA_KEYWORD, option, message)


def _message(error: Exception) -> str | None:
    if isinstance(error, PnoError):
        return _with_options(str(error))
    # A spawned process sends its error back as the text of a traceback.
    if sent := re.search(r"^pno_lightning\.errors\.\w+: (.*)", str(error), re.M | re.S):
        return _with_options(sent[1].strip())
    if isinstance(error, MemoryError) or re.search(OUT_OF_MEMORY, str(error)):
        return (
            "out of memory. Lower data.batch_size or data.eval_batch_size, or use a smaller "
            "network, fewer draws or less data."
        )
    return None
