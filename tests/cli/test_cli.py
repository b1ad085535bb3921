import csv
import json
import zipfile
from pathlib import Path

import pytest
import yaml
from helpers import DIGITS, ROOT, evaluate, fit, python, run

from pno_lightning.checkpoint import read

SPO = [*DIGITS, "--model=SPOPlus"]


def test_quickstart(capsys):
    folder = fit("-c", ROOT / "configs/quickstart.yaml")
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}
    assert files == {
        "config.yaml",
        "metrics.csv",
        "test.json",
        "checkpoints/best.ckpt",
        "checkpoints/last.ckpt",
    }
    scores = json.loads((folder / "test.json").read_text())
    assert scores["test/quality"] > 0.9 > 0.7 > scores["random/quality"]
    printed = capsys.readouterr().out
    assert f"{scores['test/quality']:.4f}" in printed
    assert "random choice" in printed
    assert evaluate(folder) == scores


def test_real_mnist_reaches_its_target(mnist):
    folder = fit("--data", "MNISTKnapsack", "--data.noise", "200", "--model", "SPOPlus")
    assert evaluate(folder)["test/quality"] >= 0.89


def test_runs_never_share_a_folder_and_a_saved_config_repeats_its_run():
    first = fit(*SPO, "--seed_everything=true")
    second = fit("-c", first / "config.yaml")
    assert first != second
    assert evaluate(first) == evaluate(second)


def test_testing_ignores_the_seed_obeys_the_command_line_and_loses_nothing():
    folder = fit(*SPO, "--data.noise=30", "--data.seed=4")
    metrics = (folder / "metrics.csv").read_text()
    plain = evaluate(folder)
    assert (
        evaluate(folder, "--seed_everything=9", "--model.backend=highs")["test/regret"]
        == plain["test/regret"]
    )
    noisy = evaluate(folder, "--data.noise=900")
    assert noisy["test/regret"] > plain["test/regret"]
    assert noisy["test/optimum"] == plain["test/optimum"]
    assert json.loads((folder / "test.1.json").read_text()) == plain
    assert (folder / "metrics.csv").read_text() == metrics


def test_validate_and_predict():
    folder = fit(*SPO)
    best = folder / "checkpoints/best.ckpt"
    run("validate", "--ckpt_path", best)
    validated = json.loads((folder / "val.json").read_text())
    assert validated["val/regret"] == read(best)["pno_lightning"]["scores"]["val"]["regret"]
    run("predict", "--ckpt_path", best, "--data.eval_batch_size=8")
    rows = list(csv.DictReader((folder / "decisions.csv").read_text().splitlines()))
    assert [(int(r["sample"]), int(r["item"])) for r in rows] == [
        (s, i) for s in range(35) for i in range(10)
    ]
    for start in range(0, 350, 10):
        ranked = sorted(rows[start : start + 10], key=lambda row: -float(row["prediction"]))
        assert [row["decision"] for row in ranked] == ["1"] * 3 + ["0"] * 7


def test_extra_callbacks_keep_the_checkpoints():
    stopping = {"class_path": "EarlyStopping", "init_args": {"monitor": "val/regret"}}
    Path("extra.yaml").write_text(yaml.safe_dump({"trainer": {"callbacks": [stopping]}}))
    assert evaluate(fit(*SPO, "-c", "extra.yaml"))["test/regret"] > 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([*SPO, "--data.nosie=3"], "Did you mean noise?"),
        ([*DIGITS, "--model=SPOPlu"], "Did you mean SPOPlus?"),
        ([*SPO, "--trainer.mx_epochs=3"], "Did you mean max_epochs?"),
        ([*SPO, "--model.backend=gurobbi"], "'gurobi'"),
        ([*SPO, "--data.noise=-1"], "noise must be"),
        ([*SPO, "--data.items=5000"], "no problem-samples"),
        ([*SPO, "--data.source=mnist"], "--data.source digits"),
        ([*DIGITS, "--model=QPTL", "--model.gamma=0"], "gamma must be"),
        (["--model=SPOPlus"], "required: --data"),
        (["-c", "absent.yaml"], "does not exist"),
    ],
)
def test_bad_input_is_short_and_leaves_no_run(args, message, capsys, monkeypatch):
    monkeypatch.setenv("PNO_DATA", "empty")
    with pytest.raises(SystemExit) as stop:
        run("fit", *args)
    error = capsys.readouterr().err
    assert stop.value.code
    assert message in error
    assert len(error.splitlines()) <= 3
    assert not list(Path("runs").glob("*"))


def test_testing_needs_a_checkpoint(capsys):
    with pytest.raises(SystemExit):
        run("test", *SPO)
    assert "required: --ckpt_path" in capsys.readouterr().err


def test_wheel_runs_outside_the_checkout(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall("site")
    script = "import pno_lightning.cli as cli; print(cli.__file__); cli.main()"
    result = python("-c", script, "fit", *SPO, PYTHONPATH=str(tmp_path / "site"))
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(tmp_path / "site"))
    lines = [line for line in result.stdout.splitlines() if "Epoch" in line]
    assert [line[:8] for line in lines] == ["Epoch 0:", "Epoch 1:"]
    assert all("train/loss" in line and "val/regret" in line for line in lines)
    assert "Tip" not in result.stderr and "Warning" not in result.stderr
