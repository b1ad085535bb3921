"""`pno backtest`."""

from pathlib import Path
from typing import Any

import torch

import pno_lightning
from pno_lightning.cli.arguments import Parser, Sources
from pno_lightning.cli.commands import innermost
from pno_lightning.cli.messages import COMMANDS
from pno_lightning.data import Table
from pno_lightning.errors import InputError
from pno_lightning.methods import Auto, Method
from pno_lightning.runtime import console
from pno_lightning.studies.backtests import backtest as run_backtest

OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "methods": (dict[str, Method] | None, None, "Methods by name; by default the model, or Auto."),
    "folds": (int, 4, "How often to refit."),
    "start": (
        str | int | None,
        None,
        "The first date or instance to score; by default the middle.",
    ),
    "window": (int | None, None, "The most periods to learn from; by default all earlier ones."),
    "baseline": (str | None, None, "The method to count gains from; by default data.forecast."),
    "output": (str | None, None, "The folder; by default backtests/NAME, after the config."),
    "workers": (int | None, None, "Fits at once; by default one a core."),
    "seed": (int, 0, "Of each fit."),
    "trainer": (dict[str, Any] | None, None, "Plain settings of the Trainer, like max_epochs."),
}


def backtest(args: list[str]) -> None:
    for name in pno_lightning.__all__:  # short class names resolve only once they are loaded
        getattr(pno_lightning, name)
    if args and not args[0].startswith("-"):
        args = ["--config", *args]
    parser = Parser(prog="pno backtest", description=COMMANDS["backtest"])
    parser.add_argument("-c", "--config", action="config", help="A YAML file of these options.")
    parser.add_subclass_arguments(Table, "data", required=True)
    parser.add_subclass_arguments(Method, "model")
    for name, (kind, default, meaning) in OPTIONS.items():
        parser.add_argument(f"--{name}", type=kind, default=default, help=meaning)
    with console.quiet():
        sources = Sources(args, resumes=False)
        config = parser.parse_args(sources.args)
        try:
            for part in ("data", "model"):
                config[part] = sources.stand_ins.built(config.get(part), (part,))
            options = parser.instantiate_classes(config)
        except ValueError as error:
            raise InputError(str(innermost(error))) from None
    model = options.model or (None if options.methods else Auto())
    methods = ({type(model).__name__: model} if model else {}) | (options.methods or {})
    named = [path.stem for path in sources.files if path.suffix in (".yaml", ".yml", ".json")]
    folder = Path(options.output or Path("backtests", *(named[:1] or ["table"])))
    result = run_backtest(
        methods,
        options.data,
        **{name: options[name] for name in ("folds", "start", "window", "baseline", "seed")},
        folder=folder,
        workers=torch.get_num_threads() if options.workers is None else options.workers,
        **options.trainer or {},
    )
    print(result, f"\nThe report is {folder / 'backtest.html'}", sep="\n")
