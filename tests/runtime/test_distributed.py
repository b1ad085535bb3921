"""Two gloo processes on loopback give the answers of one."""

import contextlib
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import METHODS, QUIET, ROOT, evaluate, fit, orders, python, run, trainer
from lightning.pytorch.strategies import FSDPStrategy
from scenarios import DETERMINISTIC, SCENARIOS, built, weights

import pno_lightning as pno
from pno_lightning.checkpoint import read
from pno_lightning.runtime.trainers import refuse_unsupported

SCRIPT = ROOT / "tests" / "scenarios.py"


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """The folder of every scenario's run on two processes, and what each process found."""
    folder = tmp_path_factory.mktemp("ranks")
    with contextlib.chdir(folder):
        result = python(SCRIPT, 1)
    assert result.returncode == 0, result.stderr[-3000:]
    return folder, [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]


def test_every_method_has_a_scenario():
    assert {type(built(name)[0]) for name in SCENARIOS} == set(METHODS)


def assert_matches_one_process(name, folder, ranks):
    shared, scores, decided = ranks[0][name]
    torch.testing.assert_close(ranks[1][name], ranks[0][name], atol=0, rtol=0, equal_nan=True)
    method, data = built(name)
    if name in DETERMINISTIC:
        trainer(max_epochs=3).fit(method, data)
        torch.testing.assert_close(weights(method), shared, atol=1e-5, rtol=0)
    trainer().test(method, data, ckpt_path=folder / f"{name}.ckpt", verbose=False)
    assert method.scores["test"] == pytest.approx(scores, abs=1e-9, rel=0)
    trainer().predict(method, data)
    assert decided["index"].tolist() == list(
        range(len(data.splits.get("predict") or data.samples("test")))
    )
    torch.testing.assert_close(method.sample_results, decided)


@pytest.mark.parametrize("name", SCENARIOS)
def test_two_processes_match_one(two, name):
    assert_matches_one_process(name, *two)


def test_two_processes_resume_exactly_and_share_the_cores(two):
    for rank in two[1]:
        torch.testing.assert_close(rank["resumed"], rank["dropout"][0], atol=0, rtol=0)
        assert rank["threads"] <= max(1, os.cpu_count() // 2)


def test_an_error_on_one_process_ends_both(two):
    first, second = (rank["errors"] for rank in two[1])
    assert first == second
    assert all("it broke on the second process" in error for error in first)
    assert {"train", "val"} == {error.split()[4] for error in first}


def test_the_launching_process_gets_the_fitted_model_back(two):
    result = python(SCRIPT, "spawn")
    assert result.returncode == 0, result.stderr[-3000:]
    returned, scores, decisions = torch.load("spawned.pt")
    torch.testing.assert_close(returned, two[1][0]["SPO+ digits"][0], atol=1e-5, rtol=0)
    assert scores["val"]["quality"] > 0.7
    assert decisions.sum(dim=1).tolist() == [3, 3, 3]


def test_two_torchrun_nodes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def node(rank):
        launch = f"--nnodes=2 --node-rank={rank} --master-addr=127.0.0.1 --master-port={port}"
        return python("-m", "torch.distributed.run", *launch.split(), SCRIPT, 2)

    with ThreadPoolExecutor() as pool:
        for result in pool.map(node, (0, 1)):
            assert result.returncode == 0, result.stderr[-3000:]
    ranks = [torch.load(f"rank{rank}.pt") for rank in (0, 1)]
    for name in ranks[0]:
        assert_matches_one_process(name, Path(), ranks)


@pytest.mark.parametrize("config", ["ddp_cpu", "ddp_spawn_cpu"])
def test_the_command_line(config):
    orders(41).sample(frac=1, random_state=0).to_csv("history.csv", index=False)
    settings = ["-c", ROOT / "examples/orders.yaml", "--model=SPOPlus", "--trainer.max_epochs=2"]
    several = ["-c", ROOT / "configs" / "trainer" / f"{config}.yaml", *QUIET]
    own = ["--data.batch_size=4", "--then_test=true", "--trainer.default_root_dir=two"]
    result = python("-m", "pno_lightning", "fit", *settings, *several, *own)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("random choice") == 2
    one, (two,) = fit(*settings, "--data.batch_size=8"), Path("two").iterdir()
    states = [read(folder / "checkpoints/last.ckpt")["state_dict"] for folder in (one, two)]
    torch.testing.assert_close(*states, atol=1e-5, rtol=0)
    assert json.loads((two / "test.json").read_text())["regrets"] == evaluate(two)["regrets"]
    logged = (two / "metrics.csv").read_text()
    assert "train/loss" in logged and "test/regret" in logged
    assert "Warning" not in result.stderr and ".py:" not in result.stderr
    predict = ["predict", "--ckpt_path", two / "checkpoints/best.ckpt", "--data.eval_batch_size=7"]
    result = python("-m", "pno_lightning", *predict, *several, "--output=two.csv")
    assert result.returncode == 0, result.stderr
    run(*predict, "--output=one.csv")
    assert Path("one.csv").read_text() == Path("two.csv").read_text()


def test_what_would_give_wrong_results_is_refused():
    with pytest.raises(pno.InputError, match="would round the true values"):
        trainer(precision="bf16-true").fit(*built("SPOPlus"))
    with pytest.raises(pno.InputError, match=r"FSDPStrategy is not supported.*Use ddp"):
        refuse_unsupported(SimpleNamespace(strategy=FSDPStrategy()))  # a Trainer would need a GPU


@pytest.mark.parametrize("name", ["ListwiseRanking", "two-stage flow", "B&L-C"])
def test_mixed_precision_leaves_scores_alone(name):
    method, data = built(name)
    trainer(precision="bf16-mixed").fit(method, data)
    mixed, full = (trainer(precision=p).test(method, data) for p in ("bf16-mixed", "32-true"))
    assert mixed == full
