"""The interface of a predictor."""

import copy
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

from pno_lightning.errors import InputError
from pno_lightning.predictors.task import Task
from pno_lightning.spec import Adjustable

MAX_WEIGHTS = 2**27  # with their gradients and Adam's moments, 2 GB


class Predictor(Adjustable, nn.Module):
    """A network whose sizes follow from the data. Subclass it to add a network of your own.

    The constructor takes settings only. A subclass makes its layers in `build`, and maps
    standardised features to outputs in `predict`. One with an embedding gets integer features
    as they are.

    Example:
        >>> class Line(Predictor):
        ...     def build(self, task, outputs):
        ...         self.layer = nn.Linear(task.feature_shape[0], outputs)
        ...
        ...     def predict(self, features, mask):
        ...         return self.layer(features)
    """

    itemwise = True  # whether an output depends on its own item, or edge, alone
    is_trained = False  # whether it came with weights and a scaling, which are kept
    learned: dict[str, Any] | None = None  # of the data that it was fitted on, for a warm start
    task: Task
    mean: Tensor
    deviation: Tensor

    def build(self, task: Task, outputs: int) -> None:
        """Make the layers, with `outputs` numbers for each item or edge."""
        raise NotImplementedError

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        """`[B, items, *feature_shape]` to `[B, labels, outputs]`; `mask` marks the real items."""
        raise NotImplementedError

    @property
    def is_built(self) -> bool:
        return hasattr(self, "task")

    def trained_copy(self) -> Self:
        """A copy for another method to train on from these weights."""
        twin = copy.deepcopy(self, {id(self.task): self.task})
        twin.is_trained = True
        return twin.train()

    def prepare(self, task: Task, outputs: int) -> None:
        """Make the layers for `outputs` numbers a label, or check that the trained ones suit."""
        self._labels = None if task.layout.has_items else sum(task.sizes())
        outputs *= self._labels or len(task.parts)  # each parameter has outputs of its own
        form = {name: getattr(task, name) for name in ("feature_shape", "pairing", "scaling")}
        form["outputs"] = outputs
        if self.is_trained:
            self._take_over(task, form)
            return
        self.task, self._form = task, form
        shape = task.feature_shape if task.scaling == "each" else []
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))
        self.build(task, outputs)

    def _take_over(self, task: Task, form: dict[str, object]) -> None:
        for name, needed in form.items():
            if self._form[name] != needed:
                raise InputError(
                    f"the trained predictor has {name} {self._form[name]}, but this method and "
                    f"data need {needed}. Give a new predictor."
                )
        earlier = self.task
        for layer in self.modules():
            if getattr(layer, "task", None) is earlier:
                layer.task = task  # type: ignore[assignment]

    def fit_statistics(self, features: Tensor) -> None:
        """Learn the scaling from the training items, `[items, *feature_shape]`."""
        if self.task.scaling != "none":
            across = 0 if self.task.scaling == "each" else None
            numbers = features if features.is_floating_point() else features.float()
            deviation, mean = torch.std_mean(numbers, dim=across, correction=0)
            self.mean.copy_(mean)
            self.deviation.copy_(torch.where(deviation > 0, deviation, 1.0))

    def start_training(self, pool: Tensor, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Before each fit, see the training samples: their indices into `pool`, and labels.

        Defining this has all the training features read into memory.
        """

    def takes_integers(self) -> bool:
        """Whether integer features are indices for it, rather than amounts."""
        return any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in self.modules())

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        if not features.is_floating_point() and self.takes_integers():
            features = features.long()
        elif self.task.scaling == "none":
            features = features.to(self.mean.dtype)
        else:
            numbers = features if features.is_floating_point() else features.to(self.mean.dtype)
            features = (numbers - self.mean).div_(self.deviation).to(self.mean.dtype)
        outputs = self.predict(features, self.task.item_mask(mask))
        if self._labels and outputs[:1].numel() == self._form["outputs"]:
            return outputs.reshape(len(outputs), self._labels, -1)
        return outputs


class Wrapped(Predictor):
    """Any ready-made module as a predictor. Its inputs and outputs are not rescaled."""

    input_form: tuple[list[int], bool] | None = None  # a sample's shape, and if it holds floats

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def build(self, task: Task, outputs: int) -> None:
        if self.module in _trained_modules:  # given to two methods before either was fitted
            self.module = copy.deepcopy(self.module)
        _trained_modules.add(self.module)

    def takes_integers(self) -> bool:
        # Torch's own layers need floats, except for embeddings. The user's code may index.
        stock = all(type(layer).__module__.startswith("torch") for layer in self.module.modules())
        return not stock or super().takes_integers()

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        self.input_form = list(features.shape[1:]), features.is_floating_point()
        weights = next(
            (each for each in self.module.parameters() if each.is_floating_point()), None
        )
        if weights is not None and features.is_floating_point():
            features = features.to(weights.dtype)
        if self.task.fold_items and (self._labels or features.dim() > 3):
            inputs = features.flatten(0, 1)
            with self._running_statistics() if len(inputs) == 1 else nullcontext():
                outputs = self._call(inputs, each_step=False)
            return outputs.reshape(*features.shape[:2], -1)
        outputs = self._call(features, each_step=True)
        return outputs[..., None] if outputs.dim() == 2 else outputs

    @contextmanager
    def _running_statistics(self) -> Iterator[None]:
        """An epoch's last batch may be a single sample, which has no statistics of its own."""
        kinds = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
        norms = [each for each in self.modules() if isinstance(each, kinds) and each.training]
        for layer in norms:
            layer.eval()
        try:
            yield
        finally:
            for layer in norms:
                layer.train()

    def _call(self, inputs: Tensor, each_step: bool) -> Tensor:
        """The module's outputs. A bare recurrent layer gives those of each step, or of the last."""
        module = self.module
        if not isinstance(module, nn.RNNBase):
            return module(inputs)
        steps = inputs if inputs.dim() > 2 else inputs[..., None]
        if module.batch_first:
            outputs = module(steps)[0]
        else:
            outputs = module(steps.transpose(0, 1))[0].transpose(0, 1)
        return outputs if each_step else outputs[:, -1]


_trained_modules: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def own_predictor(network: object) -> Predictor:
    """`network` as a predictor for a new method. One that another method has trained is copied."""
    if isinstance(network, Predictor):
        return network.trained_copy() if network.is_built else network
    if not isinstance(network, nn.Module):
        raise InputError(f"predictor must be a Predictor, such as MLP(), not {network!r}.")
    if any(isinstance(layer, Predictor) and not layer.is_built for layer in network.modules()):
        raise InputError(
            "a Predictor has no layers until it meets the data, so give it as it is. To compile "
            "it, use torch.compile(method)."
        )
    return Wrapped(network)


def refuse_too_many_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise InputError(
            f"these layers would have {count:,} weights, over the limit of {MAX_WEIGHTS:,}. "
            "Use narrower ones."
        )
