"""Each loss under shared, known and quadratic terms, against its definition on every decision."""

import itertools

import numpy as np
import pytest
import torch

import pno_lightning as pno

POINTS = torch.tensor([x for x in itertools.product([0, 1], repeat=4) if sum(x) <= 2]).double()
SHARING = torch.tensor([[1.0, 0], [-1, 0], [0, 2], [0.5, 1]]).double()
KNOWN, FEE = torch.tensor([0.3, 0.9, -0.6, 0.1]).double(), [1.0, 0, 0, -1]


@pytest.fixture(params=["max", "min"])
def sense(request):
    return request.param


@pytest.fixture(params=[0.0, 0.4], ids=["linear", "quadratic"])
def case(request, sense):
    sign, curve = 1 if sense == "max" else -1, request.param * (np.eye(4) + 0.5)
    rows, columns = SHARING.nonzero().T.tolist()
    parameters = {
        "price": {"shape": [2], "objective": [rows, columns, SHARING[rows, columns].tolist()]},
        "step": {"shape": [], "objective": [range(4), [0] * 4, FEE]},
    }
    problem = pno.ParametricProblem(
        [[1] * 4], [2], sense=sense, upper=1, integer=True, known=KNOWN, constant=9,
        quadratic=-sign * curve, parameters=parameters,
    )  # fmt: skip
    (predicted, true), fee = torch.randn(2, 6, 2).double(), torch.randn(6).double()

    def worths(values):
        costs = values @ SHARING.T + KNOWN + fee[:, None] * torch.tensor(FEE)
        return sign * costs @ POINTS.T - ((POINTS @ torch.tensor(curve)) * POINTS).sum(1) / 2

    return pno.Oracle(problem), predicted.requires_grad_(), true, {"step": fee}, worths


def test_losses_match_their_definitions(case):
    oracle, predicted, true, known, worths = case
    seeming, real = worths(predicted), worths(true)
    best, chosen = (own.argmax(1, keepdim=True) for own in (real, seeming))
    shifted, achieved = 2 * seeming - real, real.gather(1, chosen)[:, 0]
    lead, nudged = seeming - seeming.gather(1, best), (seeming + 3 * real).argmax(1, keepdim=True)
    moved = (seeming.gather(1, chosen) - seeming.gather(1, nudged))[:, 0] / 3
    pool = {"pool": POINTS}
    expected = [
        (pno.spo_plus, {}, shifted.amax(1) - shifted.gather(1, best)[:, 0]),
        (
            pno.perturbation_gradient,
            {"step": 0.5},
            2 * ((seeming - real / 2).amax(1) - seeming.amax(1)),
        ),
        (pno.blackbox, {"step": 3}, moved - moved.detach() - achieved),
        (pno.fenchel_young, {"sigma": 1e-12, "draws": 2}, lead.amax(1)),
        (pno.contrastive, pool, lead.mean(1)),
        (pno.contrastive, pool | {"hardest": True}, lead.amax(1)),
        (pno.pointwise_ranking, pool, (seeming - real).square().mean(1)),
        (pno.pairwise_ranking, pool, lead.relu().sum(1) / (len(POINTS) - 1)),
        (pno.listwise_ranking, pool, -(real.softmax(1) * seeming.log_softmax(1)).sum(1)),
    ]
    for loss, settings, definition in expected:
        found = loss(predicted, true, oracle, known=known, **settings)
        gradients = [
            torch.autograd.grad(v.sum(), predicted, retain_graph=True) for v in (found, definition)
        ]
        torch.testing.assert_close(
            (found, gradients[0]), (definition, gradients[1]), msg=loss.__name__
        )
    for score in (pno.regret, pno.worst_regret):
        torch.testing.assert_close(
            score(predicted, true, oracle, known=known), real.amax(1) - achieved
        )
    torch.testing.assert_close(pno.identity(predicted, true, oracle, known=known), -achieved)


def test_qptl_has_the_true_gradient(case):
    oracle, predicted, true, known, _ = case
    assert torch.autograd.gradcheck(
        lambda v: pno.qptl(v, true, oracle, 0.7, known=known), predicted
    )
