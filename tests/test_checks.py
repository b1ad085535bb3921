"""Every method passes the public checks, and each check can fail."""

import random
from functools import partial

import pytest
import torch
from helpers import METHODS
from scenarios import DETERMINISTIC, SCENARIOS, built

import pno_lightning as pno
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
            return errors

        def on_train_end(self):
            if fault == "fit":
                next(self.parameters()).data.fill_(torch.nan)

    return Faulty


@pytest.mark.parametrize("fault", ["fit", "reload", "exact resume", "two processes"])
def test_each_check_can_fail(fault):
    with pytest.raises(AssertionError, match=f"The check '{fault}' failed"):
        pno.check_method(faulty(fault))


def test_a_users_own_instance_passes_and_is_left_alone(tmp_path):
    method, state = faulty(None)(learning_rate=0.01), torch.get_rng_state()
    pno.check_method(method)
    assert not hasattr(method, "task") and not list(tmp_path.iterdir())
    assert torch.equal(state, torch.get_rng_state())
