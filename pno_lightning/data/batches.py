"""Moving batches between the CPU, where decisions are made and scored, and a network's device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.samples import Batch
from pno_lightning.errors import InputError, InvalidSampleError


def widest_float(device: torch.device) -> torch.dtype:
    """Apple's GPUs, among others, have no float64."""
    return torch.float64 if device.type in ("cpu", "cuda") else torch.float32


def on_device(batch: Batch, device: torch.device, training: bool = False) -> Batch:
    """The batch for a network on `device`. To be scored, the truth stays whole on the CPU."""
    if device.type == "cpu":
        return batch
    narrowed: dict[str, Any] = {
        name: value.to(widest_float(device))
        for name, value in batch._asdict().items()
        if isinstance(value, Tensor) and value.dtype == torch.float64
    }
    moved = batch._replace(**narrowed).to(device)
    return moved if training else moved._replace(true=batch.true, solution=batch.solution)


def on_cpu(batch: Batch) -> Batch:
    """The batch with all that a decision is made and scored on back on the CPU."""
    known = {name: value.cpu() for name, value in batch.known.items()}
    return batch._replace(true=batch.true.cpu(), solution=batch.solution.cpu(), known=known)


def sent_to(tensor: Tensor, device: torch.device) -> Tensor:
    return (tensor.to(widest_float(device)) if tensor.dtype == torch.float64 else tensor).to(device)


def as_features(given: Any) -> Tensor:
    """New samples' features as a finite tensor. Whole numbers stay so, for embeddings."""
    try:
        features = given if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be a rectangular array of numbers: {error}") from None
    if features.dim() and not (finite := features.isfinite()).all():
        sample = int((~finite).nonzero()[0, 0])
        raise InvalidSampleError(sample, "its features hold NaN or infinity. Fill them in.")
    return features
