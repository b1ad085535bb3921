"""`pno fit`, `validate`, `test` and `predict`."""

import sys
from pathlib import Path
from typing import Any

from jsonargparse import get_loader
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

import pno_lightning
from pno_lightning.checkpoint import read_record
from pno_lightning.cli import folders, reports, tracking
from pno_lightning.cli.arguments import Parser, Sources, plain_settings
from pno_lightning.cli.messages import COMMANDS
from pno_lightning.data import ProblemData
from pno_lightning.errors import InputError, PnoError
from pno_lightning.files import new_folder
from pno_lightning.methods import Method
from pno_lightning.runtime import console, internals, trainers
from pno_lightning.runtime.callbacks import run_checkpoints
from pno_lightning.spec import files_named


class Commands(LightningCLI):
    """Runs one command, with a fresh folder for each fit, and checkpoints that need no config."""

    model: Method
    datamodule: ProblemData
    folder: Path

    def __init__(self, args: list[str]) -> None:
        for name in pno_lightning.__all__:  # short class names resolve only once they are loaded
            getattr(pno_lightning, name)
        self.command, self._marker = args[0], folders.job_marker(args)
        self._trackers: list[Logger] = []
        self._made: list[Path] = []
        failed = True
        try:
            with console.quiet():
                super().__init__(
                    Method,
                    ProblemData,
                    subclass_mode_model=True,
                    subclass_mode_data=True,
                    save_config_callback=None,
                    trainer_defaults=trainers.DEFAULTS | {"default_root_dir": "runs"},
                    seed_everything_default=0,
                    parser_class=Parser,
                    parser_kwargs={"prog": f"pno {args[0]}", "description": COMMANDS[args[0]]},
                    auto_configure_optimizers=False,
                    load_from_checkpoint_support=False,
                    args=args[1:],
                    run=False,
                )
                getattr(self, self.command)()
            failed = False
        finally:
            tracking.finish_wandb(self._trackers, failed)
            if failed:
                self._remove_unstarted_run()

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        if self.command == "fit":
            parser.set_defaults(model={"class_path": "pno_lightning.Auto"})
            parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint to resume from.")
            parser.add_argument(
                "--then_test", type=bool, default=False, help="Test the best checkpoint afterwards."
            )
            return
        parser.add_argument(
            "--ckpt_path", type=str, required=True, help="RUN/checkpoints/best.ckpt"
        )
        parser.add_argument(
            "--output", type=str | None, help="The file to write; by default in the run's folder."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self._sources = Sources(args, resumes=self.command == "fit")
        try:
            self.config = parser.parse_args(self._sources.args)
        except RecursionError:  # in a config that another one names
            raise InputError("a config is nested too deeply, or names itself.") from None

    def instantiate_classes(self) -> None:
        stand_ins, self._checkpoint = self._sources.stand_ins, self.config.ckpt_path
        dumped = get_loader("yaml")(self.parser.dump(self.config, skip_none=False))
        self._resolved = reports.without_unused_defaults(stand_ins.restored(dumped))
        self.folder = (
            self._start_run() if self.command == "fit" else folders.folder_of(self._checkpoint)
        )
        tracking.place_wandb(self.config.trainer.logger, self.folder)
        try:
            for part in ("data", "model"):
                self.config[part] = stand_ins.built(self.config[part], (part,))
            super().instantiate_classes()
        except PnoError:
            raise
        except (ValueError, MisconfigurationException) as error:
            cause = innermost(error)
            raise (cause if isinstance(cause, MemoryError) else InputError(str(cause))) from None
        self.model.trainer_settings = plain_settings(self._resolved["trainer"])
        if self._checkpoint:
            self._record = self._sources.records.get(self._checkpoint) or read_record(
                self._checkpoint
            )
            self.model.fitted_on["learned"] = self._record["learned"]
            self.datamodule.adopt(self._record["learned"])
        tracking.start_wandb(self._trackers, self._resolved)

    def _start_run(self) -> Path:
        root = Path(self.config.trainer.default_root_dir or ".")
        if requeued := folders.requeued_checkpoint(root, self._marker):
            self._checkpoint = str(requeued)
            return folders.folder_of(requeued)
        if not internals.is_first_process():  # only that one writes
            return root
        names = (self.config[part].class_path.rpartition(".")[2] for part in ("data", "model"))
        folder = new_folder(root, "-".join(names))
        self._made = [reports.write_config(folder, self._resolved)]
        if self._marker:
            self._made.append(folder / self._marker)
            self._made[-1].touch()
        return folder

    def _remove_unstarted_run(self) -> None:
        if self._made and set(self._made[0].parent.iterdir()) == set(self._made):
            for path in self._made:
                path.unlink()
            self._made[0].parent.rmdir()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = self.config_init.trainer
        callbacks, self._trackers = _listed(settings.callbacks), _listed(settings.logger)
        if self.command == "fit":
            if settings.enable_checkpointing is not False:
                callbacks += run_checkpoints(self.folder / "checkpoints")
            if settings.logger is not False:
                self._trackers.insert(0, tracking.MetricsFile(self.folder))
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if settings.enable_progress_bar is not False and not has_bar:
            on_screen = sys.stdout.isatty()
            callbacks.append(
                TQDMProgressBar(refresh_rate=20) if on_screen else console.EpochLines()
            )
        self._reporter = reports.Reporter(self.folder, self._resolved)
        return super().instantiate_trainer(
            callbacks=[*callbacks, self._reporter],
            logger=self._trackers or False,
            default_root_dir=self.folder,
        )

    def fit(self) -> None:
        self.trainer.fit(
            self.model, datamodule=self.datamodule, ckpt_path=self._checkpoint, weights_only=True
        )
        path = self.folder / "checkpoints" / "best.ckpt"
        best = self.trainer.strategy.broadcast(path if path.is_file() else None)
        if self.trainer.is_global_zero:
            print(f"Run folder: {self.folder}")
            if best and not self.config.then_test:
                print(f"To test it: pno test --ckpt_path {best}")
        if self.config.then_test:
            self._evaluate("test", best, self.folder / "test.json")
        if self._marker and self.trainer.is_global_zero:
            (self.folder / self._marker).unlink(missing_ok=True)

    def validate(self) -> None:
        self._evaluate("val", Path(self._checkpoint), self._output("val.json"))

    def test(self) -> None:
        self._evaluate("test", Path(self._checkpoint), self._output("test.json"))

    def predict(self) -> None:
        self._reporter.output = self._output("decisions.csv")
        self.datamodule.check_output(self._reporter.output)
        self.trainer.predict(
            self.model,
            datamodule=self.datamodule,
            return_predictions=False,
            ckpt_path=self._checkpoint,
            weights_only=True,
        )

    def _output(self, default: str) -> Path:
        path = Path(self.config.output or self.folder / default)
        read = files_named([self._record["data"], self._resolved | {"output": None}])
        kept = [self.folder / "metrics.csv", *self._sources.files]
        folders.refuse_replacing(path, [*(self._record["files"] or []), *read, *kept])
        return path

    def _evaluate(self, split: str, checkpoint: Path | None, path: Path) -> None:
        if path.suffix != ".json":
            raise InputError(f"--output must name a .json file, not {path}.")
        self._reporter.output, self._reporter.checkpoint = path, getattr(checkpoint, "name", None)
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


def innermost(error: BaseException) -> BaseException:
    """The parser wraps a constructor's error in a list of all the types that it tried."""
    return innermost(error.__cause__) if error.__cause__ else error
