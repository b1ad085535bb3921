"""Runs that are resumed, signalled, starved or pointed at their own inputs."""

import io
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, evaluate, fit, orders, python, run
from lightning.pytorch import Callback

import pno_lightning as pno
from pno_lightning.checkpoint import read, read_record
from pno_lightning.cli import arguments, main
from pno_lightning.cli.messages import COMMANDS

SMALL = ["--data=SyntheticKnapsack", "--data.train_samples=40", "--data.val_samples=10"]
SMALL += ["--data.test_samples=10", "--model=SPOPlus", "--trainer.max_epochs=3"]
ORDERS = ["-c", ROOT / "examples/orders.yaml", "--model=SPOPlus", "--trainer.max_epochs=2"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def refusal(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        run(*args)
    error = capsys.readouterr().err
    assert stop.value.code and "Traceback" not in error
    return error


def test_help_lists_every_command_without_importing_anything_heavy():
    result = python("-X", "importtime", "-m", "pno_lightning", "--help")
    assert result.returncode == 0
    assert all(f"\n  {name} " in result.stdout for name in COMMANDS)
    assert not any(name in result.stderr for name in ("torch", "numpy", "jsonargparse"))


@posix
@pytest.mark.parametrize("args", [["--help"], ["fit", "--help"], ["fit", *SMALL]])
def test_a_closed_pipe_ends_without_a_traceback(args, capsys, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        with pytest.raises(SystemExit) as stop:
            main(args)
    assert stop.value.code == 141 or "--help" in args[1:]  # argparse may swallow the error
    assert ("was closed" in capsys.readouterr().err) == ("--help" not in args)


def test_a_wrong_command_and_help_on_a_windows_code_page(capsys, monkeypatch):
    assert "Did you mean 'predict'?" in refusal(capsys, "predcit")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit) as stop:
        main(["fit", "--model.help", "QPTL"])
    sys.stdout.seek(0)
    assert not stop.value.code and "final_gamma" in sys.stdout.read()


@pytest.mark.parametrize("epochs", [2, 3])
def test_a_resume_on_more_history_chooses_on_the_new_validation_data(epochs):
    orders(60).query("day < '2025-01-31'").to_csv("history.csv", index=False)
    first = fit(*ORDERS)
    orders(60).to_csv("history.csv", index=False)
    more = [f"--trainer.max_epochs={epochs}", "--then_test=true", "--model.learning_rate=1e-9"]
    second = fit("--ckpt_path", first / "checkpoints/last.ckpt", *more)
    best, last = (second / f"checkpoints/{name}.ckpt" for name in ("best", "last"))
    stored, old = (read_record(path) for path in (best, first / "checkpoints/best.ckpt"))
    today = pno.evaluate(best, split="val")
    assert stored["scores"]["val"]["regret"] == today["regret"]
    assert today["samples"] > 6 and today["optimum"] != old["scores"]["val"]["optimum"]
    assert epochs == 2 or today["regret"] <= pno.evaluate(last, split="val")["regret"]
    assert json.loads((second / "test.json").read_text()) == evaluate(second)


def test_no_output_replaces_a_file_of_the_run(capsys):
    for name in ("history.csv", "more.csv", "tomorrow.csv"):
        orders().to_csv(name, index=False)
    first = fit(*ORDERS)
    folder = fit("--ckpt_path", first / "checkpoints/last.ckpt", "--data.path=more.csv")
    os.link("history.csv", "alias.csv")
    predict = [
        "predict",
        "--ckpt_path",
        folder / "checkpoints/best.ckpt",
        "--data.path=tomorrow.csv",
    ]
    for name in ("history.csv", "alias.csv", "more.csv", "tomorrow.csv"):
        assert "Choose another file" in refusal(capsys, *predict, "--output", name)
    assert len(list(Path().glob("*.csv"))) == 4
    for _ in range(2):
        run(*predict, "--output=decisions.csv")
    assert "decision" in Path("decisions.csv").read_text()


def test_the_config_has_the_rate_that_a_finder_chose():
    finder = {"class_path": "LearningRateFinder", "init_args": {"num_training_steps": 20}}
    folder = fit(*SMALL, "--trainer.callbacks", json.dumps([finder]), "--data.batch_size=2")
    rate = read(folder / "checkpoints/last.ckpt")["optimizer_states"][0]["param_groups"][0]["lr"]
    config = yaml.safe_load((folder / "config.yaml").read_text())
    assert config["model"]["init_args"]["learning_rate"] == rate != 1e-3


def test_an_optimiser_and_a_scheduler_from_a_config_resume_and_test():
    model = {
        "optimizer": {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.01, "momentum": 0.5}},
        "scheduler": {"class_path": "StepLR", "init_args": {"step_size": 1, "gamma": 0.5}},
    }
    Path("own.yaml").write_text(yaml.safe_dump({"model": {"init_args": model}}))
    whole = fit(*SMALL, "-c", "own.yaml")
    stopped = fit("-c", whole / "config.yaml", "--trainer.max_epochs=1")
    resumed = fit("--ckpt_path", stopped / "checkpoints/last.ckpt", "--trainer.max_epochs=3")
    ends = [read(folder / "checkpoints/last.ckpt") for folder in (whole, resumed)]
    torch.testing.assert_close(*(end["state_dict"] for end in ends), atol=0, rtol=0)
    group = ends[1]["optimizer_states"][0]["param_groups"][0]
    assert (group["momentum"], group["initial_lr"]) == (0.5, 0.01) and group["lr"] < 0.003
    assert evaluate(resumed)["test/regret"] == evaluate(whole)["test/regret"]


class Terminate(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 2 and "SLURM_RESTART_COUNT" not in os.environ:
            os.kill(os.getpid(), signal.SIGTERM)


@posix
def test_sigterm_exits_with_143_and_a_requeued_job_resumes_in_its_folder(monkeypatch):
    whole = fit(*SMALL, "--data.batch_size=8")
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    args = [*SMALL, "--data.batch_size=8", f"--trainer.callbacks={__name__}.Terminate"]
    with pytest.raises(SystemExit) as stop:
        run("fit", *args)
    assert stop.value.code == 143
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    run("fit", *args)
    (requeued,) = set(Path("runs").iterdir()) - {whole}
    for name in ("last", "best"):
        states = [read(f / f"checkpoints/{name}.ckpt")["state_dict"] for f in (whole, requeued)]
        torch.testing.assert_close(*states, atol=0, rtol=0)
    assert {path.name for path in (requeued / "checkpoints").iterdir()} == {
        "best.ckpt",
        "last.ckpt",
    }
    metrics = np.genfromtxt(requeued / "metrics.csv", delimiter=",", names=True)
    assert metrics["epoch"].tolist() == [0, 0, 1, 1, 2, 2]
    assert fit(*args) != requeued  # it has finished, so the same command is another run


@pytest.mark.parametrize(
    "text", ["[" * 5000 + "]" * 5000, "{a: " * 200_000, "- " * 900 + "1"], ids=len
)
def test_deep_yaml_is_refused(text, capsys):
    Path("deep.yaml").write_text(text)
    Path("outer.yaml").write_text("data: deep.yaml")
    for args in (
        ["-c", "deep.yaml"],
        ["--data=deep.yaml"],
        [f"--data.seed={text}"],
    ):
        assert "nest" in refusal(capsys, "fit", *SMALL, *args)
    assert len(refusal(capsys, "fit", *SMALL, "-c", "outer.yaml")) < 800


@pytest.mark.parametrize("hook", ["__init__", "training_step"])
@pytest.mark.parametrize("library", [np, torch])
def test_running_out_of_memory_is_a_short_error(hook, library, capsys, monkeypatch):
    name = "take_task" if hook == "__init__" else hook
    monkeypatch.setattr(pno.SPOPlus, name, lambda *_: library.empty(2**55))
    assert "out of memory" in refusal(capsys, "fit", *SMALL)


def test_long_lists_bypass_the_parser_and_can_be_overridden(monkeypatch):
    weights = np.random.default_rng(0).integers(1, 9, 300).tolist()
    rows = orders(3000).iloc[:3000].assign(day=np.arange(3000) // 300, sku=np.arange(3000) % 300)
    rows[["day", "sku", "forecast", "profit"]].to_csv("history.csv", index=False)
    problem = {"class_path": "Knapsack", "init_args": {"weights": weights, "capacity": 100}}
    data = {"path": "history.csv", "problem": problem, "instance": "day", "item": "sku"}
    data |= {"predict": {"values": "profit"}, "item_order": list(map(str, range(300)))}
    Path("big.yaml").write_text(
        yaml.safe_dump({"data": {"class_path": "Table", "init_args": data}})
    )
    shown, parse = [], arguments.Parser.parse_args
    monkeypatch.setattr(
        arguments.Parser,
        "parse_args",
        lambda self, args, **kwargs: shown.append(" ".join(args)) or parse(self, args, **kwargs),
    )
    folder = fit("-c", "big.yaml", "--model=Regressor")
    saved = yaml.safe_load((folder / "config.yaml").read_text())["data"]["init_args"]
    assert saved["problem"]["init_args"]["weights"] == weights

    def load_of_a_day(*args):
        run("predict", "--ckpt_path", folder / "checkpoints/best.ckpt", *args)
        decided = np.genfromtxt(folder / "decisions.csv", delimiter=",", names=True)
        return decided["decision"][:300]

    assert load_of_a_day() @ weights == 100
    assert load_of_a_day("--data.problem.capacity=50") @ weights == 50
    assert all(len(text) < 2000 for text in shown) and not any("big.yaml" in t for t in shown)
    assert load_of_a_day(f"--data.problem.weights={[2] * 300}").sum() == 50


def test_the_datas_notes_close_the_summary(capsys, monkeypatch):
    monkeypatch.setattr(pno.SyntheticKnapsack, "notes", lambda self: ["Two days were dropped."])
    fit(*SMALL, "--then_test=true")
    assert capsys.readouterr().out.count("Two days were dropped.") == 1
