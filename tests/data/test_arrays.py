import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import evaluate, fit, run, trainer
from torch import nn
from torch.utils.data import Dataset, TensorDataset

import pno_lightning as pno
from pno_lightning.checkpoint import read_record

PROBLEM = pno.Knapsack([2, 3, 1, 4, 2, 3], 7)


def arrays(rows=100, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 4))
    return x, 3 + x @ np.random.default_rng(9).normal(size=(4, 6))


@pytest.mark.parametrize(
    "make",
    [
        lambda: pno.SPOPlus(predictor=nn.Linear(4, 6), learning_rate=0.1),
        lambda: pno.SPOPlus(learning_rate=0.01),
        pno.Regressor,
        pno.Hedged,
    ],
)
def test_features_of_the_sample_train_and_score_as_a_scorer_of_our_own_does(make):
    x, values = arrays()
    data = pno.Arrays(x, values, problem=PROBLEM, batch_size=8)
    method = pno.fit(make(), data, max_epochs=8)
    best = pno.Oracle(PROBLEM).solve(values[80:]).numpy()
    lost = ((best - method.decide(x[80:]).numpy()) * values[80:]).sum(axis=1)
    scores = pno.evaluate(method, data)
    assert scores["regret"] == pytest.approx(lost.mean(), abs=1e-9)
    assert scores["relative_regret"] < 0.03


def test_pyepo_data_trains_in_five_lines():
    pyepo = pytest.importorskip("pyepo")
    x, costs = pyepo.data.shortestpath.genData(200, 5, (3, 3), deg=2, noise_width=0)
    paths = pno.Arrays(x, costs, problem=pno.ShortestPath.grid(3, 3))
    weights, x, values = pyepo.data.knapsack.genData(200, 5, 8, 2, deg=2, noise_width=0)
    for data in (paths, pno.Arrays(x, values, problem=pno.Knapsack(weights, [20, 20]))):
        method = pno.fit(pno.SPOPlus(learning_rate=0.01), data, max_epochs=8)
        assert pno.evaluate(method, data)["relative_regret"] < 0.02


def convolution():
    layers = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers)


@pytest.mark.parametrize(
    ("shape", "make", "settings"),
    [
        ((6, 4), lambda: nn.Linear(4, 1), {}),
        ((6, 4), lambda: nn.LSTM(4, 1, batch_first=True), {}),
        ((6, 4), lambda: nn.LSTM(4, 6, batch_first=True), {"features_of": "sample"}),
        ((9, 4), lambda: nn.GRU(4, 6), {}),
        ((2, 5, 5), lambda: nn.Sequential(convolution(), nn.Linear(3, 6)), {}),
        ((6, 2, 5, 5), lambda: nn.Sequential(convolution(), nn.Linear(3, 1)), {}),
        ((4,), lambda: nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6)), {"batch_size": 11}),
        ((4,), lambda: nn.Linear(4, 6).double(), {}),
        ((), lambda: nn.Linear(1, 6), {}),
        ((6,), lambda: pno.MLP([3]), {"features_of": "item"}),
    ],
)
def test_ordinary_modules_need_no_reshaping(shape, make, settings):
    x = torch.randn(20, *shape)
    data = pno.Arrays(x, torch.rand(20, 6), problem=PROBLEM, **settings)
    method = pno.fit(pno.SPOPlus(predictor=make()), data, max_epochs=1).eval()
    x = x if shape else x[:, None]
    assert method(x).shape == (20, 6)
    torch.testing.assert_close(method(x[3:4]), method(x)[3:4])  # no sample sees another


def test_integers_are_indices_for_an_embedding_and_amounts_otherwise():
    ids = np.random.default_rng(0).integers(5, size=(60, 6), dtype=np.int16)
    data = pno.Arrays(ids, np.array([5, 1, 4, 2, 3])[ids], problem=PROBLEM, features_of="item")
    table = nn.Embedding(5, 1)
    pno.fit(pno.TwoStage(predictor=table, learning_rate=0.3), data, max_epochs=20)
    assert table.weight[:, 0].argsort().tolist() == [1, 3, 4, 2, 0]
    data = pno.Arrays(ids, ids, problem=PROBLEM)
    for predictor in (nn.Linear(6, 6), pno.MLP([])):
        method = pno.fit(pno.TwoStage(predictor=predictor, learning_rate=0.1), data, max_epochs=20)
        assert pno.evaluate(method, data)["relative_regret"] < 0.1


class Counted(Dataset):
    def __init__(self, *tensors):
        self.rows, self.reads = TensorDataset(*map(torch.tensor, tensors)), 0

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        self.reads += 1
        return self.rows[row]


def test_a_dataset_gives_the_arrays_result_and_is_read_a_batch_at_a_time():
    x, values = arrays()
    lazy, states = Counted(x, values), []
    for given in ((x, values), (lazy,), (Counted(x), values)):
        torch.manual_seed(0)
        data = pno.Arrays(*given, problem=PROBLEM, batch_size=7)
        states.append(pno.fit(pno.SPOPlus(), data, max_epochs=1).state_dict())
        torch.testing.assert_close(states[0], states[-1], atol=0, rtol=0)
    data = pno.Arrays(lazy, problem=PROBLEM, batch_size=7)
    loader = data.train_dataloader()
    lazy.reads = 0
    next(iter(loader))
    assert lazy.reads == 7


def test_known_parameters_masks_and_several_targets():
    x, values = arrays()
    weights = np.exp(values / 9)
    known = {"weights": weights, "capacity": 4, "mask": np.arange(6) < 5 + (x[:, :1] > 0)}
    masked = pno.Arrays(x, np.where(known["mask"], values, 99), problem=pno.Knapsack(), known=known)
    assert pno.evaluate(pno.fit(pno.Regressor(), masked), masked)["regret"] == 0
    targets = {"values": values, "weights": weights}
    both = pno.Arrays(x, targets, problem=pno.Knapsack(capacity=4), batch_size=8)
    for method in (pno.Hedged(candidates=8), pno.TwoStage(learning_rate=0.01)):
        assert pno.evaluate(pno.fit(method, both, max_epochs=6), both)["quality"] > 0.8


def test_fenchel_young_learns_from_decisions_alone():
    x, values = arrays(200)
    observed = pno.Oracle(PROBLEM).solve(values)
    data = pno.Arrays(x, decisions=observed, problem=PROBLEM, batch_size=8)
    method = pno.fit(pno.FenchelYoung(learning_rate=0.01), data, max_epochs=6)
    error = (method.decide(x[160:]) - observed[160:]).abs().mean().item()
    assert pno.evaluate(method, data)["decision_error"] == pytest.approx(error)
    fresh = pno.Arrays(*arrays(seed=1), problem=PROBLEM)
    assert pno.evaluate(method, fresh)["relative_regret"] < 0.03
    for other in (pno.SPOPlus(), pno.Regressor(), method.with_arguments(pretrain_epochs=1)):
        with pytest.raises(pno.InputError, match="needs true values"):
            pno.fit(other, data)


def test_a_row_that_was_trained_on_is_never_tested():
    x, values = arrays()
    method = pno.fit(pno.Regressor(), pno.Arrays(x, values, problem=PROBLEM))
    more = [np.concatenate(pair) for pair in zip(arrays(30, seed=1), (x, values), strict=True)]
    edits = [(x[::-1], values[::-1]), (x, values.round(1)), (2 * x, values), more]
    for edited, tested in zip(edits, [20, 20, 20, 50], strict=True):
        assert pno.evaluate(method, pno.Arrays(*edited, problem=PROBLEM))["samples"] == tested
    with pytest.raises(pno.InputError, match=r"row 0 is in the test split.*train split"):
        pno.evaluate(method, pno.Arrays(x, values, problem=PROBLEM, splits={"test": range(10)}))


def test_arrays_that_were_all_seen_say_so():
    x, values = arrays()
    method = pno.fit(pno.Regressor(), pno.Arrays(x, values, problem=PROBLEM))
    with pytest.raises(pno.InputError, match="has seen all of these"):
        pno.evaluate(method, pno.Arrays(x[:9], values[:9], problem=PROBLEM))


def test_a_resumed_run_trains_on_new_rows_and_keeps_the_old_ones_in_their_splits():
    x, values = arrays(200)
    trainer(enable_checkpointing=True).fit(
        pno.SPOPlus(), pno.Arrays(x[:50], values[:50], problem=PROBLEM)
    )
    data = pno.Arrays(x, values, problem=PROBLEM)
    trainer(max_epochs=3).fit(method := pno.SPOPlus(), data, ckpt_path="checkpoints/last.ckpt")
    assert pno.evaluate(method, data)["samples"] == 40
    assert [len(data.samples(split)) for split in ("train", "val")] == [110, 50]
    pno.fit(pno.Regressor(), data)
    assert len(data.samples("train")) == 120


def test_discrete_rows_that_recur_by_chance_are_new():
    rng = np.random.default_rng(0)
    x, values = rng.integers(2, size=(200, 1)), rng.integers(1, 3, size=(200, 2))
    settings = {"problem": pno.Knapsack([1, 1], 1)}
    method = pno.fit(pno.Regressor(), pno.Arrays(x, values, **settings))
    assert pno.evaluate(method, pno.Arrays(x, values, **settings))["samples"] == 40
    fresh = pno.Arrays(x[:60], values[140:], **settings, splits={"test": slice(None)})
    assert pno.evaluate(method, fresh)["samples"] == 60


def test_checkpoints_hold_no_array():
    x, values = arrays()
    known, splits = {"capacity": np.full(100, 6.5)}, {"train": np.arange(77)}
    settings = {"problem": pno.Knapsack([1] * 6), "known": known, "splits": splits}
    method = pno.SPOPlus()
    trainer(enable_checkpointing=True).fit(method, pno.Arrays(x, values, **settings))
    assert len(str(read_record("checkpoints/last.ckpt")["data"])) < 900
    twin = pno.Method.load_from_checkpoint("checkpoints/last.ckpt")
    assert torch.equal(twin.decide(x, **known), method.decide(x, **known))


def test_npy_files_from_a_config():
    for name, array in zip("xc", arrays(), strict=True):
        np.save(name, array)
    problem = {"class_path": "Knapsack", "init_args": {"weights": [1] * 6, "capacity": 2}}
    settings = {"features": "x.npy", "targets": "c.npy", "problem": problem}
    Path("c.yaml").write_text(yaml.dump({"data": {"class_path": "Arrays", "init_args": settings}}))
    folder = fit("-c", "c.yaml", "--model=Regressor")
    assert evaluate(folder)["test/regret"] == 0
    np.save("new", arrays(2, seed=1)[0])
    best = folder / "checkpoints/best.ckpt"
    run("predict", "--ckpt_path", best, "--data.features=new.npy", "--data.targets=null")
    assert len((folder / "decisions.csv").read_text().splitlines()) == 1 + 2 * 6


X, VALUES = arrays(10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splits": {"train": range(6), "test": [-5, 8]}}, "overlap in 1 rows.*is 5"),
        ({"splits": {"train": [10]}}, "doesn't fit 10 rows"),
        ({"splits": {"valid": [1]}}, "Did you mean 'val'"),
        ({"targets": VALUES[:9]}, "a row for each of the 10"),
        ({"targets": VALUES[:, :5]}, "5 numbers a sample, but the problem has 6"),
        ({"targets": None}, "needs targets"),
        ({"features": np.where(np.arange(10)[:, None] == 7, math.nan, X)}, "row 7 of the features"),
        ({"features": [["a"]] * 10}, "array of numbers"),
        ({"features_of": "item"}, r"must be \[N, 6, ...\]"),
        ({"problem": pno.Knapsack()}, "values and capacity of the problem must be given"),
        ({"known": {"capacity": [1, 2]}}, "the known capacity has shape"),
        ({"known": {"capacity": [5] * 7 + [-1] * 3}}, "row 7 of the arrays.*infeasible"),
    ],
)
def test_refusals(settings, message):
    usual = {"features": X, "targets": VALUES, "problem": PROBLEM}
    with pytest.raises(pno.InputError, match=message):
        pno.fit(pno.SPOPlus(), pno.Arrays(**usual | settings), max_epochs=1)


def test_rows_are_known_after_both_their_parts_were_edited():
    x, values = arrays()
    method = pno.fit(pno.Regressor(), pno.Arrays(x, values, problem=PROBLEM))
    edits = [
        (x.round(4), values.round(4)),
        (x.astype("f2"), values.astype("f2")),
        ((x - x.mean(0)) / x.std(0), values / values.max()),
        (x[30:].round(2), values[30:].round(2)),
    ]
    for edited in edits:
        assert pno.evaluate(method, pno.Arrays(*edited, problem=PROBLEM))["samples"] == 20
    assert pno.evaluate(method, pno.Arrays(*arrays(seed=1), problem=PROBLEM))["samples"] == 100


def test_a_dataframes_columns_go_by_their_labels():
    x, values = arrays()
    frame = pd.DataFrame(x, columns=list("abcd"))
    data = pno.Arrays(frame, values, problem=PROBLEM)
    method, swapped = pno.fit(pno.Regressor(), data), frame[list("dcba")]
    assert torch.equal(method.decide(swapped), method.decide(x))
    scores = pno.evaluate(method, pno.Arrays(swapped, values, problem=PROBLEM))
    assert scores == pno.evaluate(method, data)
    with pytest.raises(pno.InputError, match="trained on the columns"):
        pno.predict(method, frame.rename(columns={"a": "e"}))
    with pytest.raises(pno.InputError, match="can't be assigned"):
        data.targets = values


def test_masked_numbers_are_gaps_and_one_row_serves_all_samples():
    x, values = arrays()
    with pytest.raises(pno.InputError, match="row 0 of the target values has NaN"):
        pno.Arrays(x, np.ma.masked_equal(values, values[0, 2]), problem=PROBLEM)
    method = pno.fit(pno.Regressor(), pno.Arrays(x, values, problem=PROBLEM))
    with pytest.raises(pno.InputError, match="NaN"):
        method.decide(np.ma.masked_equal(x, x[0, 2]))
    assert torch.equal(method.decide(x, weights=[2, 3, 1, 4, 2, 3]), method.decide(x))


@pytest.mark.parametrize("changed", [0, 1])
def test_arrays_that_were_overwritten_are_refused(changed):
    arrays = np.random.default_rng(0).random((2, 30, 3))
    data = pno.Arrays(*arrays, problem=pno.Knapsack([1, 1, 1], 1))
    method = pno.fit(pno.Regressor(), data)
    arrays[changed, 29, 0] = 7
    with pytest.raises(pno.InputError, match="have changed"):
        pno.evaluate(method, data)
