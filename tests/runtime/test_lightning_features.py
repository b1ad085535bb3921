"""Lightning's own tools work on a method, and what a checkpoint records is what ran."""

import numpy as np
import pytest
import torch
from helpers import Synthetic, Tensors, trainer
from lightning.pytorch import callbacks
from lightning.pytorch.tuner import Tuner

import pno_lightning as pno
from pno_lightning import migrations
from pno_lightning.checkpoint import KEY, read, read_record
from pno_lightning.spec import describe

LAST, BEST = "checkpoints/last.ckpt", "checkpoints/best.ckpt"


class History(callbacks.Callback):
    def __init__(self):
        self.steps, self.epochs, self.rates = [], [], []

    def on_train_epoch_start(self, trainer, pl_module):
        self.epochs.append(flat(pl_module))

    def on_train_batch_end(self, trainer, pl_module, *_):
        self.steps.append(flat(pl_module))
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])


def flat(method):
    return torch.nn.utils.parameters_to_vector(method.parameters()).detach().clone()


def run(method, data, *extra, **settings):
    history = History()
    trainer(enable_checkpointing=True, callbacks=[history, *extra], **settings).fit(method, data)
    return history


def test_stochastic_weight_averaging_gives_the_mean_of_the_epochs():
    method, swa = pno.SPOPlus(), callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=2)
    history = run(method, Tensors(), swa, max_epochs=4)
    mean = torch.stack(history.epochs[1:]).mean(dim=0)
    for each in (method, pno.Method.load_from_checkpoint(LAST)):
        torch.testing.assert_close(flat(each), mean)
    regrets = [pno.evaluate(path, split="val")["regret"] for path in (BEST, LAST)]
    assert regrets[0] <= regrets[1] == read_record(LAST)["scores"]["val"]["regret"]


def test_a_moving_average_is_what_is_scored_stored_and_returned():
    history, average = History(), callbacks.EMAWeightAveraging(decay=0.5)
    settings = {"accelerator": "cpu", "max_epochs": 2, "default_root_dir": "."}
    method = pno.fit(pno.SPOPlus(), Tensors(), callbacks=[history, average], **settings)
    expected = history.steps[0]
    for weights in history.steps[1:]:
        expected = (expected + weights) / 2
    torch.testing.assert_close(flat(pno.Method.load_from_checkpoint(LAST)), expected)
    assert torch.equal(flat(method), flat(pno.Method.load_from_checkpoint(BEST)))
    assert pno.evaluate(BEST, split="val")["regret"] == method.scores["val"]["regret"]


def test_settings_assigned_later_are_used_and_recorded():
    method, data = pno.QPTL(), Tensors()
    data.setup()
    method.learning_rate, method.gamma, method.backend = 0.02, 0.5, "highs"
    data.batch_size, data.seed = 8, 5
    history = run(method, data, max_epochs=1)
    assert history.rates == [0.02] * 8
    twin, twin_data = (kind.load_from_checkpoint(LAST) for kind in (pno.Method, pno.ProblemData))
    assert (twin.learning_rate, twin.gamma, twin.oracle.backend) == (0.02, 0.5, "highs")
    assert twin_data.batch_size == 8
    assert torch.equal(twin_data.samples("train").features, data.samples("train").features)
    method.backend = "native"
    assert method.oracle.backend == "native"


def test_the_rate_that_lr_find_chooses_is_used_and_recorded():
    method, data, history = pno.TwoStage(), Tensors(batch_size=2), History()
    training = trainer(enable_checkpointing=True, callbacks=[history], max_epochs=1)
    rate = Tuner(training).lr_find(method, datamodule=data, num_training=25).suggestion()
    training.fit(method, data)
    assert (
        set(history.rates) == {rate} == {read_record(LAST)["model"]["init_args"]["learning_rate"]}
    )
    assert rate != 1e-3


def test_a_resume_uses_and_records_another_rate():
    run(pno.SPOPlus(), Tensors(), max_epochs=1)
    history = History()
    resumed = trainer(enable_checkpointing=True, callbacks=[history])
    resumed.fit(pno.SPOPlus(learning_rate=0.05), Tensors(), ckpt_path=LAST)
    assert history.rates == pytest.approx([0.05] * 2)
    assert read_record(LAST)["model"]["init_args"]["learning_rate"] == 0.05


def test_only_what_was_used_is_recorded():
    class Doubled(pno.SPOPlus):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.learning_rate *= 2

    assert describe(Doubled(learning_rate=0.1))["init_args"]["learning_rate"] == 0.1
    weights = np.ones(3)
    problem = pno.Knapsack(weights, 2)
    weights *= 9
    assert describe(problem)["init_args"]["weights"] == [1, 1, 1]


@pytest.mark.parametrize("kind", [pno.SPOPlus, pno.BranchAndLearn])
def test_a_compiled_method_trains_as_the_plain_one(kind):
    scores = []
    for wrap in (lambda method: method, lambda method: torch.compile(method, backend="eager")):
        torch.manual_seed(0)
        method = pno.fit(wrap(kind()), Synthetic("values"), accelerator="cpu", max_epochs=1)
        scores.append(pno.evaluate(method))
    assert scores[0] == scores[1]


def test_lightnings_loading_keywords_are_taken():
    run(pno.SPOPlus(), Tensors(), max_epochs=1)
    usual = {"map_location": torch.device("cpu"), "strict": True, "weights_only": True}
    assert pno.SPOPlus.load_from_checkpoint(LAST, **usual).device.type == "cpu"
    assert pno.SPOPlus.load_from_checkpoint(LAST, "meta").device.type == "meta"
    assert Tensors.load_from_checkpoint(LAST, **usual).count == 61


def test_an_earlier_format_is_migrated_once_wherever_it_is_read(monkeypatch):
    run(pno.SPOPlus(), Tensors(), max_epochs=1)
    old = read(LAST)
    old[KEY]["format"] = 1
    torch.save(old, "old.ckpt")

    def shift(record, checkpoint):
        checkpoint["state_dict"]["predictor.mean"] += 1

    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, (2, shift)])
    mean, method = old["state_dict"]["predictor.mean"], pno.SPOPlus()
    trainer().test(method, Tensors(), ckpt_path="old.ckpt", verbose=False)
    for each in (method, pno.Method.load_from_checkpoint("old.ckpt")):
        assert torch.equal(each.predictor.mean, mean + 1)
    assert torch.equal(pno.Method.load_from_checkpoint(LAST).predictor.mean, mean)


def test_averaging_is_refused_where_there_are_no_weights():
    with pytest.raises(pno.InputError, match="Regressor has no weights to average"):
        run(pno.Regressor(), Tensors(), callbacks.EMAWeightAveraging())


def test_a_loss_of_nan_is_named_and_not_blamed_on_the_data():
    class Root(pno.GradientMethod):
        def loss(self, predicted, batch):
            return (-1 - predicted.square()).sqrt().mean(dim=1)

    data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
    with pytest.raises(pno.InputError, match=r"NaN in epoch 0: Root\.loss"):
        pno.fit(Root(), data, max_epochs=1)
