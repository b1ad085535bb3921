"""A run that stops, is killed or fills its disk loses nothing."""

import signal
import sys
from pathlib import Path

import pytest
import torch
from forking import forked
from helpers import QUIET, fit, trainer
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from scenarios import built, weights

import pno_lightning as pno
from pno_lightning.checkpoint import read

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def assert_resumes(name, unbroken, checkpoint):
    method, data = built(name, seed=1)
    trainer(max_epochs=3).fit(method, data, ckpt_path=checkpoint)
    torch.testing.assert_close(weights(method), weights(unbroken), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["Gumbel", "schedules", "cached", "IMLE", "B&L-C"])
def test_resuming_from_any_step(name):
    unbroken, data = built(name)
    each_step = ModelCheckpoint("steps", every_n_train_steps=1, save_top_k=-1)
    trainer(max_epochs=3, callbacks=[each_step], enable_checkpointing=True).fit(unbroken, data)
    for checkpoint in Path("steps").iterdir():
        assert_resumes(name, unbroken, checkpoint)


SETTINGS = ["--data=SyntheticKnapsack", "--data.train_samples=64", "--model=FenchelYoung"]
SETTINGS += [
    "--model.solve_ratio=0.5",
    "--model.final_learning_rate=1e-4",
    "--trainer.max_epochs=4",
]
KILLED_IN_MID_WRITE = """
import os, signal, torch
from pno_lightning.cli import main

def save(checkpoint, file, save=torch.save):
    if checkpoint["epoch"] == 2:
        file.write(b"PK"), file.flush(), os.kill(os.getpid(), signal.SIGKILL)
    save(checkpoint, file)

torch.save = save
main()
"""


@posix
def test_a_run_killed_in_mid_write_resumes_from_its_last_checkpoint():
    assert forked("-c", KILLED_IN_MID_WRITE, "fit", *SETTINGS, *QUIET).returncode == -signal.SIGKILL
    (last,) = Path("runs").glob("*/checkpoints/last.ckpt")
    assert read(last)["epoch"] == 1
    runs = fit("--ckpt_path", last), fit(*SETTINGS)
    for name in ("last", "best"):
        states = [read(run / "checkpoints" / f"{name}.ckpt")["state_dict"] for run in runs]
        torch.testing.assert_close(*states, atol=0, rtol=0)


@posix
def test_a_failing_write_leaves_the_last_good_checkpoint():
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    class FullDisk(Callback):
        def on_train_epoch_start(self, trainer, pl_module):
            if trainer.current_epoch:
                resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))

    try:
        with pytest.raises(pno.PnoError, match=r"can't write .*\.ckpt.*Make room"):
            trainer(callbacks=[FullDisk()], enable_checkpointing=True).fit(*built("SPO+ digits"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [read(path)["epoch"] for path in Path("checkpoints").iterdir()] == [0, 0]


def test_the_trainer_too_refuses_a_damaged_or_pickled_checkpoint():
    trainer(max_epochs=1, enable_checkpointing=True).fit(*built("SPOPlus"))
    Path("short.ckpt").write_bytes(Path("checkpoints/last.ckpt").read_bytes()[:5000])
    torch.save(read("checkpoints/last.ckpt") | {"extra": Callback()}, "pickled.ckpt")
    for name in ("short.ckpt", "pickled.ckpt"):
        with pytest.raises(pno.CheckpointError, match=f"{name} is cut short"):
            trainer().fit(*built("SPOPlus"), ckpt_path=name)
