"""Every shipped config goes through fit, then test from its checkpoint alone."""

import pytest
from helpers import DIGITS, ROOT, evaluate, fit

CONFIGS = ROOT / "configs"


def shipped(folder):
    return pytest.mark.parametrize(
        "config", sorted((CONFIGS / folder).glob("*.yaml")), ids=lambda path: path.stem
    )


def assert_scored(folder):
    scores = evaluate(folder)
    assert scores["test/objective"] + scores["test/regret"] == pytest.approx(scores["test/optimum"])
    assert scores["test/optimum"] > 0


def test_no_config_is_left_out():
    tested = {"quickstart.yaml", "data", "method", "logger"}
    assert {path.name for path in CONFIGS.iterdir()} == tested


@shipped("data")
def test_data(config):
    assert_scored(
        fit("-c", config, "--data.source=digits", "--model=SPOPlus", "--trainer.max_epochs=1")
    )


@shipped("method")
def test_method(config):
    assert_scored(fit("-c", config, *DIGITS))


@shipped("logger")
def test_logger(config):
    assert_scored(fit("-c", config, *DIGITS, "--model=SPOPlus"))
