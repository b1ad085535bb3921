"""How a sample's items, which have features, relate to the values that are predicted."""

from torch import Tensor, broadcast_tensors, cat, stack

from pno_lightning.errors import InputError
from pno_lightning.problems import BipartiteMatching, Problem


class Items:
    """Each item has features of its own, and one label, which is its value."""

    has_items = True  # else a sample has one set of features, for all its labels
    items_a_label = 1  # how many items' features one label is predicted from
    labels_are_values = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def sets(self, items: Tensor) -> tuple[Tensor, ...]:
        """`[B, items, ...]` in the groups within which the order has no meaning."""
        return (items,)

    def item_mask(self, mask: Tensor) -> Tensor | None:
        """The real items, from the real values."""
        return mask

    def label_mask(self, mask: Tensor) -> Tensor | None:
        """The real labels, from the real values."""
        return mask

    def values(self, labels: Tensor) -> Tensor:
        """The predicted parameters, `[B, n]`, from one number for each label."""
        return labels

    def items_of_labels(self, items: Tensor) -> Tensor:
        """From `[B, items]` to the items that each label is predicted from."""
        return items[..., None]


class Shared(Items):
    """A sample has a single item, from whose features all its values are predicted."""

    has_items = False

    def item_mask(self, mask: Tensor) -> None:
        return None


class Nodes(Items):
    """The items are the nodes of a matching, the left ones first, and the values its edges."""

    def __init__(self, problem: Problem) -> None:
        if not isinstance(problem, BipartiteMatching):
            raise InputError("a pairing of nodes into edges needs a BipartiteMatching problem.")
        self.left, self.right = problem.left, problem.right

    def sets(self, items: Tensor) -> tuple[Tensor, ...]:
        left = 1 if items.shape[1] == 2 else self.left  # a lone edge, as rebalancing draws it
        return items[:, :left], items[:, left:]

    def item_mask(self, mask: Tensor) -> Tensor:
        edges = mask.unflatten(1, (self.left, self.right))
        return cat([edges.any(dim=2), edges.any(dim=1)], dim=1)


class Product(Nodes):
    """Each node has a label, and an edge is worth the product of its ends'."""

    labels_are_values = False

    def label_mask(self, mask: Tensor) -> Tensor:
        return self.item_mask(mask)

    def values(self, labels: Tensor) -> Tensor:
        return edge_products(*self.sets(labels))


class Concatenated(Nodes):
    """Each edge has a label, which is predicted from the features of both its ends."""

    items_a_label = 2

    def items_of_labels(self, items: Tensor) -> Tensor:
        left, right = self.sets(items)
        return stack(broadcast_tensors(left[:, :, None], right[:, None]), dim=-1).flatten(1, 2)


PAIRINGS = {"none": Items, "product": Product, "concatenate": Concatenated, "shared": Shared}


def edge_products(left: Tensor, right: Tensor) -> Tensor:
    return (left[:, :, None] * right[:, None, :]).flatten(1)
