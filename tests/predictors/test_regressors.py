import tracemalloc

import numpy as np
import pytest
import torch
from helpers import trainer
from sklearn import base, ensemble, linear_model, neural_network, pipeline, preprocessing, svm
from sklearn.multioutput import MultiOutputRegressor

import pno_lightning as pno

RNG = np.random.default_rng(0)
PROBLEM = pno.Knapsack([1, 1, 1], 1)
ESTIMATORS = [
    linear_model.Ridge(30),
    svm.SVR(C=3),
    ensemble.GradientBoostingRegressor(n_estimators=3, random_state=1),
    neural_network.MLPRegressor(hidden_layer_sizes=(2,), max_iter=2, random_state=1),
    pipeline.make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()),
]


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("shape", [(2,), (3, 2)])
def test_any_estimator_predicts_from_a_checkpoint_as_it_does_itself(estimator, shape):
    x, values = 5 * RNG.normal(size=(30, *shape)), RNG.random((30, 3))
    data = pno.Arrays(x, values, problem=PROBLEM)
    trainer(enable_checkpointing=True).fit(pno.Regressor(estimator), data)
    found = pno.Method.load_from_checkpoint("checkpoints/last.ckpt")(x)
    if x.ndim == 2:
        expected = MultiOutputRegressor(estimator).fit(x[:18], values[:18]).predict(x)
    else:
        own = base.clone(estimator).fit(x[:18].reshape(-1, 2), values[:18].ravel())
        expected = own.predict(x.reshape(-1, 2))
    np.testing.assert_allclose(found, expected.reshape(30, 3), atol=1e-9)


@pytest.mark.parametrize("kind", ["linear", "knn", "cart", "extra_trees"])
def test_each_kind_takes_features_of_the_sample(kind):
    x = RNG.random((150, 1))
    data = pno.Arrays(x, x * [1, 0, -1] + [0, 0.6, 1], problem=PROBLEM)
    assert pno.evaluate(pno.fit(pno.Regressor(kind), data), data)["relative_regret"] < 0.01


def test_least_squares_takes_many_collinear_rows_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("pno_lightning.methods.direct.AT_ONCE", 2**14)
    x = np.eye(100, dtype=np.float32)[RNG.integers(100, size=(5000, 3))]
    values = x @ RNG.random(100)
    data, method = pno.Arrays(x, values, problem=PROBLEM), pno.Regressor()
    data.setup()
    tracemalloc.start()
    trainer(limit_val_batches=0).fit(method, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    torch.testing.assert_close(method(x[-9:]), torch.tensor(values[-9:]))


def test_what_is_no_regressor_is_refused():
    with pytest.raises(pno.InputError, match="SVC is not a regressor"):
        pno.Regressor(svm.SVC())
    with pytest.raises(pno.CheckpointError, match="never imports"):
        pno.Regressor(estimator=pno.Recipe("this.Regressor"))
