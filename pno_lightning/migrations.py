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


# In order: the format that a step leads to, and the step. It changes, in place, our record or the
# whole checkpoint around it, such as its "state_dict".
STEPS: list[tuple[int, Callable[[Record, dict[str, Any]], None]]] = [
    (2, list_training_files),
    (2, count_gamma_in_the_values_unit),
]
