"""Every shipped config goes through fit, then test from its checkpoint alone."""

import json

import pytest
import yaml
from helpers import DIGITS, ROOT, evaluate, fit

from pno_lightning.studies.grid import Study

CONFIGS = ROOT / "configs"
BRIEF = [
    "--trainer.max_epochs=1",
    "--trainer.limit_train_batches=4",
    "--trainer.limit_val_batches=1",
    "--trainer.check_val_every_n_epoch=1",
]

pytestmark = pytest.mark.usefixtures("small_cora")


def shipped(*folders):
    paths = sorted(path for folder in folders for path in (CONFIGS / folder).rglob("*.yaml"))
    return pytest.mark.parametrize("config", paths, ids=lambda path: path.stem)


@pytest.fixture
def check(request):
    def checking(*args, text="", reopened=True):
        if "ICON" in text:
            request.getfixturevalue("icon")
        request.getfixturevalue("need_files")(*(name for name in ("YAZ", "PJM") if name in text))
        assert_trains_and_tests(*args, text=text, reopened=reopened)

    return checking


def assert_trains_and_tests(*args, text, reopened):
    """`text` is the config's, and tells whether bundled digits must stand in for MNIST."""
    small = ["--data.source=digits"] if "MNIST" in text else []
    if "samples_per_class=100" in text:
        small.append("--data.samples_per_class=20")
    if "ICON" in text:
        small += ["--data.size=30", "--data.val_share=0.2"]
    if "val_graphs" in text:
        small.append("--data.val_graphs=1")
    if "Synthetic" in text:
        small += [f"--data.{split}_samples=40" for split in ("train", "val", "test")]
    folder = fit(*args, *small, *BRIEF, f"--then_test={json.dumps(not reopened)}")
    scores = evaluate(folder) if reopened else json.loads((folder / "test.json").read_text())
    gap = abs(scores["test/optimum"] - scores["test/objective"])
    assert gap == pytest.approx(scores["test/regret"])
    assert scores["test/objective" if "PJM" in text else "test/optimum"] > 0  # PJM's optima are 0


def test_no_config_is_left_out():
    tested = {"quickstart.yaml", "data", "method", "logger", "best", "studies", "sweeps", "trainer"}
    assert {path.name for path in CONFIGS.iterdir()} == tested


@shipped("data")
def test_data(config, check):
    check("-c", config, "--model=TwoStage", text=config.read_text("utf-8"))


@shipped("method")
def test_method(config, check):
    check("-c", config, *DIGITS, "--data.max_samples=25")


@shipped("logger")
def test_logger(config, check):
    check("-c", config, *DIGITS, "--model=SPOPlus")


@shipped("trainer")
def test_trainer(config, check):
    """On one CPU here; test_distributed.py runs those that need no GPU as they are."""
    one = ["--trainer.devices=1", "--trainer.num_nodes=1", "--trainer.strategy=auto"]
    check("-c", config, *DIGITS, "--model=SPOPlus", *one)


@shipped("best")
def test_preset(config, check):
    check("-c", config, text=config.read_text("utf-8"))


@shipped("sweeps")
def test_sweep(config, check):
    sweep = yaml.safe_load(config.read_bytes())
    program, command, *options, args = sweep["command"]
    assert (sweep["program"], program, command, args) == ("pno", "${program}", "fit", "${args}")
    drawn = [f"--{name}={values['min']}" for name, values in sweep["parameters"].items()]
    options = [option.replace("=configs", f"={CONFIGS}") for option in options]
    check(*options, *drawn, text="MNIST")


@shipped("studies")
@pytest.mark.filterwarnings("ignore:All 1 epochs are pre-training")
def test_study(config, check):
    """Enough runs to meet each level of each axis. As in a study, each tests what it fitted."""
    study = Study.read(config)
    if study.verdict:
        pytest.skip("it needs a table, and runs in the tutorial's test")
    study.seeds = 1
    runs = study.runs([])
    unmet = set().union(*map(levels_of, runs))
    assert len(unmet) > len(study.methods)
    while unmet:
        run = max(runs, key=lambda run: len(levels_of(run) & unmet))
        unmet -= levels_of(run)
        check(*run.args, text=" ".join(run.args), reopened=False)


def levels_of(run):
    return {(axis, str(level)) for axis, level in run.levels.items() if axis != "noise"}
