"""The plan that is best over many scenarios, by the L-shaped method of Van Slyke and Wets.

The worth of the recourse is concave in the plan, so each plan that is tried gives a tangent that
bounds it from above. A small master program proposes the best plan under the tangents so far, until
that bound meets the best plan found. Only the second stages grow with the scenarios, and they are
solved apart, so the cost is about linear in them. Blocks of recourse that don't affect each other
get tangents of their own, which takes far fewer rounds.
"""

import math
from dataclasses import replace

import numpy as np

from pno_lightning.errors import InfeasibleError, UnboundedError, renumbering
from pno_lightning.evaluation.outcomes import true_constraints
from pno_lightning.evaluation.repairs import ROUNDING, with_recourse
from pno_lightning.evaluation.stages import Split, Stages
from pno_lightning.evaluation.trials import Trials
from pno_lightning.oracles.sensitivity import Slopes, sum_by
from pno_lightning.problems import Formulation
from pno_lightning.problems.formulation import take

GAP = 1e-6  # between the bound and the best plan, beside the objective's terms
ROUGH_GAP = 1e-2
AT_ONCE = 2**21  # entries of the scenarios' models that are held in memory together
ROUNDS = 150  # after these, the best plan so far stands
REACH = 8  # times the size of a typical plan; it grows wherever a plan comes near
NEIGHBOURS = 8  # tried in a round of the search among whole plans
CLIMBS = 25  # that search's rounds at most, since a plan takes an integer program a scenario
MAX_SWAPPED = 64  # whole variables, beyond which that search moves only one at a time


class Master:
    """The plan's own constraints, and the tangents so far. All samples share their pattern."""

    def __init__(self, stages: Stages, typical: np.ndarray) -> None:
        self.stages, self.planned = stages, stages.split.planned
        self.own, self.blocks = stages.plan_model(), stages.split.blocks
        self.gains = stages.own_gains[:, self.planned]
        self.linked = (self.planned.cumsum() - 1)[stages.columns]
        size = np.abs(typical).max(axis=1)
        self.reach = REACH * np.where(size > 0, size, 1)
        self.farthest = 1e9 * self.reach
        # A block is worth at most `level + slope · plan`. Both lists have one array a round.
        self.levels: list[np.ndarray] = []
        self.slopes: list[np.ndarray] = []

    def whole_width(self, plans: np.ndarray) -> np.ndarray:
        points = np.zeros((len(plans), len(self.planned)))
        points[:, self.planned] = plans
        return points

    def try_plans(self, samples: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Their worth under relaxed recourse. Their tangents are kept."""
        with renumbering(samples.repeat(self.stages.scenarios)):
            worth, along = self.stages.tangents(samples, self.whole_width(plans))
        terms = along * plans[:, self.linked]
        level = worth - sum_by(self.stages.blocks, terms, self.blocks)
        # What rounding leaves of a level of 0 would put the master's rows out of all scale.
        size = sum_by(self.stages.blocks, np.abs(terms), self.blocks)
        level[np.abs(level) <= ROUNDING * size] = 0
        self.levels.append(np.full((len(self.gains), self.blocks), np.inf))
        self.slopes.append(np.zeros((len(self.gains), len(self.linked))))
        self.levels[-1][samples], self.slopes[-1][samples] = level, along
        return worth.sum(axis=1) + (self.gains[samples] * plans).sum(axis=1)

    def bound(self, samples: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """The most that those plans can be worth."""
        least = np.full((len(samples), self.blocks), np.inf)
        for level, slope in zip(self.levels, self.slopes, strict=True):
            rise = sum_by(self.stages.blocks, slope[samples] * plans[:, self.linked], self.blocks)
            least = np.minimum(least, level[samples] + rise)
        return least.sum(axis=1) + (self.gains[samples] * plans).sum(axis=1)

    def propose(self, samples: np.ndarray, whole: bool) -> np.ndarray:
        """The plans of greatest bound. Samples that had tangents in the same rounds go together."""
        plans = np.empty((len(samples), self.own.variables))
        had = np.isfinite([level[samples, 0] for level in self.levels]).T
        histories, kinds = np.unique(had, axis=0, return_inverse=True)
        for kind, history in enumerate(histories):
            some = samples[kinds.ravel() == kind]
            model = self._model(some, np.flatnonzero(history))
            gains = np.hstack([self.gains[some], np.ones((len(some), self.blocks))])
            with renumbering(some):
                found = self.stages.oracle.solve_formulation(
                    gains, model if whole else model.relaxed
                )
            plans[kinds.ravel() == kind] = found[:, : self.own.variables]
        return plans

    def _model(self, samples: np.ndarray, rounds: np.ndarray) -> Formulation:
        own, blocks, count = self.own.select(samples), self.blocks, len(samples)
        rows = np.r_[self.stages.blocks, np.arange(blocks)]
        order, sizes = rows.argsort(kind="stable"), np.bincount(rows, minlength=blocks)
        columns = np.r_[self.linked, own.variables + np.arange(blocks)][order]
        ones, reach = np.ones((count, blocks)), self.reach[samples, None]
        entries = [np.hstack([-self.slopes[r][samples], ones])[:, order] for r in rounds]
        # Without the box, the first tangents would leave most plans unbounded.
        lower = np.where(np.isinf(own.lower), np.minimum(own.upper, 0) - reach, own.lower)
        upper = np.where(np.isinf(own.upper), np.maximum(own.lower, 0) + reach, own.upper)
        return Formulation(
            row_start=np.r_[own.row_start, len(own.columns) + np.tile(sizes, len(rounds)).cumsum()],
            columns=np.r_[own.columns, np.tile(columns, len(rounds))],
            coefficients=np.hstack([own.coefficients + np.zeros((count, 1)), *entries]),
            rhs=np.hstack(
                [own.rhs + np.zeros((count, 1)), *(self.levels[r][samples] for r in rounds)]
            ),
            equal=np.r_[own.equal, np.zeros(blocks * len(rounds), bool)],
            lower=np.hstack([lower, -np.inf * ones]),
            upper=np.hstack([upper, np.inf * ones]),
            integer=np.r_[own.integer, np.zeros(blocks, bool)],
            integer_vertices=np.array([not own.integer.any()]),
        )


def hedged_decisions(
    trials: Trials,
    slopes: Slopes,
    scenarios: dict[str, np.ndarray],
    tail: float,
    counted: bool = False,
) -> np.ndarray:
    """Each sample's best plan, with the recourse that the scenarios' mean would need.

    Args:
        trials: The samples, with that mean as their truth.
        scenarios: `[B, scenarios, n]` for each predicted parameter, within its range.
        tail: The share of the scenarios, the worst, whose mean is optimised.
        counted: Whether the true values are always whole numbers.
    """
    count, each = next(iter(scenarios.values())).shape[:2]
    mean = trials.plan(np.arange(count), {name: trials.true[name] for name in scenarios})
    expected = true_constraints(mean, trials.mask)
    f, recourse = expected.formulation, trials.problem.recourse
    split = Split.of(f, np.zeros(f.variables, bool) if recourse is None else recourse, slopes, tail)
    if counted and f.integer[~split.planned].any():  # or else a need of 7.1 would take 8 units
        scenarios = trials.oracle.clipped({name: np.rint(v) for name, v in scenarios.items()})

    def solved(samples: np.ndarray) -> np.ndarray:
        plan = mean.select(samples.repeat(each))
        drawn = {name: v[samples].reshape(len(samples) * each, -1) for name, v in scenarios.items()}
        plan = replace(plan, true=plan.true | drawn)
        model = true_constraints(plan, take(trials.mask, samples.repeat(each))).formulation
        try:
            with renumbering(samples):
                stages = Stages(trials.oracle, split, model, plan, each, tail)
                return _best_plans(stages, mean.decisions[samples])
        except (InfeasibleError, UnboundedError):  # a scenario is no reason to stop
            if len(samples) == 1:
                return mean.decisions[samples]
        return np.concatenate([solved(half) for half in np.array_split(samples, 2)])

    parts = math.ceil(count * each * (len(f.columns) + f.variables) / AT_ONCE)
    plans = np.concatenate([solved(p) for p in np.array_split(np.arange(count), min(parts, count))])
    decisions = with_recourse(trials.oracle, mean, plans, expected)
    return np.where(expected.admit(decisions)[:, None], decisions, mean.decisions)


def _best_plans(stages: Stages, typical: np.ndarray) -> np.ndarray:
    """From the `typical` decisions, which are those for the scenarios' mean."""
    if not stages.split.planned.any() or not stages.split.blocks:  # only the mean matters
        return typical
    stages.price_breaches(typical)
    master = Master(stages, typical)
    start, gains = typical[:, master.planned], stages.gains.mean(axis=1)
    worth = master.try_plans(np.arange(stages.count), start)
    worth[~master.own.admits(start)] = -np.inf
    scale = np.abs(gains * typical).sum(axis=1)
    best = _close_gap(master, start, worth, scale, whole=False)
    if master.own.integer.any():
        best = _close_gap(master, start, worth, scale, whole=True)
    if stages.f.integer[~master.planned].any():
        best = _climb(master, np.stack([best, start], axis=1))
    is_unbounded = master.reach > master.farthest
    return master.whole_width(np.where(is_unbounded[:, None], start, best))


def _close_gap(
    master: Master, best: np.ndarray, worth: np.ndarray, scale: np.ndarray, whole: bool
) -> np.ndarray:
    """The best plans, starting from those in `best`."""
    samples, best, worth = np.arange(len(best)), best.copy(), worth.copy()
    # A relaxation only gathers tangents for the whole plans, so it may stop early.
    gap = GAP if whole or not master.own.integer.any() else ROUGH_GAP
    for turn in range(ROUNDS):
        plans, known = master.propose(samples, whole), np.isfinite(worth[samples])
        allowed = gap * (scale[samples] + np.abs(np.where(known, worth[samples], 0)))
        is_open = master.bound(samples, plans) - worth[samples] > allowed
        reach = master.reach[samples]
        is_cramped = np.abs(best[samples]).max(axis=1) > reach / 2
        master.reach[samples[is_cramped]] *= REACH
        going = (is_open | is_cramped) & (reach <= master.farthest[samples])
        samples, plans, known = samples[going], plans[going], known[going]
        if not len(samples):
            break
        if not whole and turn % 4 != 3:  # a step half of the way keeps the plans from swinging
            plans = np.where(known[:, None], (plans + best[samples]) / 2, plans)
        found = master.try_plans(samples, plans)
        better = found > worth[samples]
        best[samples[better]], worth[samples[better]] = plans[better], found[better]
    return best


def _climb(master: Master, starts: np.ndarray) -> np.ndarray:
    """Whole recourse is worth less than its tangents say, so search on by its exact worth.

    `starts` is `[samples, plans, n]`. Each sample searches alone, but all are solved together.
    """
    stages, steps = master.stages, _steps(master.own.integer)
    best, worth = starts[:, 0].copy(), np.full(len(starts), -np.inf)
    tried: list[set[bytes]] = [set() for _ in starts]

    def promising(sample: int, plans: np.ndarray) -> np.ndarray:
        plans = plans[master.own.select(slice(sample, sample + 1)).admits(plans)]
        plans = plans[[plan.tobytes() not in tried[sample] for plan in plans]]
        bounds = master.bound(np.full(len(plans), sample), plans) if len(plans) else np.zeros(0)
        order = (-bounds).argsort(kind="stable")[:NEIGHBOURS]
        plans = plans[order[bounds[order] > worth[sample]]]
        tried[sample] |= {plan.tobytes() for plan in plans}
        return plans

    proposed = {sample: promising(sample, plans) for sample, plans in enumerate(starts)}
    for _ in range(CLIMBS):
        if not (proposed := {sample: own for sample, own in proposed.items() if len(own)}):
            break
        owner = np.repeat(list(proposed), list(map(len, proposed.values())))
        plans, found = np.concatenate(list(proposed.values())), np.empty(len(owner))
        for some in np.array_split(np.arange(len(owner)), math.ceil(len(owner) / len(starts))):
            with renumbering(owner[some].repeat(stages.scenarios)):
                found[some] = stages.worth(owner[some], master.whole_width(plans[some]))
        for sample in list(proposed):
            own = found[owner == sample]
            if own.max() <= worth[sample]:
                del proposed[sample]
                continue
            best[sample], worth[sample] = proposed[sample][own.argmax()], own.max()
            proposed[sample] = promising(sample, best[sample] + steps)
    return best


def _steps(integer: np.ndarray) -> np.ndarray:
    """No move, one more or fewer of a whole variable, and one moved from one to another."""
    units = np.eye(len(integer))[integer]
    steps = [np.zeros(len(integer)), units, -units]
    if len(units) <= MAX_SWAPPED:
        steps.append((units[:, None] - units)[~np.eye(len(units), dtype=bool)])
    return np.vstack(steps)
