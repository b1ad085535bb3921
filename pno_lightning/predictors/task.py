"""What is to be predicted, from what, for which problem."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_choice
from pno_lightning.problems import BipartiteMatching, Problem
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
            edge is predicted from both of its nodes. With `shared`, for any problem of fixed size,
            a sample has one item, from whose features all its values are predicted.
        scaling: Standardise `each` feature alone, all `together` (as for pixels), or `none`.
        predicts: The parameter to predict; by default the problem's first. Of several, each
            has its own items, in this order.
    """

    problem: Problem
    feature_shape: list[int]
    classes: list[float] | None = None
    pairing: Pairing = "none"
    scaling: Scaling = "each"
    predicts: str | list[str] | None = None

    def __post_init__(self) -> None:
        require_choice("pairing", self.pairing, get_args(Pairing))
        require_choice("scaling", self.scaling, get_args(Scaling))
        if self.pairing == "shared" and (not self.problem.size or len(self.predicted) > 1):
            raise InputError("pairing 'shared' needs one parameter of a problem with a fixed size.")
        if self.on_nodes and not isinstance(self.problem, BipartiteMatching):
            raise InputError(f"pairing {self.pairing!r} needs a BipartiteMatching problem.")
        if self.classes is not None and list(self.classes) != sorted(set(self.classes)):
            raise InputError(f"classes must be distinct and ascending, not {self.classes}.")
        self.feature_shape = list(self.feature_shape)
        for name in self.predicted:
            require_choice(
                "parameter", name, [self.problem.objective, *self.problem.parameter_names]
            )

    @property
    def predicted(self) -> list[str]:
        names = self.predicts or self.problem.primary or self.problem.objective
        return [names] if isinstance(names, str) else list(names)

    @property
    def predicts_constraint(self) -> bool:
        return self.predicted != [self.problem.objective]

    @property
    def parts(self) -> dict[str, slice]:
        """Each predicted parameter's place among a sample's labels."""
        if len(names := self.predicted) == 1:
            return {names[0]: slice(None)}
        widths = [self.problem.width(name) for name in names]
        if None in widths:
            raise InputError(f"to predict {' and '.join(names)} together, give the problem a size.")
        ends = list(accumulate(filter(None, widths), initial=0))
        return dict(zip(names, map(slice, ends, ends[1:]), strict=True))

    def named(self, values: Any) -> dict[str, Any]:
        """`[B, n]` predicted or true values as the oracle's keywords."""
        return {name: values[:, part] for name, part in self.parts.items()}

    def sides(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Both sides of `[B, left + right, ...]`, or of lone edges `[B, 2, ...]`."""
        assert isinstance(self.problem, BipartiteMatching)
        left = 1 if nodes.shape[1] == 2 else self.problem.left
        return nodes[:, :left], nodes[:, left:]

    @property
    def on_nodes(self) -> bool:
        return self.pairing in ("product", "concatenate")

    def item_mask(self, mask: Tensor | None) -> Tensor | None:
        """The real items, from the real variables: a node is real if one of its edges is."""
        if mask is None or self.pairing == "shared":
            return None
        if not self.on_nodes:
            return self.label_mask(mask)
        assert isinstance(self.problem, BipartiteMatching)
        edges = mask.unflatten(1, (self.problem.left, self.problem.right))
        return torch.cat([edges.any(dim=2), edges.any(dim=1)], dim=1)

    def label_mask(self, mask: Tensor | None) -> Tensor | None:
        if mask is not None and len(self.predicted) > 1:
            return mask.repeat(1, len(self.predicted))
        return self.item_mask(mask) if self.pairing == "product" else mask

    def combine(self, values: Tensor) -> Tensor:
        """The problem's parameter, `[B, n]`, from one value for each label."""
        return edge_products(*self.sides(values)) if self.pairing == "product" else values


def edge_products(left: Tensor, right: Tensor) -> Tensor:
    return (left[:, :, None] * right[:, None, :]).flatten(1)
