"""How an optimum moves with its model's numbers, and how those move with the parameters.

Near an optimum the same rows and bounds stay tight, so the optimum follows from one linear system:
the basis of a linear program, or with a quadratic term the KKT matrix. One solve with that system
carries a gradient in the optimum back to every number of the model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pno_lightning.oracles.oracle import Oracle
from pno_lightning.problems import Formulation
from pno_lightning.problems.formulation import PER_SAMPLE
from pno_lightning.problems.parameters import Parameters

TIGHT = 1e-8  # a slack beside its row's terms, below which the row binds
DUST = 1e-11  # what a solver may leave in a variable, beside the largest
DAMPING = 1e-7  # makes a degenerate system solvable, where its entries are about 1
PROBE = 2.0**20  # a parameter's trial value, large so that the model's own numbers don't drown it
PROBES_AT_ONCE = 64


class Gradients(NamedTuple):
    """A gradient in each array of a formulation, and in the gains. Each is batch first."""

    coefficients: np.ndarray
    rhs: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    gains: np.ndarray


class Slopes:
    """How some parameters fill a model that is affine in them.

    Args:
        names: Those parameters, whose numbers are counted side by side.
        example: Every parameter of the problem, arranged. Only the shapes matter.
    """

    def __init__(self, oracle: Oracle, names: list[str], example: Parameters) -> None:
        problem, zeros = oracle.problem, {k: np.zeros_like(v[:1]) for k, v in example.items()}
        origin = problem.formulation(oracle.variables or 0, zeros)
        self.has_integers = bool(origin.integer.any())
        found: dict[str, list[sparse.csr_array]] = {part: [] for part in PER_SAMPLE}
        for name in names:
            size = zeros[name].shape[1]
            for first in range(0, size, PROBES_AT_ONCE):
                probes = PROBE * np.eye(min(PROBES_AT_ONCE, size - first), size, first)
                moved = problem.formulation(origin.variables, zeros | {name: probes})
                for part, rows in found.items():
                    before, after = getattr(origin, part), getattr(moved, part)
                    change = np.zeros((len(probes), before.shape[1]))
                    np.subtract(after, before, out=change, where=np.isfinite(before))
                    rows.append(sparse.csr_array(change / PROBE))
        # Each is [the parameters' numbers, the array's entries].
        self.parts = {part: sparse.vstack(rows, "csr") for part, rows in found.items()}
        self.parts["gains"] = oracle.reader.slopes(tuple(names))[1]

    def moves(self, part: str) -> np.ndarray:
        """Which entries of that array the parameters set."""
        return abs(self.parts[part]).sum(axis=0) > 0

    def pull_back(self, gradients: Gradients) -> np.ndarray:
        """The gradient in the parameters, `[B, n]`."""
        pulled = [self.parts[part] @ own.T for part, own in gradients._asdict().items()]
        return np.sum(pulled, axis=0).T


@dataclass
class Face:
    """The rows and bounds that are tight at a batch of points, as a linear system."""

    rows: np.ndarray  # [entries]
    columns: np.ndarray  # [entries]
    coefficients: np.ndarray  # [B, entries]
    tight: np.ndarray  # [B, rows]
    at_lower: np.ndarray  # [B, variables]
    at_upper: np.ndarray
    free: np.ndarray  # [B, variables]: those that follow when the model changes
    quadratic: sparse.csr_array | None

    @classmethod
    def at(cls, f: Formulation, points: np.ndarray) -> "Face":
        """Whole variables are held where they are. A row that is broken doesn't count."""
        coefficients = np.broadcast_to(f.coefficients, (len(points), len(f.columns)))
        dust = DUST * np.abs(points).max(axis=1, keepdims=True)
        room = TIGHT * np.abs(points) + dust
        slack = f.rhs - sum_by(f.rows, coefficients * points[:, f.columns], len(f.equal))
        allowed = sum_by(f.rows, np.abs(coefficients) * room[:, f.columns], len(f.equal))
        at_lower, at_upper = (np.abs(points - bound) <= room for bound in (f.lower, f.upper))
        free, tight = ~(at_lower | at_upper | f.integer), np.abs(slack) <= allowed
        columns = f.columns.astype(np.int64)
        return cls(f.rows, columns, coefficients, tight, at_lower, at_upper, free, f.quadratic)

    def solve(self, upstream: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shortest u and w with `Qu + Aᵀw = upstream` and `Au = 0`, on the face.

        `upstream` is `[..., B, variables]`. All samples' systems are factored as one.
        """
        used = self.tight[:, self.rows] & self.free[:, self.columns] & (self.coefficients != 0)
        binding = sum_by(self.rows, used, self.tight.shape[1]) > 0
        u, w = np.zeros(upstream.shape), np.zeros((*upstream.shape[:-1], binding.shape[1]))
        if not (count := int(self.free.sum())):
            return u, w
        system, unit, curvature = self._system(used, binding)
        signs = np.where(np.arange(len(unit)) < count, DAMPING, -DAMPING)
        factors = splu(system + sparse.diags_array(signs, format="csc"))
        sides = np.zeros((len(unit), upstream.size // self.free.size))
        sides[:count] = upstream[..., self.free].reshape(-1, count).T
        # The second solve removes what the first put in directions that nothing settles.
        found = (unit[:, None] * factors.solve(system @ factors.solve(unit[:, None] * sides))).T
        found = found.reshape(*upstream.shape[:-2], -1)
        if curvature:
            u[..., self.free] = found[..., :count] / curvature
        w[..., binding] = found[..., count:]
        return u, w

    def _system(
        self, used: np.ndarray, binding: np.ndarray
    ) -> tuple[sparse.csc_array, np.ndarray, float]:
        """The KKT matrix, balanced; its rows' units; and what Q was divided by."""
        variable = self.free.cumsum().reshape(self.free.shape) - 1
        row = variable[-1, -1] + binding.cumsum().reshape(binding.shape)
        size, curvature = int(self.free.sum() + binding.sum()), 0.0
        sample, entry = used.nonzero()
        own, other = row[sample, self.rows[entry]], variable[sample, self.columns[entry]]
        values, unit = self.coefficients[used], np.ones(size)
        unit[row[binding]] = np.bincount(own, values**2, size)[row[binding]] ** -0.5
        parts = [(own, other, values), (other, own, values)]
        if self.quadratic is not None:
            q = self.quadratic.tocoo()
            curvature = float(q.data.max())
            sample, entry = (self.free[:, q.row] & self.free[:, q.col]).nonzero()
            places = variable[sample, q.row[entry]], variable[sample, q.col[entry]]
            parts.append((*places, q.data[entry] / curvature))
        own, other, values = map(np.concatenate, zip(*parts, strict=True))
        for _ in range(4):
            lengths = np.bincount(own, (values * unit[own] * unit[other]) ** 2, size)
            unit /= np.where(lengths > 0, lengths, 1) ** 0.25
        balanced = values * unit[own] * unit[other]
        return sparse.csc_array((balanced, (own, other)), (size, size)), unit, curvature

    def reduced(self, upstream: np.ndarray, u: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The gradient in each variable that is held, with the free ones following it."""
        through_rows = sum_by(self.columns, self.coefficients * w[:, self.rows], u.shape[1])
        return upstream - through_rows - (0 if self.quadratic is None else u @ self.quadratic)


def through_optimum(
    f: Formulation, gains: np.ndarray, points: np.ndarray, upstream: np.ndarray
) -> Gradients:
    """From a gradient in the optimal `points` to one in the numbers of their model."""
    face = Face.at(f, points)
    (u, _), (w, duals) = face.solve(np.stack([upstream, worth_slope(f, gains, points)]))
    held = face.reduced(upstream, u, w)
    # Of two bounds that meet, the one that the objective presses against counts.
    presses_up = face.reduced(worth_slope(f, gains, points), 0 * u, duals) > 0
    at_upper = face.at_upper & (presses_up | ~face.at_lower)
    return Gradients(
        coefficients=-w[:, f.rows] * points[:, f.columns] - duals[:, f.rows] * u[:, f.columns],
        rhs=w,
        lower=held * (face.at_lower & ~at_upper & ~f.integer),
        upper=held * (at_upper & ~f.integer),
        gains=u,
    )


def worth_slope(f: Formulation, gains: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The objective's gradient at the points."""
    return gains - (np.zeros_like(points) if f.quadratic is None else points @ f.quadratic)


def sum_by(groups: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """`[B, count]`, from `[B, entries]` terms that each belong to one of that many groups."""
    places = groups + count * np.arange(len(terms))[:, None]
    totals = np.bincount(places.ravel(), terms.ravel(), count * len(terms))
    return totals.reshape(len(terms), count)
