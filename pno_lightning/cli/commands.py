"""`pno fit`, `validate`, `test` and `predict`."""

import warnings
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

import pno_lightning
from pno_lightning.checkpoint import read_record
from pno_lightning.cli import reports, tracking
from pno_lightning.cli.arguments import Parser, plain_settings, with_checkpoint_defaults
from pno_lightning.data import ProblemData
from pno_lightning.errors import InputError, PnoError
from pno_lightning.files import new_folder
from pno_lightning.methods import Method
from pno_lightning.runtime.callbacks import run_checkpoints

DESCRIPTION = "Predict-and-optimize. For a grid of runs, see `pno study --help`."
TRAINER_DEFAULTS = {
    "max_epochs": 20,
    "default_root_dir": "runs",
    "devices": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}


class Commands(LightningCLI):
    """LightningCLI with a fresh folder for each run, and checkpoints that need no config."""

    model: Method
    datamodule: ProblemData
    folder: Path

    def __init__(self, args: list[str]) -> None:
        for name in pno_lightning.__all__:  # short class names resolve only once they are loaded
            getattr(pno_lightning, name)
        self._loggers: list[Logger] = []
        failed = True
        try:
            with warnings.catch_warnings():
                reports.quieten()
                super().__init__(
                    Method,
                    ProblemData,
                    subclass_mode_model=True,
                    subclass_mode_data=True,
                    save_config_callback=None,
                    trainer_defaults=TRAINER_DEFAULTS,
                    seed_everything_default=0,
                    parser_class=Parser,
                    parser_kwargs={"prog": "pno", "description": DESCRIPTION},
                    auto_configure_optimizers=False,
                    load_from_checkpoint_support=False,
                    args=args,
                )
            failed = False
        finally:
            tracking.finish_wandb(self._loggers, failed)
            if failed:
                self._remove_unstarted_run()

    def _prepare_subcommand_parser(
        self, klass: type, subcommand: str, **kwargs: Any
    ) -> LightningArgumentParser:
        parser = self.init_parser(**kwargs)
        self._add_arguments(parser)
        self._subcommand_method_arguments[subcommand] = []
        if subcommand == "fit":
            parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint to resume from.")
            parser.add_argument(
                "--then_test", type=bool, default=False, help="Test the best checkpoint afterwards."
            )
        else:
            parser.add_argument(
                "--ckpt_path", type=str, required=True, help="RUN/checkpoints/best.ckpt"
            )
            parser.add_argument(
                "--output",
                type=str | None,
                help="The file to write; by default in the run's folder.",
            )
        return parser

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(with_checkpoint_defaults(args))

    def _parse_ckpt_path(self) -> None:
        """Lightning's version imports what the checkpoint names, and overrides the command line."""

    @property
    def settings(self) -> Any:
        return self.config[self.subcommand]

    def instantiate_classes(self) -> None:
        self._resolved = yaml.safe_load(
            self._parser(self.subcommand).dump(self.settings, skip_none=False)
        )
        self.folder = self._start_run() if self.subcommand == "fit" else self._trained_run()
        tracking.place_wandb(self.settings.trainer.logger, self.folder)
        try:
            super().instantiate_classes()
        except PnoError:
            raise
        except (ValueError, MisconfigurationException) as error:
            raise InputError(str(_innermost(error))) from None
        self.model.trainer_settings = plain_settings(self._resolved["trainer"])
        if self.settings.ckpt_path:
            self.datamodule.adopt(read_record(self.settings.ckpt_path)["learned"])
        tracking.start_wandb(self._loggers, self._resolved)

    def _start_run(self) -> Path:
        root = Path(self.settings.trainer.default_root_dir or ".")
        if getattr(rank_zero_only, "rank", 0) > 0:  # only the first process writes
            return root
        names = (self.settings[part].class_path.rpartition(".")[2] for part in ("data", "model"))
        folder = new_folder(root, "-".join(names))
        self._new_config = folder / "config.yaml"
        self._new_config.write_text(yaml.safe_dump(self._resolved, sort_keys=False), "utf-8")
        return folder

    def _trained_run(self) -> Path:
        folder = Path(self.settings.ckpt_path).parent
        return folder.parent if folder.name == "checkpoints" else folder

    def _remove_unstarted_run(self) -> None:
        config = getattr(self, "_new_config", None)
        if config is not None and list(config.parent.iterdir()) == [config]:
            config.unlink()
            config.parent.rmdir()

    def _instantiate_trainer(self, config: dict[str, Any], callbacks: list[Callback]) -> Trainer:
        chosen = _listed(config["callbacks"])
        self._loggers = _listed(config["logger"])
        if self.subcommand == "fit":
            if config["enable_checkpointing"] is not False:
                callbacks += run_checkpoints(self.folder / "checkpoints")
            if config["logger"] is not False:
                self._loggers.insert(0, tracking.MetricsFile(self.folder))
        has_bar = any(isinstance(callback, ProgressBar) for callback in chosen)
        if config["enable_progress_bar"] is not False and not has_bar:
            callbacks.append(TQDMProgressBar(refresh_rate=20))
        self._reporter = reports.Reporter(self.folder)
        callbacks.append(self._reporter)
        config |= {"logger": self._loggers or False, "default_root_dir": self.folder}
        return super()._instantiate_trainer(config, callbacks)

    def fit(self, model: Method, datamodule: ProblemData) -> None:
        self.trainer.fit(
            model, datamodule=datamodule, ckpt_path=self.settings.ckpt_path, weights_only=True
        )
        path = self.folder / "checkpoints" / "best.ckpt"
        best = self.trainer.strategy.broadcast(path if path.is_file() else None)
        if self.trainer.is_global_zero:
            print(f"Run folder: {self.folder}")
            if best and not self.settings.then_test:
                print(f"To test it: pno test --ckpt_path {best}")
        if self.settings.then_test:
            self._evaluate("test", best)

    def validate(self, model: Method, datamodule: ProblemData) -> None:
        self._evaluate("val", Path(self.settings.ckpt_path))

    def test(self, model: Method, datamodule: ProblemData) -> None:
        self._evaluate("test", Path(self.settings.ckpt_path))

    def predict(self, model: Method, datamodule: ProblemData) -> None:
        self._reporter.output = Path(self.settings.output or self.folder / "decisions.csv")
        datamodule.check_output(self._reporter.output)
        self.trainer.predict(
            model,
            datamodule=datamodule,
            return_predictions=False,
            ckpt_path=self.settings.ckpt_path,
            weights_only=True,
        )

    def _evaluate(self, split: str, checkpoint: Path | None) -> None:
        path = Path(self.settings.get("output") or self.folder / f"{split}.json")
        if path.suffix != ".json":
            raise InputError(f"--output must name a .json file, not {path}.")
        self._reporter.output = path
        self._reporter.origin = {
            "checkpoint": checkpoint and checkpoint.name,
            "data": self._resolved["data"],
        }
        run = self.trainer.test if split == "test" else self.trainer.validate
        run(
            self.model,
            datamodule=self.datamodule,
            ckpt_path=checkpoint,
            verbose=False,
            weights_only=True,
        )


def _listed(setting: Any) -> list[Any]:
    if setting is None or isinstance(setting, bool):
        return []
    return list(setting) if isinstance(setting, list) else [setting]


def _innermost(error: BaseException) -> BaseException:
    """The parser wraps a constructor's error in a list of all the types that it tried."""
    return _innermost(error.__cause__) if error.__cause__ else error
