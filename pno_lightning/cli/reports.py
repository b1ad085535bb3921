"""What a command prints and writes at its end."""

import inspect
import json
import math
import pkgutil
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch.optim import Optimizer

from pno_lightning.checkpoint import read_record
from pno_lightning.cli import tracking
from pno_lightning.files import replacing, write_result
from pno_lightning.runtime.console import quieten
from pno_lightning.runtime.scores import baseline_scores, random_scores
from pno_lightning.spec import describe
from pno_lightning.yaml_text import as_yaml

SHOWN = ("regret", "relative_regret", "quality", "objective")

Scores = dict[str, float]


def write_config(folder: Path, config: dict[str, Any]) -> Path:
    with replacing(folder / "config.yaml") as file:
        file.write(as_yaml(config).encode())
    return folder / "config.yaml"


def without_unused_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """The parser writes out an optimiser's own default `lr`, where the method's rate is used."""
    for setting in config["model"].get("init_args", {}).values():
        if isinstance(setting, dict) and "class_path" in setting:
            cls = pkgutil.resolve_name(setting["class_path"])
            if issubclass(cls, Optimizer):
                usual = {name: p.default for name, p in inspect.signature(cls).parameters.items()}
                given = setting.get("init_args", {})
                for name in given.keys() & usual.keys() & {"lr", "weight_decay"}:
                    if given[name] == usual[name]:
                        del given[name]
    return config


class Reporter(Callback):
    """Reports from inside the run, since under `ddp_spawn` the launching process has no data."""

    output: Path
    checkpoint: str | None

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.folder, self.config = folder, config
        self._noted: set[str] = set()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        quieten()  # this is a spawned process's first chance

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self.config.get("then_test"):
            pl_module.data.samples("test")  # its absence is an error now, and not after training

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """A callback, such as a `LearningRateFinder`, may have changed a setting by now."""
        for part, owner in {"model": pl_module, "data": pl_module.data}.items():
            written, used = self.config[part].get("init_args", {}), describe(owner)["init_args"]
            numbers = {
                name for name in written.keys() & used if isinstance(used[name], int | float)
            }
            changed = {name: used[name] for name in numbers if used[name] != written[name]}
            if changed and trainer.is_global_zero:
                written |= changed
                write_config(self.folder, self.config)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        best = self.folder / "checkpoints" / "best.ckpt"
        found = trainer.is_global_zero and best.is_file()
        scores = (read_record(best)["scores"] if found else pl_module.scores).get("val")
        if scores := trainer.strategy.broadcast(scores):
            _show(pl_module, "val", scores, f"Validation, {'best' if found else 'last'} epoch")
            tracking.note_best(trainer.loggers, scores)
        self._show_notes(pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "validate":
            self._write(pl_module, "val", "Validation")

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._write(pl_module, "test", "Test")

    def on_predict_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            pl_module.data.write_decisions(self.output, pl_module.sample_results)
            count = len(pl_module.sample_results["index"])
            samples = f"{count:,} problem-sample{'s' * (count != 1)}"
            print(f"Wrote the decisions for {samples} to {self.output}")
        self._show_notes(pl_module)

    def _write(self, method: Any, split: str, title: str) -> None:
        rivals = _show(method, split, method.scores[split], title)
        if method.trainer.is_global_zero:
            origin = {"checkpoint": self.checkpoint, "data": self.config["data"]}
            if "regret" in method.sample_results:
                origin["regrets"] = list(map(_finite, method.sample_results["regret"].tolist()))
            write_scores(self.output, split, method.scores[split], rivals, origin)
            print(f"Wrote {self.output}")
        self._show_notes(method)

    def _show_notes(self, method: Any) -> None:
        for note in (
            [*method.data.notes(), *method.notes()] if method.trainer.is_global_zero else ()
        ):
            if note not in self._noted:
                self._noted.add(note)
                print(note)


def _show(method: Any, split: str, scores: dict[str, float], title: str) -> dict[str, Scores]:
    """Print the scores, and return those of the rivals that they are set beside."""
    if "regret" not in scores:  # without true values there is only the distance between decisions
        if method.trainer.is_global_zero:
            print(f"\n{title}: decision error {scores['decision_error']:.4f}\n")
        return {}
    random = random_scores(method.data, split, method.oracle)
    name, baseline = baseline_scores(method.data, split, method.oracle, method.fitted_on["mean"])
    if method.trainer.is_global_zero:
        print("\n" + summary(title, type(method).__name__, scores, random, name, baseline) + "\n")
    return {"random": random} | ({"baseline": baseline} if baseline else {})


def summary(
    title: str,
    method: str,
    scores: Scores,
    random: Scores,
    baseline_name: str = "",
    baseline: Scores | None = None,
) -> str:
    rows = [(method, scores), (baseline_name, baseline), ("random choice", random)]
    shown = [(name, row) for name, row in rows if row]
    width = max(len(name) for name, _ in shown)
    lines = [f"{title} (mean optimum {scores['optimum']:.6g})"]
    lines.append("  ".join([" " * width, *(f"{name:>15}" for name in SHOWN)]))
    for name, row in shown:
        cells = ["undefined" if math.isnan(row[key]) else f"{row[key]:.4f}" for key in SHOWN]
        lines.append("  ".join([name.ljust(width), *(f"{cell:>15}" for cell in cells)]))
    if baseline and math.isfinite(gain := baseline["regret"] - scores["regret"]):
        lines.append(
            f"Against the baseline, {baseline_name}, it {'gains' if gain >= 0 else 'loses'} "
            f"{abs(gain):.6g} a sample, in the objective's unit."
        )
    if share := scores.get("unrepairable"):
        lines.append(
            f"{share:.1%} of the plans broke the true constraints beyond repair, so their regret "
            f"is infinite. The others have a mean regret of {scores['repaired_regret']:.4f}."
        )
    return "\n".join(lines)


def _finite(value: float) -> float | None:
    """JSON has neither NaN nor infinity."""
    return value if math.isfinite(value) else None


def write_scores(
    path: Path,
    split: str,
    scores: dict[str, float],
    rivals: dict[str, Scores],
    origin: dict[str, Any],
) -> None:
    figures = {f"{split}/{name}": value for name, value in scores.items()}
    figures |= {f"{rival}/{name}": own[name] for rival, own in rivals.items() for name in SHOWN}
    defined = {name: _finite(value) for name, value in figures.items()}
    write_result(path, json.dumps(defined | origin, indent=2) + "\n")
