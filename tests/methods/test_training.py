"""Optimisers, schedules, trained predictors, and settings that are too large."""

import copy
import inspect
from functools import partial

import pytest
import torch
from helpers import METHODS, Synthetic, Tensors, fit, trainer
from lightning.pytorch import Callback
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.tuner import Tuner
from torch import nn, optim
from torch.optim import lr_scheduler

import pno_lightning as pno
from pno_lightning.checkpoint import read
from pno_lightning.losses.named import LOSSES
from pno_lightning.spec import describe

LAST = "checkpoints/last.ckpt"


class Watch(Callback):
    """Notes each step's settings, and can stop after the first epoch."""

    def __init__(self, stops=False):
        self.stops, self.groups = stops, []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.groups.append(dict(optimizer.param_groups[0]))

    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop = self.stops


def watched(method, stops=False, ckpt_path=None, **options):
    torch.manual_seed(0)
    run = trainer(callbacks=[watch := Watch(stops)], enable_checkpointing=stops, **options)
    run.fit(method, Tensors(), ckpt_path=ckpt_path)
    return watch.groups


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_an_own_optimizer_and_scheduler_step_as_in_a_plain_loop():
    network = nn.Linear(3, 1)
    twin, data = copy.deepcopy(network), Tensors()
    optimizer, scheduler = (
        partial(optim.SGD, momentum=0.5),
        partial(lr_scheduler.StepLR, step_size=1),
    )
    method = pno.SPOPlus(
        predictor=network, learning_rate=1e-4, optimizer=optimizer, scheduler=scheduler
    )
    watched(method)
    optimizer, batches = optimizer(twin.parameters(), 1e-4), data.train_dataloader()
    scheduler = scheduler(optimizer)
    for _ in range(2):
        for batch in batches:
            optimizer.zero_grad()
            predicted = twin(batch.features)[..., 0]
            pno.spo_plus(predicted, batch.true, method.oracle, **batch.known).mean().backward()
            optimizer.step()
        scheduler.step()
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": optim.RMSprop, "scheduler": partial(lr_scheduler.ExponentialLR, gamma=0.5)},
        {
            "optimizer": lambda weights: optim.SGD(weights, lr=0.02, momentum=0.9),
            "scheduler": lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 3),
        },
        {"scheduler": partial(lr_scheduler.OneCycleLR, max_lr=0.01, total_steps=6)},
        {"scheduler": partial(lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.99)},
    ],
)
def test_they_rebuild_from_a_checkpoint_and_resume_exactly(settings):
    torch.manual_seed(0)
    unbroken = pno.SPOPlus(**settings)
    rates = [group["lr"] for group in watched(unbroken, max_epochs=3)]
    assert len(set(rates)) > 1
    watched(pno.SPOPlus(**settings), stops=True, max_epochs=3)
    watched(resumed := pno.Method.load_from_checkpoint(LAST), ckpt_path=LAST, max_epochs=3)
    assert_same(resumed.state_dict(), unbroken.state_dict())
    with pytest.raises(pno.InputError, match="can't resume with another"):
        watched(pno.SPOPlus(), ckpt_path=LAST)


def test_they_come_from_the_command_line():
    settings = ["--data=SyntheticKnapsack", "--data.train_samples=8", "--data.val_samples=2"]
    settings += ["--model=SPOPlus", "--model.optimizer=SGD", "--model.optimizer.lr=0.04"]
    settings += ["--model.scheduler=ExponentialLR", "--model.scheduler.gamma=0.5"]
    first = fit(*settings, "--model.optimizer.momentum=0.3", "--trainer.max_epochs=1")
    stored = read(fit("--ckpt_path", first / LAST, "--trainer.max_epochs=2") / LAST)
    (group,) = stored["optimizer_states"][0]["param_groups"]
    assert (group["lr"], group["momentum"]) == (0.01, 0.3)


def test_a_checkpoint_imports_no_optimizer():
    with pytest.raises(pno.CheckpointError, match="never imports"):
        watched(pno.SPOPlus(optimizer=pno.Recipe("this.Optimizer")))


def test_the_optimizer_follows_its_settings():
    watched(pno.SPOPlus(), stops=True)
    groups = watched(pno.SPOPlus(learning_rate=0.05, weight_decay=0.2), ckpt_path=LAST)
    assert {(group["lr"], group["weight_decay"]) for group in groups} == {(0.05, 0.2)}
    method = pno.SPOPlus()
    method.learning_rate = 0.007
    assert watched(method)[0]["lr"] == 0.007


def test_a_new_rate_keeps_the_place_in_a_schedule():
    halving = partial(pno.SPOPlus, scheduler=partial(lr_scheduler.ExponentialLR, gamma=0.5))
    watched(halving(), stops=True)
    groups = watched(halving(learning_rate=0.08), ckpt_path=LAST, max_epochs=3)
    assert [group["lr"] for group in groups] == pytest.approx([0.04, 0.04, 0.02, 0.02])


def test_lr_find_tries_its_rates_and_its_choice_is_used():
    method, run = pno.TwoStage(final_learning_rate=1e-4), trainer(callbacks=[watch := Watch()])
    finder = Tuner(run).lr_find(method, datamodule=Tensors(batch_size=2), num_training=20)
    assert finder.results["loss"][-1] != finder.results["loss"][0]
    run.fit(method, Tensors())
    assert watch.groups[-4]["lr"] == method.learning_rate == finder.suggestion()
    assert describe(method)["init_args"]["learning_rate"] == method.learning_rate


def test_epsilon_comes_from_unscaled_gradients():
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256))
    exact, mixed = watched(pno.SPOPlus()), watched(pno.SPOPlus(), plugins=[plugin])
    assert mixed[-1]["eps"] == pytest.approx(exact[-1]["eps"], rel=0.3)


@pytest.mark.parametrize("make", [pno.MLP, lambda: nn.Linear(3, 1)])
def test_a_trained_predictor_is_copied_with_its_weights(make):
    given, features = make(), Tensors().samples("test").features
    watched(first := pno.TwoStage(predictor=given))
    before = copy.deepcopy(first.state_dict())
    for handed in (first.predictor, given):
        second = pno.SPOPlus(predictor=handed)
        watched(second, max_epochs=0)
        assert_same(second(features), first(features))
        watched(second)
        assert not torch.equal(second(features), first(features))
        assert_same(first.state_dict(), before)


def test_one_new_predictor_serves_two_methods_and_a_trained_one_must_fit():
    shared = pno.MLP([3])
    first, second = pno.TwoStage(predictor=shared), pno.SPOPlus(predictor=shared)
    watched(first)
    before = copy.deepcopy(first.state_dict())
    watched(second)
    assert_same(first.state_dict(), before)
    with pytest.raises(pno.InputError, match=r"trained predictor has feature_shape \[3\]"):
        trainer().fit(pno.SPOPlus(predictor=shared), Synthetic("values"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pno.FenchelYoung(draws=10**9), "1,000,000,000 draws"),
        (lambda: pno.IMLE(draws=10**9), "1,000,000,000 draws"),
        (lambda: pno.ScoreFunction(pairs=10**9), "pairs"),
        (lambda: pno.Hedged(candidates=10**9), "Lower candidates"),
        (lambda: pno.Contrastive(pool_size=10**9), "Lower pool_size"),
        (lambda: pno.SPOPlus(predictor=pno.MLP([10**5, 10**5])), "weights, over the limit"),
        (lambda: pno.MIMODeepSets(hidden=[10**9]), "weights, over the limit"),
        (lambda: pno.SPOPlus(optimizer=partial(optim.SGD, lr=0.1), learning_rate=0.2), "only one"),
        (lambda: pno.SPOPlus(predictor=nn.Sequential(pno.MLP())), r"torch.compile\(method\)"),
        (lambda: pno.SPOPlus(optimizer="SGD"), "the Optimizer class itself"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(pno.InputError, match=message):
        trainer().fit(make(), Synthetic("values"))


def test_a_regressor_has_no_gradient_to_clip():
    with pytest.raises(pno.InputError, match="leave out gradient_clip_val"):
        trainer(gradient_clip_val=1).fit(pno.Regressor(), Synthetic("values"))


def test_help_shows_every_setting():
    for kind in METHODS:
        for name in describe(kind.__new__(kind))["init_args"]:
            assert f"\n    {name}: " in inspect.cleandoc(kind.__doc__), (kind, name)


def test_a_named_loss_has_its_method_s_defaults():
    kinds = {kind.__name__.lower(): kind for kind in METHODS}
    for name, loss in LOSSES.items():
        method = kinds[name.replace("_", "")]()
        for setting in list(inspect.signature(loss).parameters.values())[2:]:
            assert getattr(method, setting.name) == setting.default
