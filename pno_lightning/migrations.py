"""Bringing a checkpoint of an earlier format up to date as it is read. The file is left alone."""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]


def list_training_files(record: Record, checkpoint: dict[str, Any]) -> None:
    """Format 1 names only the files of the latest fit, among the data's settings."""
    record["files"] = []


def count_gamma_in_the_values_unit(record: Record, checkpoint: dict[str, Any]) -> None:
    """Format 1 has QPTL's γ in the values' own unit, not in their deviation."""
    record["gamma_unit"] = 1.0


def keep_solver_ties(record: Record, checkpoint: dict[str, Any]) -> None:
    """Format 1 gave users' own models to a solver, which breaks ties in its own way."""
    settings = record["model"].get("init_args", {})
    name = record["task"].get("init_args", {}).get("problem", {}).get("class_path", "")
    is_own = name == "pno_lightning.LinearProblem" or not name.startswith("pno_lightning.")
    if is_own and settings.get("backend") == "auto":
        settings["backend"] = "solver"


def keep_noise_fixed(record: Record, checkpoint: dict[str, Any]) -> None:
    """Format 1's `ScoreFunction` has no weights for its noise."""
    if record["model"].get("class_path") == "pno_lightning.ScoreFunction":
        record["model"].setdefault("init_args", {})["learn_noise"] = False


# In order: the format that a step leads to, and the step. It changes, in place, our record or the
# whole checkpoint around it, such as its "state_dict".
STEPS: list[tuple[int, Callable[[Record, dict[str, Any]], None]]] = [
    (2, list_training_files),
    (2, count_gamma_in_the_values_unit),
    (2, keep_solver_ties),
    (2, keep_noise_fixed),
]
