"""Two gloo processes on loopback give the answers of one."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from forking import forked
from helpers import QUIET, ROOT, evaluate, fit, orders, python, run, trainer
from lightning.pytorch.strategies import FSDPStrategy
from scenarios import built, weights

import pno_lightning as pno
from pno_lightning.checkpoint import read
from pno_lightning.runtime.trainers import refuse_unsupported

SCRIPT = ROOT / "tests" / "scenarios.py"


def fitted_alone(name):
    return pno.fit(*built(name), max_epochs=3, accelerator="cpu")


def test_the_launching_process_gets_the_fitted_model_back():
    result = python(SCRIPT, "spawn")
    assert result.returncode == 0, result.stderr[-3000:]
    returned, scores, decisions = torch.load("spawned.pt")
    torch.testing.assert_close(returned, weights(fitted_alone("SPO+ digits")), atol=1e-5, rtol=0)
    assert scores["val"]["quality"] > 0.7
    assert decisions.sum(dim=1).tolist() == [3, 3, 3]


def test_two_torchrun_nodes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def node(rank):
        launch = f"--nnodes=2 --node-rank={rank} --master-addr=127.0.0.1 --master-port={port}"
        return forked("-m", "torch.distributed.run", *launch.split(), SCRIPT, "node")

    with ThreadPoolExecutor() as pool:
        for result in pool.map(node, (0, 1)):
            assert result.returncode == 0, result.stderr[-3000:]
    ranks = [torch.load(f"rank{rank}.pt") for rank in (0, 1)]
    torch.testing.assert_close(*ranks, atol=0, rtol=0)
    for name, (shared, scores) in ranks[0].items():
        torch.testing.assert_close(shared, weights(fitted_alone(name)), atol=1e-5, rtol=0)
        alone = pno.evaluate(f"{name}/checkpoints/best.ckpt", built(name)[1])
        assert scores == pytest.approx({key: alone[key] for key in scores}, abs=1e-9, rel=0)


@pytest.mark.parametrize("config", ["ddp_cpu", "ddp_spawn_cpu"])
def test_the_command_line(config):
    orders(41).sample(frac=1, random_state=0).to_csv("history.csv", index=False)
    settings = ["-c", ROOT / "examples/orders.yaml", "--model=SPOPlus", "--trainer.max_epochs=2"]
    several = ["-c", ROOT / "configs" / "trainer" / f"{config}.yaml", *QUIET]
    own = ["--data.batch_size=4", "--then_test=true", "--trainer.default_root_dir=two"]
    result = forked("-m", "pno_lightning", "fit", *settings, *several, *own)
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
    result = forked("-m", "pno_lightning", *predict, *several, "--output=two.csv")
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
