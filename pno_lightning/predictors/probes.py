"""Telling whether a ready-made module is the network that a checkpoint's weights belong to.

A checkpoint can't rebuild such a module, so the user passes one again. Weights of the right shapes
also fit a network with another activation or scale, which would then decide differently in silence.
"""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import CheckpointError
from pno_lightning.predictors.base import Predictor, Wrapped

TOLERANCE = 1e-3  # of the largest output, for another machine's rounding


def probe(predictor: Predictor, weights: dict[str, Any]) -> dict[str, Any] | None:
    """Its outputs on made-up features under a method's `weights`, if they can be repeated."""
    if not isinstance(predictor, Wrapped) or predictor.input_form is None:
        return None
    outputs = _outputs(predictor, weights, seed=0)
    if outputs is None or not _agree(outputs, _outputs(predictor, weights, seed=1)):
        return None
    return {"input_form": predictor.input_form, "outputs": outputs}


def refuse_other_network(
    predictor: Predictor, weights: dict[str, Any], stored: dict[str, Any] | None
) -> None:
    if stored is None or not isinstance(predictor, Wrapped):
        return
    predictor.input_form = stored["input_form"]
    outputs = _outputs(predictor, weights, seed=0)
    if outputs is not None and not _agree(stored["outputs"], outputs):
        raise CheckpointError(
            f"the checkpoint's weights fit this {type(predictor.module).__name__}, but it computes "
            "something else than the network that was trained. Build it with the same layers, "
            "activations and constants."
        )


def _outputs(predictor: Wrapped, weights: dict[str, Any], seed: int) -> Tensor | None:
    """A copy runs, so that training's weights, modes and random numbers stay as they are."""
    shape, is_float = predictor.input_form  # type: ignore[misc]
    features = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    prefix = "predictor."
    own = {key.removeprefix(prefix): v for key, v in weights.items() if key.startswith(prefix)}
    with torch.random.fork_rng(devices=[]), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(seed)
        try:
            twin = copy.deepcopy(predictor, {id(predictor.task): predictor.task}).cpu().float()
            twin.load_state_dict(own)
            return twin.eval().predict(features if is_float else (features > 0).long(), None)
        except Exception:  # the user's code may refuse made-up features, or to be copied
            return None


def _agree(stored: Tensor, outputs: Tensor | None) -> bool:
    if outputs is None or outputs.shape != stored.shape:
        return False
    return bool((outputs - stored).abs().max() <= TOLERANCE * stored.abs().max())
