import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import DIGITS, Tensors, evaluate, fit, run, trainer

import pno_lightning as pno
from pno_lightning.checkpoint import KEY, read, read_record


def saved(method, data, **options):
    training = trainer(enable_checkpointing=True, **options)
    training.fit(method, data)
    return Path(training.checkpoint_callback.best_model_path)


def test_a_checkpoint_alone_rebuilds_model_and_data():
    method = pno.QPTL(np.float64(0.5), predictor=pno.MLP((7, 5), dropout=0.1))
    data = pno.MNISTMatching(2, np.int64(3), concatenated=True, source="digits", noise=9, seed=3)
    last = saved(method, data).with_name("last.ckpt")
    assert torch.load(last, weights_only=True)[KEY]["format"] == 2
    twin, twin_data = (
        pno.Method.load_from_checkpoint(last),
        pno.ProblemData.load_from_checkpoint(last),
    )
    batch, twin_batch = (next(iter(each.test_dataloader())) for each in (data, twin_data))
    assert (type(twin), twin.gamma) == (pno.QPTL, 0.5)
    assert torch.equal(twin.eval()(twin_batch.features), method.eval()(batch.features))
    assert pno.QPTL.load_from_checkpoint(last, backend="highs").oracle.backend == "highs"
    with pytest.raises(pno.CheckpointError, match="not a SPOPlus"):
        pno.SPOPlus.load_from_checkpoint(last)


@pytest.mark.parametrize("kind", [pno.SPOPlus, pno.Regressor])
@pytest.mark.parametrize("short", [{"check_val_every_n_epoch": 5}, {"max_steps": 1}])
def test_a_run_too_short_to_validate_keeps_its_last_weights_as_the_best(kind, short):
    data = pno.SyntheticKnapsack(train_samples=64, val_samples=8, items=8)
    method = pno.fit(kind(), data, max_epochs=2, default_root_dir="run", **short)
    regret = pno.evaluate(method, data, "val")["regret"]
    assert method.scores["val"]["regret"] == regret
    assert read_record("run/checkpoints/best.ckpt")["scores"]["val"]["regret"] == regret
    assert pno.evaluate("run/checkpoints/best.ckpt", data, "val")["regret"] == regret


def test_defaults_are_written_out():
    record = read_record(saved(pno.SPOPlus(), Tensors()))
    assert record["model"]["init_args"]["learning_rate"] == 1e-3
    assert record["model"]["init_args"]["predictor"]["init_args"]["hidden"] == [200]
    assert record["data"]["init_args"]["batch_size"] == 32


def test_plain_module_is_given_again():
    method = pno.SPOPlus(predictor=torch.nn.Linear(3, 1))
    last = saved(method, Tensors()).with_name("last.ckpt")
    with pytest.raises(pno.CheckpointError, match="Linear object"):
        pno.SPOPlus.load_from_checkpoint(last)
    twin = pno.SPOPlus.load_from_checkpoint(last, predictor=torch.nn.Linear(3, 1))
    assert torch.equal(twin.predictor.module.weight, method.predictor.module.weight)


def test_best_has_the_least_validation_regret_and_last_the_last_epoch():
    folder = fit(*DIGITS, "--model=SPOPlus", "--model.learning_rate=0.2", "--trainer.max_epochs=8")
    metrics = np.genfromtxt(folder / "metrics.csv", delimiter=",", names=True)
    regrets = metrics["valregret"][~np.isnan(metrics["valregret"])]
    assert read(folder / "checkpoints/best.ckpt")["epoch"] == regrets.argmin() < 7
    assert read(folder / "checkpoints/last.ckpt")["epoch"] == 7


def test_a_second_trainer_overwrites_nothing():
    first = saved(pno.SPOPlus(), Tensors())
    files = {path: path.read_bytes() for path in first.parent.iterdir()}
    with pytest.warns(UserWarning, match="exists and is not empty"):
        assert saved(pno.TwoStage(), Tensors()) != first
    assert all(path.read_bytes() == content for path, content in files.items())


def test_resume_matches_an_unbroken_run_and_keeps_the_best():
    settings = [
        *DIGITS,
        "--model=SPOPlus",
        "--model.learning_rate=0.2",
        "--trainer.gradient_clip_val=0.5",
    ]
    unbroken = fit(*settings, "--trainer.max_epochs=8")
    stopped = fit(*settings, "--trainer.max_epochs=7")
    before = (stopped / "checkpoints/last.ckpt").read_bytes()
    resumed = fit("--ckpt_path", stopped / "checkpoints/last.ckpt", "--trainer.max_epochs=8")
    assert (stopped / "checkpoints/last.ckpt").read_bytes() == before
    for name in ("last", "best"):
        expected, found = (read(f / f"checkpoints/{name}.ckpt") for f in (unbroken, resumed))
        torch.testing.assert_close(found["state_dict"], expected["state_dict"], rtol=0, atol=0)


def test_another_split_is_refused():
    method = pno.SPOPlus()
    best = saved(method, pno.MNISTKnapsack(source="digits"))
    other = pno.MNISTKnapsack(source="digits", seed=1)
    with pytest.raises(pno.InputError, match="trained on"):
        trainer().test(method, other)
    with pytest.raises(pno.InputError, match="trained on"):
        trainer().test(pno.SPOPlus(), other, ckpt_path=best)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def edited(path, edit):
    checkpoint = read(path)
    edit(checkpoint[KEY])
    torch.save(checkpoint, path)


def set_predictor(value):
    return lambda path: edited(path, lambda r: r["model"]["init_args"].update(predictor=value))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "no checkpoint file"),
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "cut short"),
        (lambda path: torch.save({"state_dict": {}}, path), "not written by"),
        (lambda path: torch.save({KEY: Payload()}, path), "more than tensors"),
        (lambda path: edited(path, lambda record: record.update(format=3)), "Upgrade"),
        (
            lambda path: edited(path, lambda r: r["model"].update(class_path="planted.Net")),
            "never imports",
        ),
        (set_predictor({"class_path": "planted.Net", "init_args": {}}), "never imports"),
        (set_predictor("planted.Net"), "planted.Net"),
    ],
)
def test_unusable_checkpoint_runs_no_code(spoil, message, capsys, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text("open('ran', 'w')")
    best = saved(pno.SPOPlus(), pno.MNISTKnapsack(source="digits"), max_epochs=1)
    spoil(best)
    with pytest.raises(pno.PnoError, match=message):
        pno.Method.load_from_checkpoint(best)
    with pytest.raises(SystemExit):
        run("test", "--ckpt_path", best)
    assert message in capsys.readouterr().err
    assert not Path("ran").exists()
    assert "planted" not in sys.modules


def test_changed_network_is_refused(capsys):
    with pytest.raises(SystemExit):
        evaluate(fit(*DIGITS, "--model=SPOPlus"), "--model.predictor.hidden=[7]")
    assert "doesn't fit this model" in capsys.readouterr().err


def test_the_best_checkpoint_is_the_latest_fits_and_none_is_lost():
    def fitted(rate, **settings):
        pno.fit(pno.SPOPlus(learning_rate=rate), Tensors(), default_root_dir="run", **settings)

    def rates(folder):
        records = (read_record(path) for path in Path("run", folder).iterdir())
        return [record["model"]["init_args"]["learning_rate"] for record in records]

    fitted(0.1, max_epochs=1)
    fitted(0.2, max_epochs=1)
    fitted(0.2, max_epochs=2, ckpt_path="run/checkpoints/last.ckpt")
    assert (rates("checkpoints"), rates("checkpoints.1")) == ([0.2] * 2, [0.1] * 2)
    fitted(0.1, max_epochs=2, ckpt_path="run/checkpoints.1/last.ckpt")
    assert (rates("checkpoints"), rates("checkpoints.2")) == ([0.1] * 2, [0.2] * 2)


def test_evaluate_and_predict_take_the_network_that_a_checkpoint_lacks():
    data, path = Tensors(), "run/checkpoints/best.ckpt"
    method = pno.SPOPlus(predictor=torch.nn.Linear(3, 1))
    pno.fit(method, data, max_epochs=1, default_root_dir="run")
    assert pno.evaluate(path, data, predictor=torch.nn.Linear(3, 1)) == pno.evaluate(method, data)
    (again,) = pno.predict(path, data, predictor=torch.nn.Linear(3, 1)).values()
    assert torch.equal(again, *pno.predict(method, data).values())
