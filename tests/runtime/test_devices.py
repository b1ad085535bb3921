"""What runs on a GPU. Its torch code is checked on the CPU too."""

import json

import pytest
import torch
from forking import forked
from helpers import ROOT, trainer
from scenarios import SCENARIOS, built
from torch.utils import backend_registration

import pno_lightning as pno

CUDA = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=CUDA)])
@pytest.mark.parametrize("capacity", [0, 0.5, 3, 4.5, 20])
@pytest.mark.parametrize("gamma", [1e-9, 0.1, 3])
def test_top_k_in_torch_matches_the_kernels(device, capacity, gamma):
    problem = pno.Knapsack(2, 2 * capacity)
    values, upstream = torch.randn(2, 60, 8, dtype=torch.float64) + 0.5
    values[:20] = values[:20].round()
    mask, oracle = upstream > -0.5, pno.Oracle(problem)
    moved = values.to(device, copy=True).requires_grad_()
    decisions = problem.solve_on_device(moved.detach(), mask.to(device))
    assert torch.equal(decisions.cpu(), oracle.solve(values, mask=mask))
    points = problem.regularize_on_device(moved, gamma, mask.to(device))
    expected = oracle.solve_regularized(values.requires_grad_(), gamma, mask=mask)
    torch.testing.assert_close(points.cpu(), expected, atol=1e-9, rtol=0)
    points.backward(upstream.to(device))
    expected.backward(upstream)
    # The first rows have ties, where the derivative has a kink.
    torch.testing.assert_close(moved.grad[20:].cpu(), values.grad[20:], atol=1e-6, rtol=1e-9)


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch can't register a device from Python",
)
def test_every_method_keeps_the_rules_of_a_pretend_accelerator():
    result = forked(ROOT / "tests" / "accelerator.py")
    assert result.returncode == 0, result.stderr[-3000:]
    found = json.loads(result.stdout.splitlines()[-1])
    careless = " ".join(found.pop("Careless"))
    assert all(rule in careless for rule in ("mixed devices", "float64", "collective on a CPU"))
    assert found == {name: [] for name in SCENARIOS}


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("name", [pytest.param(name, marks=CUDA) for name in SCENARIOS])
def test_each_method_on_a_gpu_scores_as_on_the_cpu(name, precision):
    method, data = built(name)
    trainer(accelerator="cuda", devices=1, precision=precision).fit(method, data)
    on_gpu = trainer(accelerator="cuda", devices=1, precision=precision).test(method, data)
    assert on_gpu[0] == pytest.approx(trainer().test(method, data)[0], rel=0.02, abs=1e-4)
