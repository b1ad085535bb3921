"""Every method passes the public checks, and each check can fail."""

import random
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from helpers import METHODS, trainer
from scenarios import DETERMINISTIC, SCENARIOS, built

import pno_lightning as pno
from pno_lightning.data import optima
from pno_lightning.runtime.pair import on_two_processes


def test_every_method_has_a_scenario():
    assert {type(built(name)[0]) for name in SCENARIOS} == set(METHODS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_method_fits_reloads_resumes_and_runs_on_two_processes(name):
    method, data = SCENARIOS[name]
    data = partial(data, batch_size=16, eval_batch_size=4)
    pno.check_method(method, data, draws_noise=name not in DETERMINISTIC)


def test_two_processes_resume_exactly_share_the_cores_and_fail_together():
    from scenarios import resume_and_fail

    first, second = on_two_processes(resume_and_fail, 200)
    for rank in (first, second):
        torch.testing.assert_close(rank["resumed"], rank["unbroken"], atol=0, rtol=0)
        assert rank["threads"] <= max(1, rank["cores"] // 2)
    assert first["errors"] == second["errors"]
    assert all("it broke on the second process" in error for error in first["errors"])
    assert {"train", "val"} == {error.split()[4] for error in first["errors"]}


def test_two_processes_keep_and_find_their_true_optima():
    def job():  # local, so that it is sent whole
        def fitted(twins=False, **changed):
            """How many training samples this rank solved."""
            data = pno.SyntheticRouting(6, train_samples=8, val_samples=1, **changed)
            data.setup()
            train = data.splits["train"]
            if twins:  # both ranks then write the same file
                train.labels[4:] = train.labels[:4]
            with mock.patch("pno_lightning.data.samples.solved_in_pieces", wraps=solve) as solving:
                trainer(max_epochs=1, devices=2, strategy="ddp").fit(pno.TwoStage(), data)
            assert torch.equal(
                train.solutions * 1.0, pno.Oracle(data.task.problem).solve(train.labels)
            )
            return sum(
                len(call.args[1]) for call in solving.call_args_list if len(call.args[1]) > 1
            )

        def damage_one():
            if torch.distributed.get_rank() == 0:
                file = min(Path("kept").glob("*-4-*"))
                file.write_bytes(file.read_bytes()[:99])
            torch.distributed.barrier()

        solve = optima.solved_in_pieces
        with mock.patch.dict("os.environ", PNO_OPTIMA="kept"), mock.patch.object(optima, "SLOW", 0):
            solved = {"first": fitted(), "again": fitted()}
            damage_one()
            solved |= {"damaged": fitted(), "mended": fitted()}
            solved |= {"other model": fitted(capacity=15), "other data": fitted(degree=2)}
            return solved | {"twins": fitted(True, seed=1), "twins again": fitted(True, seed=1)}

    first, second = on_two_processes(job, 200)
    solved = {run: first[run] + second[run] for run in first}
    assert solved.pop("twins") in (4, 8)  # the slower may already find the other's file
    assert solved == dict.fromkeys(["again", "mended", "twins again"], 0) | {
        "first": 8,
        "damaged": 4,
        "other model": 8,
        "other data": 8,
    }
    assert not list(Path("kept").glob(".*"))


def faulty(fault):
    class Faulty(pno.GradientMethod):  # local, as a notebook's is: no worker can import it
        shift = 0.0

        def forward(self, features, mask=None):
            return super().forward(features, mask) + self.shift * torch.arange(40.0)

        def loss(self, predicted, batch):
            errors = (predicted - batch.true).square().mean(dim=1)
            if fault == "reload":
                self.shift = 9.0
            elif fault == "exact resume":
                return errors * random.random()
            elif fault == "two processes":
                return errors * errors.detach().mean()
            return errors * (fault != "gradient")

        def on_train_end(self):
            if fault == "fit":
                next(self.parameters()).data.fill_(torch.nan)

    return Faulty


@pytest.mark.parametrize("fault", ["fit", "gradient", "reload", "exact resume", "two processes"])
def test_each_check_can_fail(fault):
    with pytest.raises(AssertionError, match=f"The check '{fault}' failed"):
        pno.check_method(faulty(fault))


def test_the_checks_reach_past_pretraining_and_into_an_epoch():
    class Counting(pno.GradientMethod):
        steps = 0

        def loss(self, predicted, batch):
            self.steps += 1
            return (predicted - batch.true + self.steps).square().mean(dim=1)

    class ByEpoch(Counting):
        def on_train_epoch_start(self):
            self.steps = 0

    for method in (Counting(pretrain_epochs=3), ByEpoch()):
        with pytest.raises(AssertionError, match="'exact resume' failed"):
            pno.check_method(method, processes=1)


def test_a_method_on_a_bare_module_passes():
    pno.check_method(pno.SPOPlus(predictor=torch.nn.Linear(5, 40)), processes=1)


def test_a_users_own_instance_passes_and_is_left_alone(tmp_path):
    method, state = faulty(None)(learning_rate=0.01), torch.get_rng_state()
    pno.check_method(method)
    assert not hasattr(method, "task") and not list(tmp_path.iterdir())
    assert torch.equal(state, torch.get_rng_state())
