"""Check the native back end against Gurobi on seeded random models.

    python benchmarks/own_agreement.py 100000 0

Each model is solved for two objectives, so that the second starts warm. A badly scaled model is a
plain one in other units, which the reference gets in its plain form.
"""

import argparse
import collections
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, sparse

import pno_lightning as pno
from pno_lightning.errors import InfeasibleError, UnboundedError
from pno_lightning.oracles.backends import native

KINDS = (
    "plain",
    "degenerate",
    "badly scaled",
    "free",
    "binary",
    "integer",
    "mixed",
    "big M",
    "quadratic",
    "totals",
    "packing",
)


class Given(pno.Problem):
    """A formulation as a problem."""

    def __init__(self, formulation):
        super().__init__(formulation.variables)
        self.given = formulation

    def formulation(self, size, parameters):
        return self.given


@dataclass
class RandomModel:
    kind: str
    gains: np.ndarray
    matrix: np.ndarray
    rhs: np.ndarray
    equal: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    quadratic: np.ndarray | None
    units: tuple  # of the rows, the variables and the objective
    loosening: np.ndarray | float = 1.0  # factors on the matrix that change no decision

    def in_units(self):
        """The gains and the formulation as the back end gets them."""
        row, column, objective = self.units
        formulation = pno.Formulation.from_matrix(
            self.matrix * self.loosening * row[:, None] * column,
            self.rhs * row,
            equal=self.equal,
            lower=self.lower / column,
            upper=self.upper / column,
            integer=self.integer,
        )
        if self.quadratic is not None:
            scaled = self.quadratic * column[:, None] * column * objective
            formulation = formulation.with_arrays(quadratic=sparse.csr_array(scaled))
        return self.gains * column * objective, formulation

    def value(self, gains, x):
        return gains @ x - (0 if self.quadratic is None else x @ self.quadratic @ x / 2)


def random_model(seed, kinds=KINDS):
    rng, kind = np.random.default_rng(seed), kinds[seed % len(kinds)]
    most = 40 if rng.random() < 0.1 else 12
    rows, size = rng.integers(1, most * 3 // 4), rng.integers(1, most)
    small = kind == "degenerate" or rng.random() < 0.4

    def numbers(*shape):
        return rng.integers(-2, 4, shape) * 1.0 if small else rng.normal(0.3, 1, shape).round(3)

    matrix = numbers(rows, size) * (rng.random((rows, size)) < rng.uniform(0.2, 1))
    if kind == "degenerate":
        matrix[rng.integers(rows)] = matrix[0] + matrix[-1]
    share = {"binary": 1, "integer": 1, "mixed": 0.5, "badly scaled": 0.4 * rng.integers(2)}
    integer = rng.random(size) < share.get(kind, 0)
    lower = np.where(rng.random(size) < 0.2, -rng.integers(1, 5, size), 0.0)
    upper = lower + rng.integers(0, 8, size)
    upper[rng.random(size) < rng.choice([0, 0.3, 1]) * np.where(integer, 0.2, 1)] = np.inf
    if kind == "binary":
        lower, upper = np.zeros(size), np.ones(size)
    point = np.clip(rng.integers(-2, 4, size), lower, upper)
    if kind in ("free", "quadratic", "mixed"):
        lower[rng.random(size) < np.where(integer, 0.05, 0.3)] = -np.inf
    equal = rng.random(rows) < rng.choice([0, 0.3])
    slack = np.abs(numbers(rows)) * (rng.random(rows) < (0.3 if kind == "degenerate" else 0.9))
    rhs = (matrix @ point + slack * ~equal).round(3)
    if rng.random() < 0.15:  # often infeasible
        rhs -= np.abs(numbers(rows))
    quadratic = None
    if kind == "quadratic":
        root = numbers(rng.integers(1, size + 3), size)
        quadratic = root.T @ root
    units = np.ones(rows), np.ones(size), 1.0
    if kind == "badly scaled" or (kind == "quadratic" and rng.random() < 0.3):
        column = np.where(integer, 1, 10 ** rng.uniform(-5, 5, size))
        units = 10 ** rng.uniform(-6, 6, rows), column, 10 ** rng.uniform(-9, 9)
    fields = matrix, rhs, equal, lower, upper, integer, quadratic, units
    model = RandomModel(kind, numbers(2, size), *fields)
    changes = {"big M": with_switches, "totals": with_totals, "packing": as_packing}
    return changes[kind](model, rng) if kind in changes else model


def with_totals(model, rng):
    """Further variables that each name a sum. Their bounds may follow from its terms', or bind."""
    (rows, size), count = model.matrix.shape, rng.integers(1, 6)
    terms = rng.choice([0, 0, 1, 1, 2.5, -1], (count, size))
    return replace(
        model,
        gains=np.hstack([model.gains * rng.integers(2), rng.normal(size=(2, count))]),
        matrix=np.block([[model.matrix, np.zeros((rows, count))], [terms, -np.eye(count)]]),
        rhs=np.append(model.rhs, np.zeros(count)),
        equal=np.append(model.equal, np.ones(count, bool)),
        lower=np.append(model.lower, rng.choice([0, 0, -5, -50, -np.inf], count)),
        upper=np.append(model.upper, rng.choice([8, 30, 200, np.inf], count)),
        integer=np.append(rng.random(size) < rng.choice([0, 0.5]), np.zeros(count, bool)),
        units=(np.ones(rows + count), np.ones(size + count), 1.0),
    )


def as_packing(model, rng):
    """Tasks for machines with little room, which takes a search of some depth."""
    machines, tasks = rng.integers(2, 5), rng.integers(4, 11)
    hours = rng.integers(2, 15, (machines, tasks)) * rng.choice([1, 0.1])
    room = (hours.sum(axis=1) / machines * rng.uniform(0.7, 1.2)).round(1)
    each_once, size = np.tile(np.eye(tasks), machines), machines * tasks
    copies, exactly = rng.integers(1, 3), rng.random() < 0.6
    return replace(
        model,
        gains=(hours.ravel() + rng.uniform(-3, 3, (2, size))).round(rng.choice([0, 3])),
        matrix=np.vstack([each_once, linalg.block_diag(*hours)]),
        rhs=np.append(np.ones(tasks), room) * copies,
        equal=np.arange(tasks + machines) < tasks * exactly,
        lower=np.zeros(size),
        upper=np.full(size, copies * 1.0),
        integer=rng.random(size) < rng.choice([0.9, 1]),
        units=(np.ones(tasks + machines), np.ones(size), 1.0),
    )


def with_switches(model, rng):
    """Each variable needs a binary to be on, by a row whose M is far above the bound it has."""
    rows, size = model.matrix.shape
    upper, eye = np.clip(model.upper, 1, 9), np.eye(size)
    loosening = np.ones((rows + size, 2 * size))
    loosening[rows:, size:] = 10 ** rng.uniform(0, rng.integers(1, 11), size)
    return replace(
        model,
        gains=np.hstack([model.gains, -rng.uniform(0, 3, (2, size))]),
        matrix=np.block([[model.matrix, 0 * model.matrix], [eye, -eye * upper]]),
        rhs=np.append(model.rhs, np.zeros(size)),
        equal=np.append(model.equal, np.zeros(size, bool)),
        lower=np.append(model.lower, np.zeros(size)),
        upper=np.append(upper, np.ones(size)),
        integer=np.arange(2 * size) >= size,
        units=(np.ones(rows + size), np.ones(2 * size), 1.0),
        loosening=loosening,
    )


class Gurobi:
    """The optimum, or `infeasible`, `unbounded` or None where it can't tell."""

    def __init__(self):
        import gurobipy

        self.gp = gurobipy
        exact = {"MIPGap": 0, "MIPGapAbs": 0, "IntFeasTol": 1e-9, "FeasibilityTol": 1e-9}
        quick = {"OutputFlag": 0, "Threads": 1, "Heuristics": 0, "NodeLimit": 20_000, "Method": 0}
        self.environment = gurobipy.Env(params=quick | exact | {"OptimalityTol": 1e-9})

    def __call__(self, model, gains):
        with self.gp.Model(env=self.environment) as solver:
            types = np.where(model.integer, "I", "C")
            x = solver.addMVar(len(gains), lb=model.lower, ub=model.upper, vtype=types)
            solver.addMConstr(model.matrix, x, np.where(model.equal, "=", "<"), model.rhs)
            half = None if model.quadratic is None else model.quadratic / 2
            solver.setMObjective(half, -gains, 0.0)
            solver.optimize()
            if solver.Status in (4, 5):  # either may still be infeasible
                solver.setMObjective(None, 0 * gains, 0.0)
                solver.optimize()
                return {2: "unbounded", 3: "infeasible"}.get(solver.Status)
            return -solver.ObjVal if solver.Status == 2 else {3: "infeasible"}.get(solver.Status)


def highs(model, gains):
    """Likewise, for linear objectives."""
    floors = np.where(model.equal, model.rhs, -np.inf)
    given = {
        "constraints": optimize.LinearConstraint(model.matrix, floors, model.rhs),
        "bounds": optimize.Bounds(model.lower, model.upper),
        "options": {"mip_rel_gap": 0, "node_limit": 5000, "presolve": False},
    }
    feasible = optimize.milp(0 * gains, integrality=model.integer, **given).status
    if feasible != 0:
        return "infeasible" if feasible == 2 else None
    # Solvers now and then give an unbounded MIP an optimum, so its relaxation is asked.
    if optimize.milp(-gains, **given).status == 3:
        return "unbounded"
    found = optimize.milp(-gains, integrality=model.integer, **given)
    return -found.fun if found.status == 0 else None


def verdicts(model, reference):
    """For each objective: the outcome if both agree, or why not. HiGHS settles a dispute."""
    all_gains, formulation = model.in_units()
    for gains, scaled in zip(model.gains, all_gains, strict=True):
        try:
            x = native.maximize(scaled[None], formulation, native.BESIDE_A_SOLVER)[0]
        except (InfeasibleError, UnboundedError) as error:
            ours = "infeasible" if isinstance(error, InfeasibleError) else "unbounded"
        else:
            if np.isnan(x).any():
                yield "handed over"
                continue
            x = x * model.units[1]
            ours = model.value(gains, x) if _fits(model, x) else "broken"
        theirs = reference(model, gains)
        if theirs is None:
            yield "unchecked"
        elif _agree(ours, theirs):
            yield ours if isinstance(ours, str) else "optimal"
        elif (
            reference is not highs and model.quadratic is None and _agree(ours, highs(model, gains))
        ):
            yield "Gurobi errs"
        else:
            yield f"wrong: {ours} for {theirs}"


def _agree(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return abs(ours - theirs) <= 1e-6 * (1 + abs(theirs))
    return ours == theirs


def _fits(model, x):
    excess, slack = model.matrix @ x - model.rhs, 1e-9 * (1 + np.abs(x).max())
    rows = (np.where(model.equal, np.abs(excess), excess) <= slack).all()
    bounds = (model.lower - slack <= x).all() and (x <= model.upper + slack).all()
    return rows and bounds and (x == np.rint(x))[model.integer].all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    options = parser.parse_args()
    reference, counts = Gurobi(), collections.defaultdict(collections.Counter)
    for seed in range(options.first_seed, options.first_seed + options.count):
        model = random_model(seed)
        for verdict in verdicts(model, reference):
            if verdict.startswith("wrong"):
                print(f"Seed {seed} ({model.kind}) is {verdict}", flush=True)
            for kind in (model.kind, "all"):
                counts[kind][verdict.partition(":")[0]] += 1
    columns = (
        "optimal",
        "infeasible",
        "unbounded",
        "unchecked",
        "handed over",
        "Gurobi errs",
        "wrong",
    )
    print("| Solves | " + " | ".join(columns) + " |\n" + "| --- " * (len(columns) + 1) + "|")
    for kind in (*KINDS, "all"):
        print(f"| {kind} | " + " | ".join(f"{counts[kind][c]:,}" for c in columns) + " |")
    print(f"\nHanded over: {counts['all']['handed over'] / counts['all'].total():.2%}")
    sys.exit(bool(counts["all"]["wrong"]))


if __name__ == "__main__":
    main()
