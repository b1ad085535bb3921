import json
import struct

import pytest
import yaml
from helpers import DIGITS, ROOT, fit
from wandb.proto.wandb_internal_pb2 import Record

WANDB = ["-c", ROOT / "configs/logger/wandb.yaml", *DIGITS]


def records(path):
    """An offline run's file is a LevelDB log: blocks of 32 KiB, cut into chunks with headers."""
    content, position, pending = path.read_bytes(), 7, b""
    while position < len(content):
        if (left := -position % 32768) and left < 7:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # a whole record, or its last chunk
            yield Record.FromString(pending)
            pending = b""


def read_run(folder):
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    config, history, name = {}, {}, None
    for record in records(path):
        name = record.run.run_id or name
        for item in record.config.update:
            config[item.key or ".".join(item.nested_key)] = json.loads(item.value_json)
        for item in record.history.item:
            key = item.key or "/".join(item.nested_key)
            history.setdefault(key, []).append(json.loads(item.value_json))
    return name, config, history


def test_two_offline_runs_read_back():
    folders = [fit(*WANDB, f"--model={name}", "--then_test=true") for name in ("SPOPlus", "QPTL")]
    runs = [read_run(folder) for folder in folders]
    assert runs[0][0] != runs[1][0]
    for folder, method, (_, config, history) in zip(
        folders, ("SPOPlus", "QPTL"), runs, strict=True
    ):
        assert config["model"]["class_path"].endswith(method)
        assert config["trainer"]["max_epochs"] == len(history["val/regret"]) == 2
        assert min(history["solver_seconds"]) > 0
        scores = json.loads((folder / "test.json").read_text())
        assert history["test/regret"] == [scores["test/regret"]]
        assert (folder / "metrics.csv").exists()


def test_no_login_is_a_short_error(monkeypatch, capsys):
    import wandb

    def refuse(**settings):
        raise wandb.errors.UsageError("No API key configured.")

    monkeypatch.setattr(wandb, "init", refuse)
    with pytest.raises(SystemExit):
        fit(*WANDB, "--model=SPOPlus")
    assert "WANDB_MODE=offline" in capsys.readouterr().err


@pytest.mark.parametrize("log_model", ["true", "all"])
def test_best_means_the_best_epoch(log_model, monkeypatch):
    import wandb

    aliased = []

    def log_artifact(self, artifact, aliases):
        aliased.append((artifact.metadata["original_filename"], "best" in aliases))

    monkeypatch.setattr(wandb.Run, "log_artifact", log_artifact)
    folder = fit(*WANDB, "--model=SPOPlus", f"--trainer.logger.log_model={log_model}")
    assert set(aliased) == {("best.ckpt", True), ("last.ckpt", False)}
    history = read_run(folder)[2]
    sweep = yaml.safe_load((ROOT / "configs/sweeps/qptl.yaml").read_text())
    assert history[sweep["metric"]["name"]] == [min(history["val/regret"])]
