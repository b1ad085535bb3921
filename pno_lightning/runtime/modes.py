"""Evaluation mode between fits, so that calling a fitted method neither varies nor alters it."""

from torch import nn

# On each layer itself, so that it goes with a network that is copied or given to another method.
PAUSED = "_paused_training"


def pause_training(module: nn.Module) -> None:
    for layer in module.modules():
        if layer.training:
            vars(layer)[PAUSED] = True
    module.eval()


def resume_training(module: nn.Module) -> None:
    """Undo `pause_training`. A layer that its user had put in evaluation mode stays there."""
    modes = {layer: vars(layer).pop(PAUSED, layer.training) for layer in module.modules()}
    for layer, mode in modes.items():  # parents come first, and set their children too
        if layer.training != mode:
            layer.train(mode)
