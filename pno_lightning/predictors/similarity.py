"""Predicting links between documents from the words that they share."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pno_lightning.errors import InputError
from pno_lightning.predictors.mlp import MLP
from pno_lightning.predictors.task import Task

SCALE = 10.0  # brings cosine similarities to the range of logits
PRIOR_CARRY, PRIOR_LINKS = 0.15, 15.0  # what is assumed of a word that few links have


class WordSimilarity(MLP):
    """The TF-IDF cosine similarity of an edge's two nodes, plus a learned correction.

    The correction starts at zero. It sees the similarity under several weightings of the words,
    and how the edge compares with its rivals, but no single word: there is little to overfit.

    Args:
        hidden: The width of each of the correction's hidden layers.
        dropout: The share of hidden units dropped in training.

    Example:
        >>> import pno_lightning as pno
        >>> method = pno.QPTL(predictor=WordSimilarity(hidden=[64]))
    """

    itemwise = False
    frequency: Tensor

    def __init__(self, hidden: Sequence[int] = (32, 32), dropout: float = 0.0) -> None:
        super().__init__(hidden, dropout)

    def build(self, task: Task, outputs: int) -> None:
        on_edges = task.layout.items_a_label == 2
        if not on_edges or len(task.feature_shape) != 1 or task.scaling != "none":
            raise InputError(
                "WordSimilarity needs a matching whose edges are predicted from their nodes' "
                "unscaled word counts, such as CoraMatching."
            )
        self.register_buffer("frequency", torch.ones(task.feature_shape))
        self.carry = WordCarry(task.feature_shape[0])
        probe = self._edge_features(torch.ones(1, 2, *task.feature_shape), torch.ones(1, 2))
        self.layers = self.dense_layers([probe.shape[-1], *self.hidden, outputs], pair=False)
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def fit_statistics(self, features: Tensor) -> None:
        self.frequency.copy_((1 + (features > 0).sum(dim=0)) / (1 + len(features)))

    def start_training(self, pool: Tensor, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        links = []
        for items, labels in samples:
            left, right = self.task.sides(items)
            sample, i, j = (labels > 0).view(len(items), left.shape[1], -1).nonzero().T
            links.append(torch.stack([left[sample, i], right[sample, j]], dim=1))
        pairs = torch.cat(links).sort(dim=1).values.unique(dim=0)
        self.carry.count((pool[pairs] > 0).to(self.frequency.device))

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        real = torch.ones_like(features[..., 0]) if mask is None else mask.to(features.dtype)
        edges = self._edge_features((features > 0) * real[..., None], real)
        outputs = self.layers(edges)
        # The last output is the logit of a link, under any head.
        return outputs + functional.pad(edges[..., :1], (outputs.shape[-1] - 1, 0))

    def _edge_features(self, words: Tensor, real: Tensor) -> Tensor:
        """`[B, edges, features]`, the TF-IDF similarity first."""
        rarity, carry = -self.frequency.log(), self.carry(words, self.frequency)[:, None]
        # A graph's papers share a topic, so a word that is common among them says little.
        local = (1 + words.sum(dim=1, keepdim=True)) / (1 + real.sum(dim=1)[:, None, None])
        # The log odds of a link that a word gives when both ends have it, or only one does.
        shared, unshared = (1 - carry + carry / local).log(), (1 - carry).log()
        weightings = rarity, -local.log(), (carry * rarity).sqrt(), shared
        units = torch.stack([functional.normalize(words * w, dim=2) for w in weightings], dim=1)
        left, right = (side.transpose(1, 2) for side in self.task.sides(units.transpose(1, 2)))
        across = SCALE * left @ right.mT
        left_words, right_words = self.task.sides(words)
        left_alone, right_alone = self.task.sides((words * unshared).sum(dim=2))
        odds = [(left_words * weights) @ right_words.mT for weights in (shared, unshared)]
        mismatch = left_alone[:, :, None] + right_alone[:, None] - 2 * odds[1]
        left_real, right_real = self.task.sides(real)
        maps = [
            across,
            torch.stack([odds[0] / 2, mismatch / 4 + 1.5], dim=1),
            _context(across, left, left_words, left_real, right_real),
            _context(across.mT, right, right_words, right_real, left_real).mT,
        ]
        return torch.cat(maps, dim=1).flatten(2).mT


def _context(
    across: Tensor, units: Tensor, words: Tensor, real: Tensor, far_real: Tensor
) -> Tensor:
    """What the nodes of one side add to their edges, `[B, features, near, far]`."""
    others = real[:, None, None] * (1 - torch.eye(real.shape[1]).to(real))
    within = SCALE * units @ units.mT * others
    peers = (2 * within + (others - 1) * 1e4).softmax(dim=3)
    columns = [
        across.amax(dim=3, keepdim=True),
        across.sum(dim=3, keepdim=True) / far_real.sum(dim=1).clamp(min=1)[:, None, None, None],
        within.amax(dim=3, keepdim=True),
        words.sum(dim=2)[:, None, :, None].log1p() - 3,
        peers @ across,  # how like the far end this node's nearest peers are
    ]
    return torch.cat([column.expand(-1, -1, -1, across.shape[3]) for column in columns], dim=1)


class WordCarry(nn.Module):
    """For each word, how often beyond chance it carries over a training link to the other end.

    In training, a graph gets the figure without its own papers' links, as an unseen graph would.
    """

    totals: Tensor  # [2, words]: link ends with the word, and those whose other end has it too
    salt: Tensor

    def __init__(self, words: int) -> None:
        super().__init__()
        self.register_buffer("totals", torch.zeros(2, words))
        salt = torch.randint(2**40, [words], generator=torch.Generator().manual_seed(0))
        self.register_buffer("salt", salt, persistent=False)
        self._links: tuple[Tensor, Tensor] | None = None

    def count(self, ends: Tensor) -> None:
        """Learn from the words of each link's two ends, `[links, 2, words]`."""
        self._links = self._fingerprints(ends), ends
        self.totals.copy_(_tally(ends))

    def forward(self, words: Tensor, frequency: Tensor) -> Tensor:
        totals = self.totals.expand(len(words), -1, -1)
        if self.training and self._links is not None:
            prints, ends = self._links
            own = [torch.isin(prints, graph).any(dim=1) for graph in self._fingerprints(words > 0)]
            totals = totals - torch.stack([_tally(ends[links]) for links in own])
        held, carried = totals.unbind(dim=1)
        excess = carried - held * frequency + PRIOR_CARRY * PRIOR_LINKS
        return (excess / (held * (1 - frequency) + PRIOR_LINKS)).clamp(0.02, 0.9)

    def _fingerprints(self, words: Tensor) -> Tensor:
        return (words * self.salt).sum(dim=-1)


def _tally(ends: Tensor) -> Tensor:
    first, second = ends.float().unbind(dim=1)
    return torch.stack([(first + second).sum(dim=0), 2 * (first * second).sum(dim=0)])
