import numpy as np
import pytest
import torch

import pno_lightning as pno
from pno_lightning.data.datasets.demand import PJMGeneration, YAZNewsvendor

SHORT, OVER = np.array([9, 9, 9, 5, 5, 7, 11]), np.array([2, 2, 2, 1, 1, 1.5, 3])


def cost(order, demand):
    return np.maximum(SHORT * (demand - order), OVER * (order - demand)).sum(axis=-1)


def best_order(days):
    """The best order over those days. The cost is convex in each product, so greed works."""
    order = np.zeros(7)
    while order.sum() < 170:
        options = order + np.eye(7)
        costs = cost(options[:, None], days).mean(axis=1)
        if costs.min() >= cost(order, days).mean():
            break
        order = options[costs.argmin()]
    return order


def test_yaz_is_scored_as_by_hand(need_files):
    need_files("YAZ")
    data = YAZNewsvendor(val_share=0)
    train, test = (data.samples(split).labels.numpy() for split in ("train", "test"))
    assert (train.shape, test.shape) == ((612, 7), (153, 7))
    order = best_order(train)
    lost = pno.regret(np.tile(order, (153, 1)), test, pno.Oracle(data.problem))
    expected = [cost(order, day) - cost(best_order(day[None]), day) for day in test]
    np.testing.assert_allclose(lost, expected, atol=1e-6)
    assert lost.mean() == pytest.approx(119.3, abs=0.05)  # the plan for all past days


def test_generation_is_scored_as_by_cvxpy():
    cp = pytest.importorskip("cvxpy")

    def schedule(load):
        output = cp.Variable(24)
        gap = load - output
        total = cp.sum(50 * cp.pos(gap) + 0.5 * cp.neg(gap)) + cp.sum_squares(gap) / 2
        cp.Problem(cp.Minimize(total), [cp.abs(cp.diff(output)) <= 0.4]).solve(cp.CLARABEL)
        return output.value

    def cost(output, load):
        gap = load - output
        return (np.maximum(50 * gap, -0.5 * gap) + gap**2 / 2).sum()

    forecast, load = np.random.default_rng(0).uniform(1, 3, (2, 3, 24))
    expected = [
        cost(schedule(f), y) - cost(schedule(y), y) for f, y in zip(forecast, load, strict=True)
    ]
    lost = pno.regret(forecast, load, pno.Oracle(PJMGeneration().problem))
    np.testing.assert_allclose(lost, expected, rtol=1e-4)


def test_a_day_s_features_hold_the_day_before_s_load_and_not_its_own(need_files):
    need_files("PJM")
    data = PJMGeneration()
    splits = [data.samples(split) for split in ("train", "val", "test")]
    assert list(map(len, splits)) == [2043, 511, 638]
    features, load = (
        torch.cat([getattr(s, part) for s in splits]) for part in ("features", "labels")
    )
    assert torch.equal(features[1:, 0, :24], load[:-1].float())
    # The first file starts at 01:00 on 1 January 2008, and a night's load is least near 4.
    assert features[0, 0, 1:3].tolist() == pytest.approx([1.477345, 1.414483])
    assert load.mean(dim=0).argmin() == 4


def test_costs_must_fit_the_products():
    with pytest.raises(pno.InputError, match="surplus_costs needs"):
        YAZNewsvendor(surplus_costs=(1, 2))
