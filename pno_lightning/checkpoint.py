"""The checkpoint format: Lightning's, plus one record of plain values that rebuilds the run."""

from pathlib import Path
from typing import Any, TypeVar

import torch

from pno_lightning import migrations
from pno_lightning.errors import CheckpointError
from pno_lightning.spec import Spec, find_class, rebuild

KEY = "pno_lightning"
FORMAT = 2
PARTS = "model", "task", "data", "split", "learned", "trainer", "scores"

Base = TypeVar("Base")


def read(path: str | Path) -> dict[str, Any]:
    """A whole checkpoint, read without running any code in it."""
    if not Path(path).is_file():
        raise CheckpointError(
            f"there is no checkpoint file {path}. Give RUN/checkpoints/best.ckpt."
        )
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises all kinds on a damaged file
        raise CheckpointError(
            f"{path} is cut short, is no checkpoint, or holds more than tensors and plain values "
            f"({type(error).__name__}). Use another of the run's checkpoints."
        ) from None
    record_of(checkpoint, str(path))
    return checkpoint


def read_record(path: str | Path) -> dict[str, Any]:
    return read(path)[KEY]


def record_of(checkpoint: Any, name: str = "the checkpoint") -> dict[str, Any]:
    """Our part of a checkpoint, which is first brought up to today's format."""
    record = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise CheckpointError(f"{name} was not written by pno_lightning.")
    if record["format"] > FORMAT:
        raise CheckpointError(
            f"{name} has format {record['format']}, and this release reads up to {FORMAT}. "
            "Upgrade pno_lightning."
        )
    if missing := [part for part in PARTS if part not in record]:
        raise CheckpointError(f"{name} is damaged: it has no {missing[0]!r}.")
    for format_reached, step in migrations.STEPS:
        if record["format"] < format_reached:
            step(record, checkpoint)
    record["format"] = FORMAT
    return record


def settings_among(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `load_from_checkpoint`, without Lightning's own that make no difference."""
    if keywords.get("hparams_file"):
        raise CheckpointError("hparams_file is not supported: give the settings as keywords.")
    unused = "map_location", "hparams_file", "weights_only", "strict"
    return {name: value for name, value in keywords.items() if name not in unused}


def rebuild_as(base: type[Base], spec: Spec, overrides: dict[str, Any]) -> Base:
    if not issubclass(find_class(spec["class_path"]), base):
        raise CheckpointError(
            f"the checkpoint holds a {spec['class_path']}, not a {base.__name__}."
        )
    return rebuild(spec, **overrides)
