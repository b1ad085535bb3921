"""The optimiser of a gradient method: made from its settings, and kept in step with them.

What must survive a resume is kept in the optimiser's groups, which checkpoints hold.
"""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from pno_lightning.errors import InputError
from pno_lightning.predictors.recipes import UNNAMED, Recipe
from pno_lightning.runtime.internals import skip_graph_capture_check

RELATIVE_EPSILON = 1e-2
SAFE_GRADIENTS = 1e-8, 1e8  # Adam squares them in single precision
DEFAULTS = {"lr": 1e-3, "weight_decay": 0.0}
SETTING_OF = {"lr": "learning_rate", "weight_decay": "weight_decay"}


def with_one_source(recipe: Recipe, own: dict[str, float]) -> tuple[Recipe, dict[str, float]]:
    """Move the step size and decay from an optimiser's recipe to the method's `own` settings."""
    usual: dict[str, Any] = {}
    if recipe.maker is not None:
        usual = {k: v.default for k, v in inspect.signature(recipe.maker).parameters.items()}
    settings, own = dict(recipe.settings), dict(own)
    for key, default in DEFAULTS.items():
        theirs = settings.pop(key, usual.get(key) if key == "weight_decay" else None)
        if theirs is None:
            continue
        if own[key] == default:
            own[key] = theirs
        elif theirs not in (own[key], usual.get(key)):
            raise InputError(
                f"{SETTING_OF[key]} is {own[key]}, but the optimizer has {key} {theirs}. "
                "Give only one of them."
            )
    rest = Recipe(recipe.name, settings)
    rest.maker = recipe.maker
    return rest, own


def adam(parameters: Iterable[nn.Parameter], own: dict[str, float], trainer: Trainer) -> Optimizer:
    # The fused step is several times faster. But Lightning can't clip around it under mixed
    # precision, and leaves its gradients scaled where there is a scaler.
    clips_mixed = trainer.gradient_clip_val and "mixed" in trainer.precision
    fused = trainer.precision != "16-mixed" and not clips_mixed
    group = {"params": parameters, "eps_is_set": False, "applied": own}
    made = torch.optim.AdamW([group], own["lr"], weight_decay=own["weight_decay"], fused=fused)
    skip_graph_capture_check(made)
    return made


def made_by(recipe: Recipe, parameters: Iterable[nn.Parameter], own: dict[str, float]) -> Optimizer:
    if recipe.name == UNNAMED:  # a function, which sets its own rates
        optimizer = recipe(parameters)
        own = {key: optimizer.param_groups[0].get(key, 0.0) for key in own}
    else:
        takes = inspect.signature(recipe.find(Optimizer)).parameters
        if own["weight_decay"] and "weight_decay" not in takes:
            raise InputError(f"{recipe.name} has no weight_decay: leave it out.")
        optimizer = recipe(parameters, **{key: own[key] for key in own if key in takes})
    optimizer.param_groups[0]["applied"] = recipe.settings | own
    return optimizer


def schedule(scheduler: LRScheduler, interval: str | None, can_validate: bool) -> dict[str, Any]:
    """The scheduler as Lightning takes it."""
    if isinstance(scheduler, ReduceLROnPlateau) and not can_validate:
        raise InputError("ReduceLROnPlateau needs a val split to follow.")
    usual = "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch"
    # Lightning wants a logged figure for a plateau, although the method steps that one itself.
    return {"scheduler": scheduler, "interval": interval or usual, "monitor": "train/loss"}


def refuse_other_recipes(stored: dict[str, Any], current: dict[str, Any]) -> None:
    """A resumed optimiser and schedule take their state, so they must be those that had it."""
    for name in ("optimizer", "scheduler"):
        then, now = ((each.get(name) or {}).get("init_args", {}) for each in (stored, current))
        differs = then.get("name") != now.get("name") or (name == "scheduler" and then != now)
        if differs and not (then and now and UNNAMED in (then.get("name"), now.get("name"))):
            raise InputError(
                f"the run can't resume with another {name}: it had {then or 'the default'}. "
                "To change it, hand the trained predictor to a new method."
            )


def follow(optimizer: Optimizer, schedulers: list[Any], wanted: dict[str, Any]) -> None:
    """Apply the settings that have changed, and leave the others to schedulers and callbacks."""
    groups = optimizer.param_groups
    applied = groups[0].get("applied", wanted)
    if "applied" not in groups[0] and "eps_is_set" in groups[0]:  # ours, stored in format 1
        applied = groups[0] | {"lr": groups[0].get("initial_lr", groups[0]["lr"])}
    groups[0]["applied"] = wanted
    if applied == wanted:
        return
    changed = {key: value for key, value in wanted.items() if applied.get(key) != value}
    if rate := changed.pop("lr", None):
        # In proportion, so that a schedule keeps its place and the groups their ratios.
        keys = {"lr", "initial_lr", "max_lr", "min_lr"}
        if groups[0]["lr"] == rate and all(each.last_epoch <= 0 for each in schedulers):
            keys.remove("lr")  # Lightning's LearningRateFinder has set it already
        for group in groups:
            for key in group.keys() & keys:
                group[key] = group[key] / applied["lr"] * rate
        for scheduler in schedulers:
            if hasattr(scheduler, "base_lrs"):
                scheduler.base_lrs = [each / applied["lr"] * rate for each in scheduler.base_lrs]
    for group in groups:
        group.update({key: value for key, value in changed.items() if key in group})


def restart_after_pretraining(optimizer: Optimizer, pretraining: bool) -> None:
    group = optimizer.param_groups[0]
    if group.setdefault("pretraining", pretraining) != pretraining:
        optimizer.state.clear()  # Adam's moments are on the other loss's scale
        group["pretraining"] = pretraining
        if "eps_is_set" in group:
            group.update(eps_is_set=False, gradient_scale=1.0)


def fit_to_gradients(optimizer: Optimizer) -> None:
    """Free our own Adam from the unit of the values, by the size of its first gradient.

    Decision losses have many gradients that cancel exactly. With a fixed ε, Adam would blow
    their rounding up to whole steps, which differ with the number of processes.
    """
    group = optimizer.param_groups[0]
    if group.get("eps_is_set", True) and group.get("gradient_scale", 1.0) == 1:
        return
    gradients = [p.grad for p in group["params"] if p.grad is not None]
    if not group["eps_is_set"]:
        flat = torch.cat([gradient.flatten() for gradient in gradients]).cpu().double()
        if not 0 < (size := flat.square().mean().sqrt().item()) < math.inf:
            return
        is_safe = SAFE_GRADIENTS[0] < size < SAFE_GRADIENTS[1]
        scale = 1.0 if is_safe else 2.0 ** -max(round(math.log2(size)), -126)
        group.update(eps=RELATIVE_EPSILON * size * scale, eps_is_set=True, gradient_scale=scale)
    if group["gradient_scale"] != 1:
        for gradient in gradients:
            gradient.mul_(group["gradient_scale"])
