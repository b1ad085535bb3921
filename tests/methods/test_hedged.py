"""Hedged's scenario programme, against the same programme written out in full."""

import numpy as np
import pytest
import torch
from scipy.stats import norm

import pno_lightning as pno
from pno_lightning.evaluation.scenario_program import hedged_decisions
from pno_lightning.evaluation.stages import Stages
from pno_lightning.evaluation.trials import Trials
from pno_lightning.oracles.backends.choices import GeneralSolver
from pno_lightning.oracles.sensitivity import Slopes
from pno_lightning.predictors.outcomes import fit_outcomes, like_outcomes

cp = pytest.importorskip("cvxpy")
import recourse_models as models  # noqa: E402


def limited():
    """Only some plans can be repaired in every scenario."""
    make, buy = (cp.Variable(2, name=name, nonneg=True) for name in ("make", "buy"))
    demand = cp.Parameter(2, name="demand")
    cost = cp.sum(2 * make + 3 * buy) + cp.sum_squares(make) / 50
    rows = [make + buy >= demand, cp.sum(buy) <= 2]
    return cp.Problem(cp.Minimize(cost), rows), {"recourse": ["buy"]}


def option():
    """Only a price is unknown, and it is worth keeping room to use it."""
    ahead, spot = (cp.Variable(2, name=name, nonneg=True) for name in ("ahead", "spot"))
    price = cp.Parameter(2, name="price")
    value = 1.0 * cp.sum(ahead) + (price - 9.5) @ spot + cp.sum(price)
    return cp.Problem(cp.Maximize(value), [ahead + spot <= 4]), {"recourse": ["spot"]}


def roster():
    staff, agency = (cp.Variable(3, name=name, integer=True) for name in ("staff", "agency"))
    demand = cp.Parameter(3, name="demand")
    rows = [staff + agency >= demand, agency >= 0, staff >= 0, cp.sum(staff) <= 36]
    return cp.Problem(cp.Minimize(cp.sum(staff + 4 * agency)), rows), {"recourse": ["agency"]}


MODELS = {
    "newsvendor": lambda: models.newsvendor(shelf=33),
    "whole orders": lambda: models.newsvendor(shelf=33, integer=True),
    "production": models.production,
    "blend": models.blend,
    "generation": models.generation,
    "limited": limited,
    "option": option,
    "roster": roster,
}


def decided(problem, scenarios, tail=1.0, backend="auto"):
    """From `[B, scenarios, n]`."""
    task = pno.Task(problem, [1], pairing="shared", predicts=list(problem.parameters))
    oracle = pno.Oracle(problem, backend=backend)
    trials = Trials(oracle, task.named(scenarios.mean(axis=1)), {})
    named = {name: scenarios[..., part] for name, part in task.parts.items()}
    return hedged_decisions(trials, Slopes(oracle, task.predicted, trials.true), named, tail), task


def written_out(make, task, scenarios, tail, plan=None):
    """The least cost by cvxpy, with a copy of the model for each scenario."""
    costs, rows, shared = [], [], dict(plan or {})
    for scenario in scenarios:
        model, settings = make()
        for name, values in task.named(scenario[None]).items():
            model.param_dict[name].value = values.reshape(model.param_dict[name].shape)
        for name, variable in model.var_dict.items():
            if name not in settings.get("recourse", []):
                rows.append(variable == shared.setdefault(name, variable))
        costs.append(model.objective.expr * (1 if task.problem.sense == "min" else -1))
        rows += model.constraints
    level, count = cp.Variable(), tail * len(costs)
    cost = (
        sum(costs) / count if tail == 1 else level + sum(cp.pos(c - level) for c in costs) / count
    )
    whole = cp.Problem(cp.Minimize(cost), rows)
    options = (
        {"solver": "HIGHS", "mip_rel_gap": 0}
        if whole.is_mixed_integer()
        else {"solver": "CLARABEL"}
    )
    return whole.solve(ignore_dpp=True, **options)


@pytest.mark.parametrize("tail", [1.0, 0.3])
@pytest.mark.parametrize("name", MODELS)
def test_its_plan_is_the_optimum_of_the_whole_programme(name, tail):
    problem = models.problem_of(MODELS[name]())
    scenarios = models.drawn(problem, 24).reshape(3, 8, -1)
    decisions, task = decided(problem, scenarios, tail)
    plan = {name: own[1] for name, own in problem.by_name(decisions).items()}
    ours, best = (written_out(MODELS[name], task, scenarios[1], tail, p) for p in (plan, None))
    assert ours == pytest.approx(best, rel=2e-5)
    assert np.array_equal(decided(problem, scenarios[1:2], tail)[0], decisions[1:2])


def test_the_work_grows_about_linearly_with_the_scenarios(monkeypatch):
    problem, tangents, rounds = models.problem_of(models.newsvendor(33)), Stages.tangents, []
    monkeypatch.setattr(Stages, "tangents", lambda *given: rounds.append(1) or tangents(*given))
    decided(problem, models.drawn(problem, 100)[None])
    few = len(rounds)
    decided(problem, models.drawn(problem, 3000)[None])
    assert len(rounds) - few < 2 * few


def test_whole_recourse_needs_no_general_solver_however_many_the_scenarios(monkeypatch):
    """Its costs lie far apart, and a breach's price lies further beyond them."""
    packed, added, removed = (cp.Variable(6, name=name, boolean=True) for name in "par")
    weights, values = cp.Parameter(6, name="weights"), np.array([7.1, 5.6, 4.4, 3.3, 4.9, 8.2])
    rows = [weights @ (packed + added - removed) <= 20, removed <= packed, packed + added <= 1]
    model = cp.Problem(cp.Maximize(values @ (packed + 0.1 * added - 10 * removed)), rows)
    problem = pno.from_cvxpy(model, recourse=["a", "r"])
    monkeypatch.setattr(GeneralSolver, "solve", lambda *_: pytest.fail("left to a general solver"))
    decided(problem, np.random.default_rng(0).integers(1, 9, (1, 500, 6)).astype(float))


def test_a_slight_breach_is_no_cheaper_than_whole_recourse(monkeypatch):
    worth, found = Stages.worth, []
    monkeypatch.setattr(Stages, "worth", lambda *given: found.append(worth(*given)) or found[-1])
    decided(models.problem_of(roster()), np.full((1, 200, 3), 12.001))
    assert np.hstack(found).max() == pytest.approx(-36 - 3 * 4)


def test_the_search_among_whole_plans_ends_though_they_keep_improving(monkeypatch):
    tried = []

    def ever_better(stages, samples, plans):
        tried.append(len(plans))
        return np.full(len(plans), sum(tried) - 1e9)

    monkeypatch.setattr(Stages, "worth", ever_better)
    problem = pno.SyntheticRoster(days=2).problem
    decided(problem, np.full((1, 2, 6), 4.5))
    assert 100 < sum(tried) <= 200


@pytest.mark.parametrize("unit", [1e-5, 1e6])
def test_the_plan_follows_the_unit(unit):
    problem = models.problem_of(models.newsvendor())
    scenarios = models.drawn(problem, 31)[None]
    usual, scaled = (decided(problem, u * scenarios)[0] / u for u in (1, unit))
    np.testing.assert_allclose(scaled, usual, rtol=1e-3)


def test_scenarios_that_no_plan_suits_all_of_stop_nothing():
    make, demand = cp.Variable(name="make"), cp.Parameter(name="demand")
    spare = cp.Variable(name="spare")
    rows = [make + spare == demand, spare >= -1, spare <= 1]
    problem = pno.from_cvxpy(cp.Problem(cp.Minimize(make), rows), recourse=["spare"])
    decisions, _ = decided(problem, np.array([[[5.0], [9], [10], [10.5], [14]]]))
    assert 9.5 <= problem.by_name(decisions)["make"].item() <= 10


def two_kinds_of_day(count, **settings):
    """The mean says nothing, and one feature tells the spread."""
    random = np.random.default_rng(0)
    x = np.column_stack([random.integers(2, size=count), random.normal(size=count)])
    y = 100 + (2 + 25 * x[:, :1]) * random.normal(size=(count, 3))
    return pno.Arrays(x, y, problem=models.problem_of(models.newsvendor()), **settings)


@pytest.mark.parametrize("source", ["spread", "forest", "neighbours"])
def test_each_source_follows_the_spread_and_rebuilds(source, tmp_path):
    data = two_kinds_of_day(420, splits={"train": range(300), "test": range(300, 420)})
    settings = {"kind": "linear", "relative": False}
    torch.manual_seed(0)
    method = pno.fit(pno.Hedged(60, source=source, **settings), data, default_root_dir=tmp_path)
    scores = pno.evaluate(method, data)
    plain = pno.fit(pno.Hedged(60, source="errors", **settings), data)
    assert scores["regret"] < 0.95 * pno.evaluate(plain, data)["regret"]
    assert pno.evaluate(tmp_path / "checkpoints/last.ckpt", data)["regret"] == scores["regret"]


@pytest.mark.parametrize(
    "held_out", [{}, {"splits": {"train": range(280), "test": range(280, 300)}}]
)
def test_validation_chooses_the_source(held_out):
    torch.manual_seed(0)
    assert pno.fit(pno.Hedged(40), two_kinds_of_day(300, **held_out)).chosen_source != "errors"


def test_a_forest_on_one_useless_feature_keeps_the_tail():
    random = np.random.default_rng(0)
    arrays = fit_outcomes(*random.normal(size=(2, 600, 1)), by_forest=True, seed=0)
    scenarios = like_outcomes(arrays, random.normal(size=(100, 1)), 200)
    assert norm.cdf(np.quantile(scenarios, 0.95, axis=1)).mean() > 0.92  # 0.90 on leaves of 5


def test_demand_that_is_rare_is_not_stocked():
    order, demand = cp.Variable(2, name="order", nonneg=True), cp.Parameter(2, name="demand")
    cost = cp.sum(9 * cp.pos(demand - order) + cp.pos(order - demand))
    random = np.random.default_rng(0)
    scenarios = random.uniform(50, 150, (30, 50, 2))
    scenarios[:, :47, 0] = scenarios[:, 4:, 1] = 0
    problem = pno.from_cvxpy(cp.Problem(cp.Minimize(cost)))
    orders = problem.by_name(decided(problem, scenarios, backend="native")[0])["order"]
    np.testing.assert_allclose(orders, 0, atol=1e-6)


def test_a_ridge_takes_a_single_penalty():
    method = pno.Regressor("ridge", options={"alphas": [1e9]})
    assert pno.fit(method, two_kinds_of_day(30))([[0.0, 0], [1, 5]]).std(dim=0).max() < 1e-5


def test_cvar_among_candidates_prefers_the_steady_item():
    random = np.random.default_rng(0)
    values = np.column_stack([np.full(80, 9.0), 11 + 5 * random.normal(size=80)])
    data = pno.Arrays(np.ones((80, 1)), values, problem=pno.Knapsack([1, 1], 1))
    for cvar, expected in [(0, [0, 1]), (0.8, [1, 0])]:
        method = pno.fit(pno.Hedged(cvar=cvar, relative=False), data)
        assert method.decide([[1.0]]).tolist() == [expected]


def test_bad_settings_are_named():
    with pytest.raises(pno.InputError, match="cvar must be"):
        pno.Hedged(cvar=95)
    with pytest.raises(pno.InputError, match="neighbours"):
        pno.Hedged(source="neighbors")


def test_whole_needs_are_not_rounded_up():
    """Scenarios of 7.1 would each take an eighth person, whom no true day needs."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(60, 2)), np.where(random.random((60, 3)) < 0.05, 8.0, 7.0)
    data = pno.Arrays(x, y, problem=models.problem_of(roster()))
    method = pno.fit(pno.Hedged(20, source="errors", relative=False, kind="linear"), data)
    assert (data.task.problem.by_name(method.decide(x[:10] / 2))["staff"] == 7).all()


def newsvendor_on(x, y, **settings):
    return pno.Arrays(x, y, problem=models.problem_of(models.newsvendor()), **settings)


@pytest.mark.parametrize(("shape", "least", "most"), [(np.abs, 0.7, 1), (np.positive, 0, 0.2)])
def test_the_blend_leans_on_the_better_forecast(shape, least, most):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 2))
    data = newsvendor_on(x, 100 + 20 * shape(x[:, :1]) + random.normal(size=(300, 3)))
    settings = {"scenarios": 20, "source": "errors", "relative": False, "refit": False}
    blend, ridge = (pno.fit(pno.Hedged(kind=k, **settings), data) for k in ("blend", "ridge"))
    assert least <= blend.fitted.get("trees/shares", 0) <= most
    regret, plain = (pno.evaluate(method, data)["regret"] for method in (blend, ridge))
    assert regret < (0.7 if least else 1.1) * plain


def test_a_refit_learns_from_validation_samples_but_is_not_scored_on_them(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 30))
    y = np.repeat([[100.0], [200.0]], [20, 40], axis=0) + x[:, :3]
    data = newsvendor_on(
        x, y, splits={"train": range(20), "val": range(20, 40), "test": range(40, 60)}
    )
    methods = {}
    for refit in (False, True):
        torch.manual_seed(0)
        method = pno.Hedged(10, source="errors", relative=False, kind="ridge", refit=refit)
        methods[refit] = pno.fit(method, data, default_root_dir=tmp_path / str(refit))
    assert methods[True].scores["val"]["regret"] == methods[False].scores["val"]["regret"]
    scores = pno.evaluate(methods[True], data)
    assert scores["regret"] < 0.5 * pno.evaluate(methods[False], data)["regret"]
    stored = tmp_path / "True/checkpoints/best.ckpt"
    assert pno.evaluate(stored, data)["regret"] == scores["regret"]
    assert (
        pno.evaluate(stored, data, split="val")["regret"] == methods[False].scores["val"]["regret"]
    )


def telling_values(mask=None):
    """A day's weights rise together, which no feature shows, and its values follow them."""
    random = np.random.default_rng(0)
    weights = random.uniform(20, 60, (150, 1)) + random.normal(size=(150, 6))
    known = {"values": weights + random.uniform(-5, 5, weights.shape)}
    known |= {} if mask is None else {"mask": mask}
    problem = pno.Knapsack(capacity=100, penalty_share=0.5)
    features = random.normal(size=(150, 6, 2))
    return pno.Arrays(features, weights, problem=problem, predict="weights", known=known)


@pytest.mark.parametrize("mask", [None, np.arange(6) < 4 + np.arange(150)[:, None] % 3])
def test_known_parameters_revise_the_forecast(mask, tmp_path):
    data, settings = telling_values(mask), {"scenarios": 30, "candidates": 20, "kind": "ridge"}
    plain = pno.evaluate(pno.fit(pno.Hedged(**settings), data), data)["regret"]
    method = pno.fit(pno.Hedged(uses_known=True, **settings), data, default_root_dir=tmp_path)
    assert (regret := pno.evaluate(method, data)["regret"]) < 0.5 * plain
    assert pno.evaluate(tmp_path / "checkpoints/best.ckpt", data)["regret"] == regret
    with pytest.raises(pno.InputError, match="known values"):
        method.decide(np.zeros((1, 6, 2)))


def test_uses_known_is_refused_where_nothing_is_known():
    with pytest.raises(pno.InputError, match="uses_known needs"):
        pno.fit(pno.Hedged(uses_known=True, kind="ridge"), two_kinds_of_day(30))
