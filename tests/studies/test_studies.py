import json
import math
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import ROOT, orders
from matplotlib.image import imread
from scipy import stats
from test_wandb import read_run, records

import pno_lightning as pno
from pno_lightning.cli import main
from pno_lightning.studies.grid import Study
from pno_lightning.studies.intervals import bootstrap_interval, estimate, welch
from pno_lightning.studies.report import write_report
from pno_lightning.studies.runner import Runner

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
    assert bootstrap_interval(values) == pytest.approx(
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
        assert estimate([differences] * seeds, 1)[1:3] == pytest.approx(tuple(expected))
    assert estimate([differences - 2, differences, differences + 2], 1).low < 0 < expected.low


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
    chosen = Study.read(Path("s.yaml"))
    before = chosen.runs(["-c", "d.yaml"])[0].folder_name
    frame[1:].to_csv("h.csv", index=False)
    assert chosen.runs(["-c", "d.yaml"])[0].folder_name != before
    with pytest.raises(pno.InputError, match="names a model"):
        chosen.runs(["-c", str(ROOT / "examples" / "electricity.yaml")])


@pytest.mark.parametrize("count", [4, 5, 6, 30])
def test_samples_that_all_agree_count_as_in_the_sign_test(count):
    gain, tie = estimate([np.full(count, 2.0)] * 3, 9), estimate([np.zeros(count)] * 3, 9)
    exact = stats.binomtest(count, count)
    assert gain.p == pytest.approx(exact.pvalue)
    assert (gain.low > 0) == (exact.pvalue < 0.05)
    assert -tie.low == tie.high == pytest.approx(9 * (1 - exact.proportion_ci().low))


def test_intervals_of_a_few_mostly_tied_samples_cover_the_truth():
    rng = np.random.default_rng(0)
    samples = (rng.random((300, 4)) < 0.3) * rng.exponential(1, (300, 4))
    found = [estimate([sample], stake=1) for sample in samples]
    assert np.mean([each.low <= 0.3 <= each.high for each in found]) > 0.88


def test_seeds_that_repeat_four_test_days_give_no_certainty():
    orders(20).to_csv("h.csv", index=False)
    table = {"data": "Table", "data.path": "h.csv", "data.problem": "Knapsack"}
    table |= {"data.instance": "day", "data.predict": {"values": "profit"}}
    table |= {"data.known": {"weights": "kg", "capacity": "truck_kg"}}
    methods = {kind: {"model": "Regressor", "model.kind": kind} for kind in ("knn", "linear")}
    metrics = ["test/regret", "test/quality", "val/regret"]
    results = study(data={"T": table}, methods=methods, grid={}, plots=[], metrics=metrics)
    assert results.groupby("method")["test/regret"].nunique().tolist() == [1, 1]
    summary = pd.read_csv(OUTPUT / "summary.csv").set_index(["metric", "method"])
    regret, quality = (summary.loc[metric] for metric in metrics[:2])
    assert (regret.high > 1.5 * regret["mean"]).all()
    assert regret.loc["linear", "method_p"] >= 0.125  # the least that four days can give
    optimum = results["test/optimum"][0]
    assert quality.low.tolist() == pytest.approx((1 - regret.high / optimum).tolist())
    assert summary.loc["val/regret", ["low", "high", "method_p"]].isna().all(axis=None)


SPELLINGS = ["--config={}", "--config {}", "-c{}", "-c={}", "--conf {}"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_config_is_the_same_run(spelling):
    def folders(option):
        return [run.folder_name for run in Study.read(written()).runs(option.split())]

    Path("more").mkdir()
    seen = []
    for rate, rows in ((0.1, "a"), (0.2, "a"), (0.2, "b")):
        Path("more/c.yaml").write_text("trainer: t.yaml\ndata: {init_args: {own_file: rows.csv}}")
        Path("more/t.yaml").write_text(f"gradient_clip_val: {rate}")
        Path("rows.csv").write_text(rows)
        seen += folders("-c more/c.yaml")
        assert folders(spelling.format("more/c.yaml")) == seen[-8:]
    assert len(set(seen)) == 24


@pytest.mark.parametrize(
    ("extra", "changes", "message"),
    [
        *((spelling.format("spo.yaml"), {}, "names a model, SPOPlus") for spelling in SPELLINGS),
        ("--model.class_path=pno_lightning.QPTL", {}, "names a model, QPTL"),
        ("--model QPTL", {"methods": {"ML": {"model": "TwoStage"}}}, "would run as Digits ML"),
        ('-c {"model.class_path":"QPTL"}', {}, "names a model"),
        ("", {"base": "spo.yaml"}, "names a model"),
        ("--data.init_args.noise=5", {}, "the levels of data.noise"),
        (
            "--data=Table",
            {"data": {"A": {"data": "Table"}, "B": {"data": "CoraMatching"}}},
            "the data",
        ),
        ("--seed_everything=1", {}, "chooses the seeds"),
        (
            "--model.gamma=3",
            {"methods": {"A": {"model": "QPTL"}, "B": {"model": "QPTL", "model.gamma": 2}}},
            "differ only in model.gamma",
        ),
    ],
)
def test_nothing_runs_under_another_s_label(extra, changes, message):
    with pytest.raises(pno.InputError, match=message):
        Study.read(written(**changes)).runs(extra.split())


def test_a_study_folder_of_the_released_code_is_still_recognised():
    Path("rows.csv").write_bytes(b"a")
    Path("c.yaml").write_text("data: {init_args: {path: rows.csv}}")
    run = Study.read(written()).runs(["-c", "c.yaml", "--data.network", "abilene"])[-1]
    assert run.folder_name == "Digits_=SPO_noise=100_seed=1_52d651aaa4"


@pytest.mark.parametrize("text", ["a: " + "[" * 5000, "a: c.yaml"], ids=["deep", "circular"])
def test_a_bottomless_config_is_refused(text):
    Path("c.yaml").write_text(text)
    with pytest.raises(pno.InputError, match="nested"):
        Study.read(written()).runs(["-c", "c.yaml"])


def note_gpu(args):
    Path(args[-1].partition("=")[2], "gpu").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    return Path("fit")


@pytest.mark.parametrize(
    ("extra", "expected"), [([], ["3", "5"]), (["--trainer.devices=2"], ["3,5", "3,5"])]
)
def test_runs_are_spread_over_the_gpus(monkeypatch, extra, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    chosen = Study.read(written(grid={}, seeds=1, plots=[]))
    runner, runs = Runner(chosen, OUTPUT, note_gpu, workers=2), chosen.runs(extra)
    assert runner.run_all(runs) == {}
    assert [(runner.place(run) / "gpu").read_text() for run in runs] == expected


def test_a_seed_with_a_plan_beyond_repair_is_not_dropped_from_the_mean():
    methods = {"ML": {"model": "TwoStage"}, "Trees": {"model": "Regressor"}}
    settings = {"grid": {}, "plots": [{"x": "epoch"}], "metrics": ["test/regret"], "verdict": True}
    chosen = Study.read(written(methods=methods, **settings))
    runner, runs = Runner(chosen, OUTPUT, note_gpu, workers=1), chosen.runs([])
    for run in runs:
        fails = run.label == "Digits ML seed=1"
        scores = {"test/regret": None if fails else 2.0, "test/unrepairable": 0.5 * fails}
        scores |= {"test/optimum": 9.0, "regrets": [1.0, None if fails else 3.0]}
        (folder := runner.place(run) / "fit").mkdir(parents=True)
        (folder / "test.json").write_text(json.dumps(scores))
        (folder / "config.yaml").write_text("trainer: {logger: null}")
        (folder / "metrics.csv").write_text(f"epoch,val/regret\n0,{'inf' if fails else 2}")
        (folder.parent / "result.json").write_text('{"folder": "fit", "seconds": 1}')
    table = write_report(runner, runs, {})
    assert "| ML | 2 | inf |" in table and "| Trees | 2 | 2 [0, " in table
    assert "0 of its test plans and 1 of ML's are beyond repair" in table
