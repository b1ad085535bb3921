"""Telling whether a ready-made module is the network that a checkpoint's weights belong to.

A checkpoint can't rebuild such a module, so the user passes one again. Weights of the right shapes
also fit a network with another activation or scale, which would then decide differently in silence.
"""

import contextlib
import copy
import warnings
from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import CheckpointError
from pno_lightning.predictors.base import Predictor, Wrapped

TOLERANCE = 1e-3  # of the largest output, for another machine's rounding
# A network for features in the thousands hardly responds to ones near 1, so each size is tried.
SIZES = {"outputs": 1.0, "outputs_30": 30.0, "outputs_1e3": 1e3, "outputs_1e5": 1e5}
NUDGE = 1 + 1e-5  # outputs that this moves would be moved by rounding too


def probe(predictor: Predictor, weights: dict[str, Any]) -> dict[str, Any] | None:
    """Its outputs on made-up features under a method's `weights`, if they can be repeated."""
    if not isinstance(predictor, Wrapped) or predictor.input_form is None:
        return None
    outputs, again = _outputs(predictor, weights), _outputs(predictor, weights, 1, NUDGE)
    steady = {size: own for size, own in outputs.items() if _agree(own, again.get(size))}
    return {"input_form": predictor.input_form, **steady} if "outputs" in steady else None


def refuse_other_network(
    predictor: Predictor, weights: dict[str, Any], stored: dict[str, Any] | None
) -> None:
    if stored is None or not isinstance(predictor, Wrapped):
        return
    predictor.input_form = stored["input_form"]
    outputs = _outputs(predictor, weights)
    if not all(_agree(stored[size], outputs[size]) for size in outputs.keys() & stored.keys()):
        raise CheckpointError(
            f"the checkpoint's weights fit this {type(predictor.module).__name__}, but it computes "
            "something else than the network that was trained. Build it with the same layers, "
            "activations and constants."
        )


def _outputs(
    predictor: Wrapped, weights: dict[str, Any], seed: int = 0, factor: float = 1.0
) -> dict[str, Tensor]:
    """A copy runs, so that training's weights, modes and random numbers stay as they are."""
    shape, is_float = predictor.input_form  # type: ignore[misc]
    features = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    inputs = {name: features * size * factor for name, size in SIZES.items()}
    inputs = inputs if is_float else {"outputs": (features > 0).long()}
    prefix = "predictor."
    own = {key.removeprefix(prefix): v for key, v in weights.items() if key.startswith(prefix)}
    outputs = {}
    with torch.random.fork_rng(devices=[]), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(seed)
        # The user's code may refuse made-up features, or to be copied.
        with contextlib.suppress(Exception):
            twin = copy.deepcopy(predictor, {id(predictor.task): predictor.task}).cpu().float()
            twin.load_state_dict(own)
            for name, given in inputs.items():
                outputs[name] = twin.eval().predict(given, None)
    return outputs


def _agree(stored: Tensor, outputs: Tensor | None) -> bool:
    if outputs is None or outputs.shape != stored.shape:
        return False
    return bool((outputs - stored).abs().max() <= TOLERANCE * stored.abs().max())
