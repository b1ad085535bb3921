"""Every use of a name that Lightning or torch doesn't document: the file to check on upgrades."""

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.strategies.launchers import _MultiProcessingLauncher
from lightning.pytorch.utilities import rank_zero_only
from torch.optim import Optimizer

STEPS = "training_step", "validation_step", "test_step", "predict_step"


def attached_trainer(module: LightningModule) -> Trainer | None:
    """`module.trainer` raises where there is none."""
    return module._trainer


def is_first_process() -> bool:
    """It is known from the launcher's environment, before there is a Trainer."""
    return getattr(rank_zero_only, "rank", 0) == 0


def is_spawned(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy.launcher, _MultiProcessingLauncher)


def skip_graph_capture_check(optimizer: Optimizer) -> None:
    """Torch asks the GPU's driver at every step, which on a CPU costs more than the step."""
    if all(each.is_cpu for group in optimizer.param_groups for each in group["params"]):
        optimizer._accelerator_graph_capture_health_check = lambda: None  # type: ignore[method-assign]


def compile_the_network_alone(module: LightningModule) -> None:
    """Undo `torch.compile` for the steps, which call solvers that it can't trace."""
    if context := module._compiler_ctx:
        # A module that optimises by hand has no network: its `forward` is NumPy.
        for name in STEPS if module.automatic_optimization else (*STEPS, "forward"):
            setattr(module, name, context[f"original_{name}"])
