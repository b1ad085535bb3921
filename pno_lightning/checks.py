"""The checks that every method passes, to run on a method of your own."""

import copy
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from pno_lightning.api import evaluate
from pno_lightning.data import ProblemData, SyntheticShortestPath
from pno_lightning.errors import InputError, require_choice
from pno_lightning.methods.base import Method
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.predictors import Wrapped
from pno_lightning.runtime import console
from pno_lightning.runtime.pair import on_two_processes
from pno_lightning.runtime.trainers import DEFAULTS

EPOCHS = 3
# Each epoch's last step has one sample, so that one of two processes has nothing to train on.
SMALL_DATA = partial(
    SyntheticShortestPath,
    train_samples=49,
    val_samples=5,
    test_samples=21,
    batch_size=16,
    eval_batch_size=4,
)

Maker = Callable[[int], tuple[Method, ProblemData]]


def check_method(
    method: Method | Callable[[], Method],
    data: ProblemData | Callable[[], ProblemData] = SMALL_DATA,
    processes: int = 2,
    draws_noise: bool | None = None,
    timeout: float = 300,
) -> None:
    """Check that a method fits, reloads, resumes exactly and runs on two processes.

    It trains for three epochs after any pre-training, on the CPU in a temporary folder, and checks:

    - the weights are finite, and a gradient method's own loss has a gradient;
    - the checkpoint alone rebuilds a method with the same scores;
    - a run resumed before or in the last epoch ends with the very weights of an unbroken run;
    - two processes agree with each other, score and decide as one process does, and, unless
      training draws random numbers, reach the weights of one process.

    Args:
        method: An unfitted method, or a class or function that makes one. It is left as it is.
        data: Small data that suits it, or what makes that; by default, paths on a grid.
        processes: 1 leaves out the last check, whose processes take some seconds to start.
        draws_noise: Whether training draws random numbers. By default this is observed.
        timeout: Seconds to wait for the two processes.

    Raises:
        AssertionError: It names the check that failed, and the likely cause.

    Example:
        >>> import pno_lightning as pno
        >>> class Squared(pno.GradientMethod):
        ...     def loss(self, predicted, batch):
        ...         return (predicted - batch.true).square().mean(dim=1)
        >>> pno.check_method(Squared, processes=1)
    """
    require_choice("processes", str(processes), ["1", "2"])
    if isinstance(method, Method) and hasattr(method, "task"):
        raise InputError("check_method needs a method that has not been fitted, or its class.")
    make = partial(_made, method, data)
    with tempfile.TemporaryDirectory() as name, torch.random.fork_rng([]), _quiet():
        folder, (fitted, own_data), watcher = Path(name), make(0), _Watcher(Path(name))
        trainer = partial(_quiet_trainer, folder, max_epochs=_epochs(fitted))
        trainer(callbacks=[watcher], enable_checkpointing=True).fit(fitted, own_data)
        weights = _weights(fitted)
        with _checking("fit", "The loss or its gradient may be NaN."):
            _require(not any(each.isnan().any() for each in weights.values()), "a weight is NaN")
        if isinstance(fitted, GradientMethod):
            with _checking("gradient", "Rounding, or a solver's decision, passes none on."):
                _require(watcher.saw_gradient, "the loss's gradient was 0 in every step")

        with _checking("reload", "Keep what is learned in parameters or buffers."):
            network = getattr(make(1)[0], "predictor", None)  # no checkpoint rebuilds a bare module
            given: Any = {"predictor": network} if isinstance(network, Wrapped) else {}
            twin = Method.load_from_checkpoint(folder / "checkpoints" / "last.ckpt", **given)
            _require_close(_scores(twin, own_data), _scores(fitted, own_data), 0)

        cause = "Keep all state in the checkpoint, and draw from torch's generator alone."
        for checkpoint in filter(Path.exists, (watcher.between_epochs, watcher.within_epoch)):
            resumed, same_data = make(1)
            trainer().fit(resumed, same_data, ckpt_path=checkpoint)
            with _checking("exact resume", cause):
                _require_close(_weights(resumed), weights, 0)

        if processes == 2:
            is_noisy = watcher.drew_noise if draws_noise is None else draws_noise
            comparable = not is_noisy and own_data.batch_size % 2 == 0
            _check_two_processes(make, folder, weights if comparable else None, timeout)


def _check_two_processes(make: Maker, folder: Path, alone: Any, timeout: float) -> None:
    first, second = on_two_processes(partial(_as_one_of_two, make, folder), timeout)
    cause = "A sample's loss must not depend on the rest of its batch, nor any state on the rank."
    with _checking("two processes", cause):
        _require_close(second, first, 0)
        if alone is not None:
            _require_close(first["weights"], alone, 1e-5)
        method, data = make(0)
        _quiet_trainer(folder).test(method, data, ckpt_path=folder / "two.ckpt", verbose=False)
        _require_close(first["scores"], method.scores["test"], 1e-9)
        _quiet_trainer(folder).predict(method, data)
        torch.testing.assert_close(first["decided"], method.sample_results)


def _as_one_of_two(make: Maker, folder: Path) -> dict[str, Any]:
    method, data = make(0)
    data.setup("fit")
    data.batch_size = max(1, data.batch_size // 2)
    together = {"devices": 2, "strategy": "ddp", "plugins": [LightningEnvironment()]}
    with _quiet():
        own = {"enable_checkpointing": True, "max_epochs": _epochs(method)}
        trainer = _quiet_trainer(folder / "two", **own, **together)
        trainer.fit(method, data)
        trainer.save_checkpoint(folder / "two.ckpt")
        trainer.test(method, data, verbose=False)
        trainer.predict(method, data)
    scores, decided = method.scores["test"], method.sample_results
    return {"weights": _weights(method), "scores": scores, "decided": decided}


class _Watcher(Callback):
    """Keeps two late checkpoints, and sees whether training has gradients and draws noise."""

    def __init__(self, folder: Path) -> None:
        self.last = folder / "checkpoints" / "last.ckpt"
        self.between_epochs, self.within_epoch = folder / "between.ckpt", folder / "within.ckpt"
        self.saw_gradient = False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.random_state = torch.get_rng_state()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.current_epoch:
            shutil.copy(self.last, self.between_epochs)

    def on_after_backward(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.current_epoch >= _epochs(pl_module) - EPOCHS:
            gradients = (each.grad for each in pl_module.parameters() if each.grad is not None)
            self.saw_gradient |= any(each.any() for each in gradients)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        is_last_epoch = trainer.current_epoch == _epochs(pl_module) - 1
        if is_last_epoch and batch_idx == trainer.num_training_batches - 2:
            trainer.save_checkpoint(self.within_epoch, weights_only=False)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not self.between_epochs.exists():  # it stopped after one epoch
            shutil.copy(self.last, self.between_epochs)
        self.drew_noise = not torch.equal(self.random_state, torch.get_rng_state())


def _epochs(method: Method) -> int:
    return EPOCHS + getattr(method, "pretrain_epochs", 0)


def _made(method: Any, data: Any, seed: int) -> tuple[Method, ProblemData]:
    torch.manual_seed(seed)
    return (
        copy.deepcopy(method) if isinstance(method, Method) else method(),
        copy.deepcopy(data) if isinstance(data, ProblemData) else data(),
    )


@contextmanager
def _quiet() -> Iterator[None]:
    with console.quiet(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Trainer.fit left this method at its last epoch")
        yield


def _quiet_trainer(folder: Path, **settings: Any) -> Trainer:
    silent: dict[str, Any] = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_checkpointing"], False
    )
    own: dict[str, Any] = {"accelerator": "cpu", "max_epochs": EPOCHS, "default_root_dir": folder}
    return Trainer(**DEFAULTS | silent | own | settings)


def _weights(method: Method) -> dict[str, torch.Tensor]:
    """All the tensors of its state, any module's extra state among them."""

    def tensors(state: dict[str, Any], prefix: str) -> Iterator[tuple[str, torch.Tensor]]:
        for name, value in state.items():
            if isinstance(value, dict):
                yield from tensors(value, f"{prefix}{name}.")
            elif isinstance(value, torch.Tensor):
                yield f"{prefix}{name}", value

    return dict(tensors(method.state_dict(), ""))


def _scores(method: Method, data: ProblemData) -> dict[str, Any]:
    evaluate(method, data)
    return method.sample_results


@contextmanager
def _checking(name: str, cause: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"The check {name!r} failed. {cause}\n{error}") from None


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _require_close(found: Any, expected: Any, tolerance: float) -> None:
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0, equal_nan=True)
