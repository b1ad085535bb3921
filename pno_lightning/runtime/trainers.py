"""What a method needs of its Trainer: a strategy that it is right under, and safe checkpoints."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer, strategies
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.plugins.io import TorchCheckpointIO

from pno_lightning import checkpoint as checkpoints
from pno_lightning.errors import InputError
from pno_lightning.files import replacing
from pno_lightning.ranks import Ranks

# Where `pno.fit` and the command line differ from Lightning.
DEFAULTS: dict[str, Any] = {
    "max_epochs": 20,
    "devices": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
SUPPORTED = strategies.SingleDeviceStrategy, strategies.DDPStrategy
# They subclass those, but keep weights or move tensors in ways of their own.
LOOKALIKES = (
    strategies.DeepSpeedStrategy,
    strategies.XLAStrategy,
    strategies.SingleDeviceXLAStrategy,
)


def refuse_unsupported(trainer: Trainer) -> None:
    strategy = trainer.strategy
    if not isinstance(strategy, SUPPORTED) or isinstance(strategy, LOOKALIKES):
        raise InputError(
            f"{type(strategy).__name__} is not supported: checkpoints and scores need the whole "
            "model on every process. Use ddp or ddp_spawn."
        )
    if trainer.precision not in ("32-true", "64-true", "16-mixed", "bf16-mixed"):
        raise InputError(
            f"precision {trainer.precision} would round the true values, and so the scores. "
            "Use bf16-mixed or 16-mixed."
        )


def refuse_averaging(trainer: Trainer, name: str) -> None:
    """For a method without weights, whose averaged copy would be stored empty."""
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, StochasticWeightAveraging | WeightAveraging):
            raise InputError(f"{name} has no weights to average: drop {type(callback).__name__}.")


class SafeCheckpointIO(TorchCheckpointIO):
    """Replaces a file only once the new one is whole, and reads tensors and plain values only.

    Lightning writes in the temporary folder, and from another disk its move is a plain copy.
    """

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        with replacing(Path(path)) as file:
            try:
                return torch.save(checkpoint, file)
            except RuntimeError as error:  # torch hides a full disk behind its own complaint
                raise (error.__context__ or error) from None

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: Any = None) -> Any:
        if "://" in str(path):
            return super().load_checkpoint(path, weights_only=True)
        return checkpoints.read(path)


def use_safe_checkpoints(trainer: Trainer) -> None:
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = SafeCheckpointIO()


def random_states(trainer: Trainer) -> list[list[torch.Tensor]]:
    """Each process's state of torch's generators."""
    device = trainer.strategy.root_device
    on_device = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return Ranks.of(trainer).gather([torch.get_rng_state(), *on_device])


def start_random_streams(trainer: Trainer, saved: list[list[torch.Tensor]]) -> None:
    """Carry on from `saved`. A process with nothing saved gets other noise than the first."""
    rank, device = trainer.global_rank, trainer.strategy.root_device
    if rank < len(saved):
        torch.set_rng_state(saved[rank][0].cpu())
        if device.type == "cuda" and len(saved[rank]) > 1:
            torch.cuda.set_rng_state(saved[rank][1].cpu(), device)
    elif rank:
        torch.manual_seed(int(torch.randint(2**62, ())) + rank)
