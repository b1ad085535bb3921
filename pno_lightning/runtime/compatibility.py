"""Whether a fitted model suits other data, or a checkpoint suits a model."""

from typing import Any

from torch import Tensor

from pno_lightning.data import ProblemData
from pno_lightning.errors import CheckpointError, InputError
from pno_lightning.predictors import Task
from pno_lightning.spec import describe


def refuse_other_split(fitted: Any, data: ProblemData) -> None:
    name, settings = describe(data.split_identity())
    if fitted and fitted[0] == name and fitted[1] != settings:
        raise InputError(
            f"the model was fitted on the split {fitted[1]} of {name}. The split {settings} "
            "would score it on items that it was trained on: keep the first."
        )


def refuse_other_inputs(fitted: Task, task: Task) -> None:
    if task.pairing == "shared" and fitted.problem.size != task.problem.size:
        raise InputError(
            f"the model predicts {fitted.problem.size} values, not {task.problem.size}."
        )
    for name in ("feature_shape", "classes", "pairing", "scaling", "predicted"):
        if getattr(fitted, name) != getattr(task, name):
            raise InputError(
                f"the model was built for data with {name} {getattr(fitted, name)}, "
                f"but this data has {getattr(task, name)}."
            )


def weight_shapes(weights: dict[str, Tensor]) -> dict[str, list[int]]:
    return {name: list(getattr(weight, "shape", [])) for name, weight in weights.items()}


def refuse_other_weights(stored: dict[str, Tensor], needed: dict[str, Tensor]) -> None:
    there, here = weight_shapes(stored), weight_shapes(needed)
    for name in sorted(there.keys() | here.keys()):
        if there.get(name) != here.get(name):
            raise CheckpointError(
                f"the checkpoint doesn't fit this model: {name} is {there.get(name, 'absent')} "
                f"there and {here.get(name, 'absent')} here. Leave the predictor's settings as "
                "they were in training."
            )
