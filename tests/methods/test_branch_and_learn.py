import numpy as np
import pytest
import torch
from helpers import Synthetic, trainer

import pno_lightning as pno
from pno_lightning.checkpoint import read
from pno_lightning.evaluation.trials import Trials
from pno_lightning.methods.branch_and_learn import face_value
from pno_lightning.oracles.parametric.lines import Pieces
from pno_lightning.oracles.parametric.search import best_places

NAMES = ["values", "matching", "weights", "both", "cover", "scale", "reroute"]
SCAN = np.sinh(np.linspace(-5, 5, 240)) / 3  # dense near the start, and out to ±25


def regrets(method, oracle, coefficients):
    """The mean training regret under each set of coefficients, through the public functions."""
    train, kept, predictions = method.data.splits["train"], method.fitted["coefficients"], []
    for method.fitted["coefficients"] in coefficients:
        predictions.append(method(train.features))
    method.fitted["coefficients"] = kept
    index = torch.arange(len(train)).repeat(len(coefficients))
    predicted, true = (
        method.task.named(torch.cat(predictions)),
        method.task.named(train.labels[index]),
    )
    solution = method.data.solved("train").solutions[index]
    lost = pno.regret(predicted, true, oracle, solution, **train.known_of(index))
    return lost.view(len(coefficients), -1).mean(dim=1).numpy()


@pytest.mark.parametrize("name", NAMES)
def test_each_step_beats_a_dense_scan_through_gurobi(name, gurobi):
    losses = []

    class Checked(pno.BranchAndLearnCorrection):
        def fit_step(self, step):
            oracle, start = (
                pno.Oracle(self.task.problem, "gurobi"),
                self.fitted["coefficients"].copy(),
            )
            direction = (np.arange(start.size) == step).reshape(start.shape)
            scanned = regrets(self, oracle, [start, *(start + t * direction for t in SCAN)])
            super().fit_step(step)
            moved = self.fitted["coefficients"]
            assert np.array_equal(moved[~direction], start[~direction])
            nudged = regrets(self, oracle, [moved + t * direction for t in (0, -1e-9, 1e-9)])
            chords = 2e-4 * np.abs(self._optimum).mean() * (name == "scale")
            assert nudged[0] <= scanned.min() + 1e-4 + chords
            assert nudged == pytest.approx(self.training_loss, abs=1e-6)  # so, on no edge
            losses.extend([scanned[0], nudged[0]])

    trainer(max_epochs=1).fit(Checked(), Synthetic(name, samples=16))
    assert (np.diff(losses) <= 1e-9).all()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", [pno.BranchAndLearn, pno.BranchAndLearnCorrection])
@pytest.mark.parametrize("seed", range(3))
def test_pieces_are_the_loss_everywhere_and_the_loss_never_rises(name, kind, seed):
    fitted_with_checked_pieces(kind, Synthetic(name, samples=20, seed=seed), seed, epochs=3)


def fitted_with_checked_pieces(kind, data, seed, epochs):
    rng, history = np.random.default_rng(seed), []

    class Checked(kind):
        def _pieces(self, parameter, slope, reach, among):
            pieces = super()._pieces(parameter, slope, reach, among)
            samples, t = rng.integers(len(slope), size=400), np.sinh(rng.normal(0, 2, 400))
            inside = (pieces.start <= t[:, None]) & (t[:, None] < pieces.ends(reach))
            a, b, c, d = pieces.ratio[
                (inside & (pieces.sample == samples[:, None])).argmax(axis=1)
            ].T
            moved = {key: values[samples] for key, values in self._predicted.items()}
            moved[parameter] += t[:, None] * slope[samples]
            expected = self.losses(samples, moved)
            np.testing.assert_allclose((a + b * t) / (c + d * t), expected, atol=1e-6)
            history.append(self.training_loss)
            return pieces

    trainer(max_epochs=epochs).fit(method := Checked(), data)
    assert len(history) >= 3
    assert (np.diff(history) <= 0).all()
    return method, history


def store(extra=lambda cp, sell: 0, limit=lambda cp, sell: []):
    """One price buys and sells, beside a known fee, a fixed cost and a term with a helper."""
    cp = pytest.importorskip("cvxpy")
    buy, sell = (cp.Variable(3, name=name, nonneg=True) for name in ("buy", "sell"))
    price, fee = cp.Parameter(3, name="price", nonneg=True), cp.Parameter(name="fee")
    profit = price @ (0.9 * sell - buy) - fee * cp.sum(buy) - 0.3 * cp.sum(cp.pos(sell - 0.5)) - 7
    rules = [buy <= 1, sell <= 1, cp.cumsum(sell - buy) <= 0.6, *limit(cp, sell)]
    return pno.from_cvxpy(cp.Problem(cp.Maximize(profit + extra(cp, sell)), rules))


def prices(problem, shape):
    rng = np.random.default_rng(0)
    features = rng.normal(size=shape)
    signal = features[..., 0].reshape(len(features), -1) * [1, -2, 3]
    price = np.abs(2 + signal + rng.normal(size=(len(features), 3)))
    known = {"fee": rng.uniform(0, 1, len(features))}
    return pno.Arrays(features, price, problem=problem, known=known)


@pytest.mark.parametrize("shape", [(30, 2), (30, 3, 2)], ids=["a sample's", "each item's"])
def test_a_general_model_is_followed_on_its_whole_objective(shape):
    data = prices(store(), shape)
    method, history = fitted_with_checked_pieces(pno.BranchAndLearn, data, 0, epochs=1)
    train = data.samples("train")
    predicted = method(train.features_of(torch.arange(len(train))))
    lost = pno.regret(predicted, train.labels, pno.Oracle(data.task.problem), **train.known)
    assert method.training_loss == pytest.approx(lost.mean())
    assert method.training_loss < history[0]


@pytest.mark.parametrize(
    "curve",
    [
        {"extra": lambda cp, sell: -cp.sum_squares(sell)},
        {"limit": lambda cp, sell: [cp.sum_squares(sell) <= 1]},
    ],
)
def test_a_quadratic_model_is_refused_before_training(curve):
    run = trainer()
    with pytest.raises(pno.InputError, match="quadratic term"):
        run.fit(pno.BranchAndLearn(), prices(store(**curve), (10, 2)))
    assert run.global_step == 0


def test_chords_find_a_minimum_inside_curved_pieces():
    # 4 / (t + 11) + 9 / (11 − t) is least at t = −2.2.
    pieces = Pieces(np.arange(2), np.full(2, -10.0), np.array([[4.0, 0, 11, 1], [9, 0, 11, -1]]))
    t, total = next(best_places(pieces, 10, np.full(2, 1e-6)))
    assert t == pytest.approx(-2.2, abs=0.02)
    assert total == pytest.approx(25 / 22, abs=3e-6)


@pytest.mark.parametrize(
    ("name", "predicted", "expected"), [("weights", 1.0, 4), ("scale", [9.0, 8.0], 3)]
)
def test_face_value_ignores_feasibility(name, predicted, expected):
    if name == "weights":  # both items are planned, though only one fits
        problem, true = pno.Knapsack(capacity=5, values=[1, 3]), {"weights": [[4.0, 4.0]]}
    else:  # the second edge is the predicted bottleneck, though the first is the true one
        problem, true = pno.MaxFlow([(0, 1), (1, 2)], 0, 2), {"capacities": [[1.0, 3.0]]}
    plan = Trials(pno.Oracle(problem), true, {}).plan(
        np.arange(1), {key: np.full((1, 2), predicted) for key in true}
    )
    assert face_value(plan).tolist() == [expected]


@pytest.mark.parametrize("name", ["weights", "cover", "reroute"])
def test_back_ends_and_threads_take_the_same_steps(name, solver):
    methods = [
        pno.BranchAndLearnCorrection(backend=b, threads=t) for b, t in (("native", 1), (solver, 2))
    ]
    for method in methods:
        trainer(max_epochs=1).fit(method, Synthetic(name, samples=4))
    np.testing.assert_allclose(*(method.fitted["coefficients"] for method in methods), rtol=1e-6)


def test_resume_and_stop_at_convergence():
    def last(epochs, folder, **options):
        run = trainer(max_epochs=epochs, enable_checkpointing=True, default_root_dir=folder)
        run.fit(pno.BranchAndLearnCorrection(), Synthetic("scale", samples=30), **options)
        return f"{folder}/checkpoints/last.ckpt"

    stopped = last(1, "stopped")
    first, unbroken, resumed = (
        read(path)
        for path in (stopped, last(99, "unbroken"), last(99, "resumed", ckpt_path=stopped))
    )
    assert 1 <= unbroken["epoch"] < 98
    coefficients = [
        each["state_dict"]["_extra_state"]["coefficients"] for each in (first, unbroken, resumed)
    ]
    assert not torch.equal(*coefficients[:2])
    assert torch.equal(*coefficients[1:])


def test_what_it_cannot_follow():
    data = Synthetic("scale")
    data.setup()
    edges = data.task.problem.edges.tolist()
    data.task.problem = pno.MaxFlow(edges, 0, 5, correction=lambda plan: 0 * plan.decisions)
    with pytest.raises(pno.InputError, match="ScoreFunction or Hedged"):
        trainer().fit(pno.BranchAndLearnCorrection(), data)
    with pytest.raises(pno.InputError, match="pairing 'product'"):
        trainer().fit(pno.BranchAndLearn(), pno.MNISTMatching(source="digits"))


def test_solves_stop_growing_with_the_items_of_a_large_knapsack():
    def fitted(items):
        solves, losses = [], []

        class Counted(pno.BranchAndLearnCorrection):
            def losses(self, samples, predicted):
                solves.append(len(samples))
                losses.append(getattr(self, "training_loss", np.inf))
                return super().losses(samples, predicted)

        data = pno.ICONKnapsack(items=items, prices="artificial", size=6)
        trainer(max_epochs=1).fit(Counted(), data)
        assert losses[-1] < 0.7 * losses[1]
        return sum(solves)

    assert fitted(120) < 2 * fitted(60)
