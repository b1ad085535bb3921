"""The methods that predict constraints, other than Branch & Learn."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Synthetic, trainer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pno_lightning as pno
from pno_lightning.predictors.regressors import recipe_of
from pno_lightning.runtime.scores import random_scores

METHODS = {
    "two-stage": lambda: pno.TwoStage(predictor=pno.MLP([]), learning_rate=0.05),
    "score function": lambda: pno.ScoreFunction(predictor=pno.MLP([]), learning_rate=0.05),
    "regressor": pno.Regressor,
    "hedged": lambda: pno.Hedged(scenarios=60, candidates=24),
    "B&L-C": pno.BranchAndLearnCorrection,
}


def scores_of(method, data, **options):
    run = trainer(**options)
    run.fit(method, data)
    return run.test(method, data, verbose=False)[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["values", "weights", "both", "cover", "scale", "reroute"])
def test_each_beats_random_and_rebuilds_from_its_checkpoint(method, name):
    method, data = METHODS[method](), Synthetic(name, samples=80, batch_size=16)
    scores = scores_of(method, data, max_epochs=6, enable_checkpointing=True)
    assert scores["test/regret"] < 0.9 * random_scores(data, "test", method.oracle)["regret"]
    assert abs(scores["test/optimum"] - scores["test/objective"]) == pytest.approx(
        scores["test/regret"]
    )
    assert ("test/corrected" in scores) == (name != "values")
    twin, test = pno.Method.load_from_checkpoint(Path("checkpoints/last.ckpt")), data.splits["test"]
    assert torch.equal(
        twin.decide(test.features, **test.known), method.decide(test.features, **test.known)
    )


@pytest.mark.parametrize("kind", ["linear", "huber", "knn", "cart", "forest", "extra_trees"])
def test_stored_regressors_predict_as_scikit_learn_does(kind):
    options = {} if kind in ("linear", "huber", "knn") else {"random_state": 3}
    data = Synthetic("cover", samples=20)
    trainer(enable_checkpointing=True).fit(pno.Regressor(kind, options), data)
    train, test = data.splits["train"], data.splits["test"]
    found = pno.Regressor.load_from_checkpoint("checkpoints/best.ckpt")(test.features)
    for part in data.task.parts.values():
        model = make_pipeline(StandardScaler(), recipe_of(kind, options).estimator())
        model.fit(train.features[:, part].flatten(0, 1), train.labels[:, part].flatten())
        np.testing.assert_allclose(
            found[:, part].flatten(), model.predict(test.features[:, part].flatten(0, 1))
        )


@pytest.mark.parametrize("name", ["weights", "cover", "reroute"])
def test_hedging_beats_its_own_forecast_at_any_batch_size(name):
    method, data = (
        pno.Hedged(scenarios=80, candidates=40, relative=False),
        Synthetic(name, samples=150),
    )
    hedged = scores_of(method, data)
    assert hedged["test/regret"] < 0.9 * scores_of(pno.Regressor(), data)["test/regret"]
    assert trainer().test(
        method, Synthetic(name, samples=150, eval_batch_size=7), verbose=False
    ) == [hedged]


def test_score_function_estimates_the_gradient_of_smoothed_regret():
    """Of two items, the worse is chosen with a probability that has a closed form."""
    method = pno.ScoreFunction(pairs=20000)
    method.task = pno.Task(pno.Knapsack(capacity=1), [1])
    method.oracle, method._deviation = pno.Oracle(method.task.problem), torch.tensor([0.5])
    predicted, true = torch.tensor([[9.0, 9.3]], requires_grad=True), torch.tensor([[5.0, 2.0]])
    batch = pno.Batch(
        torch.arange(1), None, true, true, torch.tensor([[1.0, 0]]), {}, torch.ones(1)
    )
    loss = method.loss(predicted, batch)
    exact = 3 * torch.distributions.Normal(0, 0.5 * 2**0.5).cdf(predicted.diff()[0])
    assert loss.item() == pytest.approx(exact.item(), abs=0.02)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, predicted) for v in (loss, exact)), atol=0.04, rtol=0
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (pno.SPOPlus, "predicts the objective only"),
        (pno.QPTL, "predicts the objective only"),
        (pno.MIMODeepSets, "predicts the objective only"),
        (lambda: pno.Regressor("knn", {"neighbors": 3}), "Did you mean 'n_neighbors'"),
        (lambda: pno.Regressor("knn", {"n_neighbors": 999}), "can't be fitted"),
        (pno.Hedged, "5 training samples or more"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(pno.InputError, match=message):
        trainer().fit(make(), Synthetic("weights", samples=3))
