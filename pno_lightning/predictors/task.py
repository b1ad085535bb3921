"""What is to be predicted, from what, for which problem."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_choice
from pno_lightning.predictors.pairings import PAIRINGS, Items
from pno_lightning.problems import Problem
from pno_lightning.problems.base import positional_name
from pno_lightning.spec import Configurable

Pairing = Literal["none", "product", "concatenate", "shared"]
Scaling = Literal["each", "together", "none"]


@dataclass
class Task(Configurable):
    """All that a method needs to know of the data to build its predictor and oracle.

    Args:
        problem: The optimisation problem.
        feature_shape: The shape of one item's features.
        classes: The values that a label can take, ascending, where there are few.
        pairing: For a matching whose items are its nodes, the left ones first. With `product`
            each node is predicted and an edge is worth the product; with `concatenate` each
            edge is predicted from both of its nodes. With `shared`, for any problem,
            a sample has one item, from whose features all its values are predicted.
        scaling: Standardise `each` feature alone, all `together` (as for pixels), or `none`.
        predicts: The parameter to predict; by default the objective's. Of several, each
            has its own items, in this order.
        widths: How many numbers each predicted parameter has, where the problem leaves it open.
        fold_items: Give a ready-made module `[B, *feature_shape]` for `shared` features, and
            `[B · items, *feature_shape]` for items that are images or sequences.
        has_truth: False where the samples hold observed decisions in place of true values.

    Example:
        >>> import pno_lightning as pno
        >>> Task(pno.Knapsack(capacity=3), feature_shape=[5]).predicted
        ['values']
    """

    problem: Problem
    feature_shape: list[int]
    classes: list[float] | None = None
    pairing: Pairing = "none"
    scaling: Scaling = "each"
    predicts: str | list[str] | None = None
    widths: list[int] | None = None
    fold_items: bool = False
    has_truth: bool = True

    def __post_init__(self) -> None:
        require_choice("pairing", self.pairing, PAIRINGS)
        require_choice("scaling", self.scaling, get_args(Scaling))
        if self.classes is not None and list(self.classes) != sorted(set(self.classes)):
            raise InputError(f"classes must be distinct and ascending, not {self.classes}.")
        self.feature_shape = list(self.feature_shape)
        for name in self.predicted:
            require_choice("parameter", name, self.problem.parameters)
        if not self.layout.has_items:
            self.sizes()

    @property
    def layout(self) -> Items:
        """The pairing, as an object that relates items, labels and values."""
        return PAIRINGS[self.pairing](self.problem)

    @property
    def predicted(self) -> list[str]:
        names = self.predicts or self.problem.objective or positional_name(self.problem)
        return [names] if isinstance(names, str) else list(names)

    @property
    def predicts_constraint(self) -> bool:
        return any(self.problem.parameters[name].in_constraints for name in self.predicted)

    def _sizes(self) -> list[Any]:
        declared = self.problem.parameters
        return self.widths or [declared[name].size or self.problem.size for name in self.predicted]

    def sizes(self) -> list[int]:
        """How many numbers each predicted parameter has, for tasks that must fix it."""
        sizes = self._sizes()
        if None in sizes:
            raise InputError(
                f"to predict {' and '.join(self.predicted)} together or from shared features, "
                "give the problem a size."
            )
        return sizes

    @property
    def parts(self) -> dict[str, slice]:
        """Each predicted parameter's place among a sample's labels."""
        if len(names := self.predicted) == 1:
            return {names[0]: slice(None)}
        ends = list(accumulate(self.sizes(), initial=0))
        return dict(zip(names, map(slice, ends, ends[1:]), strict=True))

    def named(self, values: Any) -> dict[str, Any]:
        """`[B, n]` predicted or true values as the oracle's keywords."""
        return {name: values[:, part] for name, part in self.parts.items()}

    def checked(self, features: Any) -> Tensor:
        """`features` as `[B, items, *feature_shape]`. Shared ones may come without `items`."""
        features, shape = torch.as_tensor(features), self.feature_shape
        axes = ["B", "items"] if self.layout.has_items else ["B"]
        if len(axes) == 1 and list(features.shape[1:]) == shape:
            return features[:, None]
        if features.dim() < 2 or list(features.shape[2:]) != shape:
            expected = ", ".join(map(str, [*axes, *shape]))
            raise InputError(f"features have shape {list(features.shape)}; expected [{expected}].")
        return features

    def sides(self, nodes: Tensor) -> tuple[Tensor, ...]:
        """Both sides of a matching's `[B, left + right, ...]`."""
        return self.layout.sets(nodes)

    def value_mask(self, mask: Tensor | None) -> Tensor | None:
        """The real ones among the predicted values, from the problem's mask."""
        if mask is None:
            return None
        parts, items = [], mask.shape[1]
        for name, size in zip(self.predicted, self._sizes(), strict=True):
            size = size or items
            has_items = size % items == 0 and self.problem.parameters[name].per_item
            parts.append(
                mask.repeat(1, size // items) if has_items else mask.new_ones(len(mask), size)
            )
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def item_mask(self, mask: Tensor | None) -> Tensor | None:
        """The real items, from the problem's mask: a node is real if one of its edges is."""
        values = self.value_mask(mask)
        return None if values is None else self.layout.item_mask(values)

    def label_mask(self, mask: Tensor | None) -> Tensor | None:
        """The real labels, from the problem's mask."""
        values = self.value_mask(mask)
        return None if values is None else self.layout.label_mask(values)

    def combine(self, values: Tensor) -> Tensor:
        """The predicted parameters, `[B, n]`, from one value for each label."""
        return self.layout.values(values)
