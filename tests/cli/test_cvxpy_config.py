"""A cvxpy model from a config, whose checkpoint needs neither cvxpy nor the user's module."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import evaluate, fit, run

from pno_lightning.cli import arguments

SLOTS = 60
MODEL = f"""
import cvxpy as cp

def battery():
    sell, price = cp.Variable({SLOTS}, name="sell"), cp.Parameter({SLOTS}, name="price")
    stored = -cp.cumsum(sell)
    return cp.Problem(cp.Maximize(price @ sell), [sell <= 1, sell >= -1, stored >= 0, stored <= 1])
"""


def test_a_battery_goes_from_a_config_to_decisions(monkeypatch, tmp_path):
    pytest.importorskip("cvxpy")
    monkeypatch.syspath_prepend(tmp_path)
    Path("own_battery.py").write_text(MODEL)
    rows = pd.DataFrame({"forecast": np.random.default_rng(0).uniform(10, 90, 10 * SLOTS).round(2)})
    rows["day"], rows["slot"] = divmod(rows.index, SLOTS)
    rows.assign(price=rows.forecast).to_csv("history.csv", index=False)
    rows[:SLOTS].to_csv("tomorrow.csv", index=False)
    problem = {"class_path": "CvxpyModel", "init_args": {"build": "own_battery.battery"}}
    data = {"path": "history.csv", "problem": problem, "instance": "day", "item": "slot"}
    config = {"class_path": "Table", "init_args": data | {"predict": {"price": "price"}}}
    Path("battery.yaml").write_text(yaml.safe_dump({"data": config, "model": "Regressor"}))
    folder = fit("-c", "battery.yaml")

    Path("own_battery.py").unlink()
    del sys.modules["own_battery"]
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    best = folder / "checkpoints/best.ckpt"
    assert len(arguments.Sources([f"--ckpt_path={best}"], False).args[1]) < 8000
    assert evaluate(folder)["test/regret"] == pytest.approx(0, abs=1e-6)
    run("predict", "--ckpt_path", best, "--data.path=tomorrow.csv")
    decided = pd.read_csv(folder / "decisions.csv")
    earned = decided.forecast @ decided.iloc[:, -1]
    assert earned == pytest.approx(decided.forecast.diff().clip(lower=0).sum())
    resumed = fit("--ckpt_path", best)
    assert evaluate(fit("-c", resumed / "config.yaml"))["regrets"] == evaluate(folder)["regrets"]
