"""Every use of a name that Lightning doesn't document, so that an upgrade has one file to check."""

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.strategies.launchers import _MultiProcessingLauncher
from lightning.pytorch.utilities import rank_zero_only

STEPS = "training_step", "validation_step", "test_step", "predict_step"


def attached_trainer(module: LightningModule) -> Trainer | None:
    """`module.trainer` raises where there is none."""
    return module._trainer


def is_first_process() -> bool:
    """It is known from the launcher's environment, before there is a Trainer."""
    return getattr(rank_zero_only, "rank", 0) == 0


def is_spawned(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy.launcher, _MultiProcessingLauncher)


def compile_the_network_alone(module: LightningModule) -> None:
    """Undo `torch.compile` for the steps, which call solvers that it can't trace."""
    if context := module._compiler_ctx:
        # A module that optimises by hand has no network: its `forward` is NumPy.
        for name in STEPS if module.automatic_optimization else (*STEPS, "forward"):
            setattr(module, name, context[f"original_{name}"])
