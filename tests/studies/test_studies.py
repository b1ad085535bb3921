import math
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import ROOT, orders
from matplotlib.image import imread
from scipy import stats
from test_wandb import read_run, records

import pno_lightning as pno
from pno_lightning.cli import main
from pno_lightning.studies.plan import Study
from pno_lightning.studies.tables import interval, welch
from pno_lightning.studies.verdict import paired_gain

SMALL = {
    "data": {"Digits": {"data": "MNISTKnapsack", "data.source": "digits"}},
    "methods": {"ML": {"model": "TwoStage"}, "=SPO|$+$": "spo.yaml"},
    "base": {"trainer.max_epochs": 2, "trainer.accelerator": "cpu"},
    "grid": {"data.noise": [0, 100]},
    "seeds": 2,
    "plots": [{"x": "noise"}, {"x": "epoch", "where": {"noise": 0}}],
}
OUTPUT = Path("studies/small")


class Killed(pno.SPOPlus):
    def loss(self, predicted, batch):
        os.kill(os.getpid(), signal.SIGKILL)


def written(**changes):
    Path("spo.yaml").write_text("model: {class_path: SPOPlus}")
    Path("small.yaml").write_text(yaml.safe_dump(SMALL | changes, sort_keys=False))
    return Path("small.yaml")


def study(*args, **changes):
    main(["study", str(written(**changes)), *map(str, args)])
    return pd.read_csv(OUTPUT / "results.csv")


def test_a_study_runs_reports_and_skips_what_is_done():
    results = study()
    assert len(results) == 8
    assert results["method"].unique().tolist() == ["ML", "'=SPO|$+$"]
    assert results.groupby("seed")["test/optimum"].nunique().tolist() == [1, 1]
    assert results["test/optimum"].nunique() == 2
    summary = pd.read_csv(OUTPUT / "summary.csv").set_index(["method", "noise"])
    means = results.groupby(["method", "noise"])["test/quality"].mean()
    assert summary["mean"].to_dict() == pytest.approx(means.to_dict())
    difference = summary.loc[("'=SPO|$+$", 100), "method_difference"]
    assert difference == pytest.approx(means["'=SPO|$+$", 100] - means["ML", 100])
    assert r"=SPO\|" in (OUTPUT / "table.md").read_text(encoding="utf-8")
    assert len(pd.read_csv(OUTPUT / "curves.csv")) == 16
    for name in ("quality_by_noise.png", "quality_by_epoch_0.png"):
        assert imread(OUTPUT / name).std() > 0.05

    more = study("--seeds", 3)
    pd.testing.assert_frame_equal(more[:8], results)  # the same seconds, so not run again
    edited = study(seeds=1, adjust=[{"where": {"method": "ML"}, "use": {"model.criterion": "mse"}}])
    assert (edited["folder"] == results["folder"][:4]).tolist() == [False, False, True, True]


def test_failed_runs_are_reported_and_lose_no_others(capfd):
    methods = {
        "Typo": {"model": "QPTL", "model.gama": 1},
        "Killed": {"model": "test_studies.Killed"},
        "ML": {"model": "TwoStage"},
    }
    with pytest.raises(SystemExit):
        study(methods=methods, grid={}, seeds=1, plots=[{"x": "epoch"}])
    assert "2 of 3 runs failed" in capfd.readouterr().err
    results = pd.read_csv(OUTPUT / "results.csv").set_index("method")
    assert "gama" in results.loc["Typo", "error"]
    assert "signal 9" in results.loc["Killed", "error"]
    assert results.loc["ML", "test/quality"] > 0.6


def test_wandb_gets_grouped_runs_and_the_report():
    results = study(
        "-c", ROOT / "configs/logger/wandb.yaml", grid={}, seeds=1, plots=[{"x": "epoch"}]
    )
    for folder in [OUTPUT, *(OUTPUT / name for name in results["folder"])]:
        (path,) = folder.glob("wandb/offline-run-*/*.wandb")
        assert "small" in {record.run.run_group for record in records(path)}
    logged = {key.partition("/")[0] for key in read_run(OUTPUT)[2]}
    assert {"results", "summary", "quality_by_epoch"} <= logged


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seedz": 3}, "Did you mean 'seeds'"),
        ({"methods": {}}, "at least one"),
        ({"methods": ["a"]}, "wrong form"),
        ({"methods": {"A": "absent.yaml"}}, "can't read absent.yaml"),
        ({"grid": {"data.noise": 5}}, "must be a list"),
        ({"exclude": [{"method": "MLL"}]}, "Did you mean 'ML'"),
        ({"plots": [{"x": "nose"}]}, "Did you mean 'noise'"),
        ({"compare": {"noise": [0, 100]}}, "one level"),
        ({"metrics": []}, "at least one"),
        ({"seeds": 10**9}, "100,000"),
    ],
)
def test_bad_study_file(changes, message):
    with pytest.raises(pno.InputError, match=message):
        Study.read(written(**changes)).runs([])


def test_statistics_match_known_answers():
    values = np.random.default_rng(0).normal(5, 2, 400)
    half_width = 1.96 * values.std() / 20
    assert interval(values) == pytest.approx(
        values.mean() + np.array([-1, 1]) * half_width, abs=0.01
    )
    # t = -2 on two degrees of freedom, whose tail has a closed form.
    assert welch(np.array([-1.0, 1]), np.array([-1.0, 1]) + 2 * math.sqrt(2)) == pytest.approx(
        1 - 2 / math.sqrt(6)
    )
    assert math.isnan(welch(np.ones(1), values))


def test_the_paired_interval_matches_scipy_and_widens_with_seed_noise():
    differences = np.random.default_rng(0).normal(0.6, 1, 40)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    for seeds in (1, 5):  # seeds that repeat each other add no evidence
        assert paired_gain([differences] * seeds)[1:] == pytest.approx(tuple(expected))
    assert paired_gain([differences - 2, differences, differences + 2]).low < 0 < expected.low


def test_a_verdict_leaves_out_what_doesnt_apply_and_notices_new_data(capsys):
    frame = orders(60).assign(volume=lambda f: f.kg * 2.0)
    frame.to_csv("h.csv", index=False)
    settings = {"path": "h.csv", "problem": "Knapsack", "instance": "day"}
    settings |= {
        "predict": {"weights": "kg"},
        "known": {"values": "profit", "capacity": "truck_kg"},
    }
    methods = {
        "Untrained": {"model": "TwoStage", "model.learning_rate": 1e-9, "trainer.max_epochs": 1},
        "SPO+": {"model": "SPOPlus"},
        "Linear": {"model": "Regressor"},
    }
    study = {"data": {"T": {"data": "Table"}}, "methods": methods, "seeds": 1, "verdict": True}
    Path("s.yaml").write_text(yaml.safe_dump(study | {"plots": []}, sort_keys=False))
    Path("d.yaml").write_text(yaml.safe_dump({"data": {"init_args": settings}}))
    main(["study", "s.yaml", "-c", "d.yaml"])
    said = capsys.readouterr().out
    assert "don't apply: SPO+" in said
    assert "Best on validation data: Linear." in said and "gain is beyond noise" in said
    plan = Study.read(Path("s.yaml"))
    before = plan.runs(["-c", "d.yaml"])[0].folder_name
    frame[1:].to_csv("h.csv", index=False)
    assert plan.runs(["-c", "d.yaml"])[0].folder_name != before
    with pytest.raises(pno.InputError, match="names a model"):
        plan.runs(["-c", str(ROOT / "examples" / "electricity.yaml")])
