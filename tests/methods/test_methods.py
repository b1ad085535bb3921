import copy
import math
import pickle

import pytest
import torch
from helpers import GRADIENT_METHODS, Tensors, trainer
from lightning.pytorch import Callback

import pno_lightning as pno
from pno_lightning.predictors import GumbelHead, SigmoidHead, SoftmaxHead
from pno_lightning.predictors.mlp import PairLinear
from pno_lightning.runtime.scores import random_scores, summarize

METHODS = [pno.TwoStage, pno.SPOPlus, pno.QPTL]
FORMS = {
    "knapsack": lambda **options: pno.MNISTKnapsack(**options),
    "matching": lambda **options: pno.MNISTMatching(**options),
    "concatenated": lambda **options: pno.MNISTMatching(concatenated=True, **options),
}


def fitted(method, data, **options):
    run = trainer(**options)
    run.fit(method, data)
    run.test(method, data, verbose=False)
    return method.scores["test"]


@pytest.mark.parametrize("kind", METHODS)
@pytest.mark.parametrize("form", FORMS)
def test_each_method_learns_each_form(kind, form, request):
    """Each back end meets each method, and each form, once."""
    backend = ["native", "gurobi", "highs"][(METHODS.index(kind) + [*FORMS].index(form)) % 3]
    if backend == "gurobi":
        request.getfixturevalue("gurobi")
    data = FORMS[form](source="digits", batch_size=4)
    method = kind(backend=backend, learning_rate=3e-3)
    scores = fitted(method, data, max_epochs=5)
    assert scores["regret"] < 0.75 * random_scores(data, "test", method.oracle)["regret"]


@pytest.mark.parametrize("kind", METHODS)
def test_varying_sizes_and_parameters(kind):
    method = kind(predictor=pno.MLP(hidden=[]), learning_rate=0.1)
    assert fitted(method, Tensors(batch_size=8), max_epochs=12)["quality"] > 0.96


def test_scores_are_regret_sample_by_sample_at_any_batch_size():
    method, data = pno.SPOPlus(), Tensors()
    scores = fitted(method, data, max_epochs=1)
    batch = next(iter(data.test_dataloader()))
    regret = pno.regret(method(batch.features), batch.true, method.oracle, **batch.known)
    assert scores["regret"] == regret.mean().item() > 0
    assert scores["optimum"] - scores["objective"] == pytest.approx(scores["regret"], abs=1e-12)
    assert scores["quality"] == pytest.approx(scores["objective"] / scores["optimum"], abs=1e-12)
    (logged,) = trainer().test(method, Tensors(eval_batch_size=7), verbose=False)
    assert logged == {f"test/{name}": value for name, value in scores.items()}


def test_zero_optimum_has_no_relative_regret():
    columns = {"regret": torch.ones(2), "objective": -torch.ones(2), "optimum": torch.zeros(2)}
    assert math.isnan(summarize(columns)["relative_regret"])


def test_scaling_comes_from_the_real_training_items():
    method, data = pno.TwoStage(), Tensors()
    fitted(method, data)
    train = data.splits["train"]
    assert torch.allclose(method.predictor.mean, train.features[train.known["mask"]].mean(dim=0))


def test_pair_layer_equals_a_layer_on_concatenated_edges():
    layer = PairLinear(4, 5, pno.Task(pno.BipartiteMatching(2, 3), [4], pairing="concatenate"))
    nodes = torch.randn(1, 5, 4)
    edges = torch.stack([torch.cat([a, b]) for a in nodes[0, :2] for b in nodes[0, 2:]])
    assert torch.allclose(layer(nodes)[0], edges @ layer.weight.T + layer.bias, atol=1e-6)


def test_classifier_heads():
    task = pno.Task(pno.Knapsack(), [1], classes=[0, 2, 9])
    outputs = torch.tensor([[[0.5, 0.2, 0.3]]]).log()
    assert SoftmaxHead(task)(outputs).item() == pytest.approx(3.1)
    assert SoftmaxHead(task, likeliest=True)(outputs).item() == 0
    assert SoftmaxHead(task).prediction_loss(
        outputs, torch.tensor([[9.0]])
    ).item() == pytest.approx(-math.log(0.3))
    sure = SigmoidHead(task).eval()(torch.tensor([[[20.0], [25.0]]]))
    assert sure[0, 0] < sure[0, 1]


@pytest.mark.parametrize("options", [{"criterion": "mse"}, {"estimate": "likeliest"}])
def test_two_stage_variants_learn(options):
    data = pno.MNISTKnapsack(source="digits", batch_size=4)
    assert fitted(pno.TwoStage(**options), data, max_epochs=5)["quality"] > 0.85


class Binary(Tensors):
    def load(self):
        task, splits = super().load()
        for samples in splits.values():
            samples.labels = (samples.labels > 4).float()
        task.classes = [0, 1]
        return task, splits


def test_binary_labels_get_binary_cross_entropy():
    method = pno.TwoStage(learning_rate=0.01)
    assert fitted(method, Binary(batch_size=8), max_epochs=8)["quality"] > 0.93
    assert isinstance(method.head, SigmoidHead)


def test_schedules_are_geometric(monkeypatch):
    gammas, rates = [], []
    solve = pno.Oracle.solve_regularized

    def spy(oracle, values, gamma, **known):
        gammas.append(gamma)
        return solve(oracle, values, gamma, **known)

    class Rates(Callback):
        def on_train_epoch_end(self, trainer, module):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    monkeypatch.setattr(pno.Oracle, "solve_regularized", spy)
    method = pno.QPTL(1, 0.01, gamma_unit=1, learning_rate=0.04, final_learning_rate=0.01)
    trainer(max_epochs=3, callbacks=[Rates()]).fit(method, Tensors(batch_size=99))
    assert gammas == pytest.approx([1, 0.1, 0.01])
    assert rates == pytest.approx([0.04, 0.02, 0.01])


@pytest.mark.parametrize("kind", [pno.SPOPlus, pno.QPTL])
@pytest.mark.parametrize("head", ["sigmoid", "gumbel"])
def test_other_heads_learn_and_evaluate_deterministically(kind, head):
    method = kind(head=head, final_tau=0.2, learning_rate=3e-3)
    data = pno.MNISTKnapsack(source="digits", batch_size=4)
    scores = fitted(method, data, max_epochs=8)
    assert scores["quality"] > 0.75
    assert trainer().test(method, data, verbose=False)[0]["test/regret"] == scores["regret"]
    assert head != "gumbel" or method.head.temperature == pytest.approx(0.2)


def test_gumbel_head_draws_classes_and_passes_the_soft_gradient():
    head = GumbelHead(pno.Task(pno.Knapsack(), [1], classes=[0, 2, 9]))
    outputs = torch.tensor([0.5, 0.2, 0.3]).log().repeat(1, 20000, 1).requires_grad_()
    head.temperature = 0.7
    torch.manual_seed(1)
    drawn = head(outputs)
    values, counts = drawn.unique(return_counts=True)
    assert values.tolist() == [0, 2, 9]
    assert (counts / 20000).tolist() == pytest.approx([0.5, 0.2, 0.3], abs=0.015)
    torch.manual_seed(1)
    soft = torch.nn.functional.gumbel_softmax(outputs, 0.7) @ head.classes
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), outputs) for v in (drawn, soft)))


def test_sigmoid_head_squashes_the_labels_of_spo_plus():
    method, data = pno.SPOPlus(head="sigmoid"), Tensors()
    trainer().fit(method, data)
    batch = next(iter(data.test_dataloader()))
    assert method.loss(batch.true.sigmoid(), batch).abs().max() < 1e-6


def test_pretraining_is_two_stage_and_then_gives_way():
    def weights(method, epochs):
        torch.manual_seed(0)
        trainer(max_epochs=epochs).fit(method, Tensors(batch_size=99))
        return method.state_dict()

    with pytest.warns(UserWarning, match="All 2 epochs are pre-training"):
        pretrained = weights(pno.QPTL(pretrain_epochs=2), 2)
    torch.testing.assert_close(pretrained, weights(pno.TwoStage(), 2), rtol=0, atol=0)
    seen = []

    class Watched(pno.QPTL):
        def loss(self, predicted, batch):
            seen.append((self.current_epoch, self.annealed(self.gamma, self.final_gamma)))
            return super().loss(predicted, batch)

    weights(Watched(final_gamma=0.25, pretrain_epochs=2), 5)
    assert seen == [(2, 1), (3, 0.5), (4, 0.25)]


def test_own_optimizer_keeps_its_rate():
    class Plain(pno.SPOPlus):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.0123)

    run = trainer()
    run.fit(Plain(), Tensors())
    assert run.optimizers[0].param_groups[0]["lr"] == 0.0123


def test_used_module_copies(backend):
    method, data = pno.SPOPlus(backend=backend), Tensors()
    trainer().fit(method, data)
    batch = next(iter(data.test_dataloader()))
    expected = method.decide(batch.features, **batch.known)
    for twin in (copy.deepcopy(method), pickle.loads(pickle.dumps(method))):
        assert torch.equal(twin.decide(batch.features, **batch.known), expected)


@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
@pytest.mark.parametrize("kind", METHODS)
def test_other_precisions(kind, precision):
    method, data = kind(learning_rate=0.01), Tensors(batch_size=8)
    exact = fitted(pno.SPOPlus(), data, max_epochs=1)["optimum"]
    scores = fitted(method, data, precision=precision, gradient_clip_val=5, max_epochs=5)
    assert scores["quality"] > 0.9
    assert scores["optimum"] == exact


class Spoiled(Tensors):
    def __init__(self, spoil):
        super().__init__()
        self.spoil = spoil

    def load(self):
        task, splits = super().load()
        self.spoil(task, splits["train"])
        return task, splits


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda _, s: s.features[40, 2].fill_(math.nan), "sample 40 of the train split.*item 2"),
        (lambda _, s: s.labels[41].fill_(math.inf), "sample 41 of the train split"),
        (
            lambda _, s: s.known["capacity"][42].fill_(-1),
            "sample 42 of the train split.*infeasible",
        ),
        (lambda _, s: s.known.update(capacity=torch.ones(3)), "capacity has 3 rows"),
        (lambda task, _: task.feature_shape.append(2), "the task says"),
        (lambda task, _: setattr(task, "predicts", "weights"), "predicts the objective"),
        (lambda task, _: setattr(task, "classes", [1, 2]), "sample 0 .*none of the classes"),
    ],
)
def test_bad_data(spoil, message):
    with pytest.raises(pno.InputError, match=message):
        trainer().fit(pno.SPOPlus(), Spoiled(spoil))


class Averaged(pno.GradientMethod):
    def loss(self, predicted, batch):
        return predicted.mean()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pno.TwoStage(head="gumbel"), "from `criterion`"),
        (lambda: pno.TwoStage(rebalance="up"), "labels in classes"),
        (lambda: pno.TwoStage(predictor=pno.DeepSets(), rebalance="up"), "whole problem-samples"),
        (lambda: pno.MIMODeepSets("spo_plus", criterion="mse"), "criterion has no effect"),
        (lambda: pno.SPOPlus(predictor=pno.CNN()), "needs images"),
        (lambda: pno.SPOPlus(predictor=pno.WordSimilarity()), "needs a matching"),
        (Averaged, "one value a problem-sample"),
        (lambda: pno.TwoStage("cross_entropy"), "labels in classes"),
        (lambda: pno.TwoStage("binary_cross_entropy"), "labels from 0 to 1"),
        (lambda: pno.TwoStage("mse", "likeliest"), "needs a classifier"),
        (lambda: pno.SPOPlus(predictor=torch.nn.Linear(3, 2)), "the predictor returned shape"),
        (lambda: pno.SPOPlus(learning_rate=1e30), "lower the learning rate"),
    ],
)
def test_bad_method(make, message):
    with pytest.raises(pno.InputError, match=message):
        trainer().fit(make(), Tensors())


VARIANTS = [
    *((kind, {}) for kind in GRADIENT_METHODS),
    (pno.PerturbedOptimizer, {"multiplicative": True, "head": "positive"}),
    (pno.FenchelYoung, {"multiplicative": True, "head": "positive"}),
    (pno.PerturbationGradient, {"central": False, "step": 0.1}),
    (pno.Contrastive, {"hardest": True}),
    (pno.SPOPlus, {"relaxed": True}),
    (pno.SPOPlus, {"solve_ratio": 0.1}),
    (pno.ListwiseRanking, {"solve_ratio": 0.0}),
]


@pytest.mark.parametrize(("kind", "settings"), VARIANTS)
@pytest.mark.parametrize("benchmark", [pno.SyntheticShortestPath, pno.SyntheticKnapsack])
def test_each_method_lowers_regret(kind, settings, benchmark):
    if kind is pno.CaVE and benchmark is pno.SyntheticKnapsack:
        pytest.skip("a knapsack's rows are seldom tight, so its cones say little")
    data = benchmark(train_samples=160, test_samples=100, noise=0.1, batch_size=16)
    method = kind(learning_rate=0.003, **settings)
    before = trainer().test(method, data, verbose=False)[0]
    trainer(max_epochs=8, limit_val_batches=0).fit(method, data)
    after = trainer().test(method, data, verbose=False)[0]
    assert after["test/regret"] < 0.8 * before["test/regret"]
    assert after["test/worst_regret"] >= after["test/regret"]


def test_caching_is_refused_where_constraints_vary():
    with pytest.raises(pno.InputError, match="solve_ratio needs samples that share"):
        trainer().fit(pno.SPOPlus(solve_ratio=0.5), Tensors())
