"""Reading the command line: a checkpoint's settings as defaults, and short errors."""

import contextlib
import difflib
import inspect
import os
import re
import sys
import textwrap
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import get_loader
from lightning.pytorch.cli import LightningArgumentParser

import pno_lightning
from pno_lightning.checkpoint import read_record
from pno_lightning.cli.stand_ins import StandIns
from pno_lightning.spec import Configurable, safe_to_parse, subclasses
from pno_lightning.yaml_text import as_yaml, refuse_deep

CONFIG = "-c", "--config"
BOILERPLATE = "Does not validate|Subtypes:|Errors:|Given value|Expected a (<class 'None|path but)"
REWORDING = {
    r'Parser key "([\w.]+)":': r"\1:",
    r"Problem with given class_path '(?:pno_lightning\.)?([\w.]+)':": r"\1:",
    r"Expected a dot import path string: (\w+)": r"no class \1; give your own as module.Class",
    r"typing\.Literal": "choice from ",
    r"<class '([\w.]+)'>": r"\1",
    r"(arguments are required: )(\w)": r"\1--\2",
    r"(required: )(?:--)?[\w, ]*ckpt_path.*": r"\1--ckpt_path",
}


class Sources:
    """Where a command's settings come from: a checkpoint, then configs and options, which win.

    Attributes:
        args: All of them, as arguments for the parser.
        files: The files that they name.
        records: The checkpoint's record under its path, to save reading it again.
    """

    def __init__(self, given: list[str], resumes: bool) -> None:
        args = [part for arg in given for part in _split_option(arg)]
        inputs = [arg for key, arg in pairwise(args) if key != "--output"]
        self.files = [Path(arg) for arg in inputs if os.path.isfile(arg)]  # noqa: PTH113 (any text)
        for arg in args:
            refuse_deep(arg, f"the option {arg[:20]}...")
        for path in self.files:
            if path.suffix.lower() in (".yaml", ".yml", ".json"):
                refuse_deep(path.read_bytes(), str(path))
        options = list(enumerate(pairwise(args), start=1))
        configs = {at: _read_config(name) for at, (key, name) in options if key in CONFIG}
        words = set(re.findall(r"\w+", " ".join(a for a in args if a.startswith("--"))))
        self.stand_ins = StandIns(words)
        prints = any(arg.startswith("--print_config") for arg in args)
        shortened = (lambda config: config) if prints else self.stand_ins.shortened

        paths = [config.get("ckpt_path") for config in configs.values()]
        paths += [path for _, (key, path) in options if key == "--ckpt_path"]
        first, self.records = [], {}
        if checkpoint := next(filter(None, reversed(paths)), None):
            named = set(re.findall(r"[\w.]+", " ".join([*args, *map(str, configs.values())])))
            self.records[str(checkpoint)] = record = read_record(str(checkpoint))
            stored = _stored_settings(record, named, resumes)
            first = ["--config", as_yaml(shortened(stored))]
        for at, config in configs.items():
            # As text it would lose its folder, which the names of other configs are relative to.
            if (
                not re.search(r"\.(ya?ml|json)'", str(config))
                and (short := shortened(config)) != config
            ):
                args[at] = as_yaml(short)
        self.args = [*first, *_joined_as_given(given, args)]


def _split_option(arg: str) -> list[str]:
    return arg.split("=", 1) if arg.startswith("-") else [arg]


def _joined_as_given(given: list[str], parts: list[str]) -> list[str]:
    remaining = iter(parts)
    return ["=".join(islice(remaining, len(_split_option(arg)))) for arg in given]


def _stored_settings(record: dict[str, Any], named: set[str], resumes: bool) -> dict[str, Any]:
    stored = safe_to_parse({"model": record["model"], "data": record["data"]}, named.__contains__)
    return stored | ({"trainer": plain_settings(record["trainer"])} if resumes else {})


def plain_settings(trainer: dict[str, Any]) -> dict[str, Any]:
    """The Trainer's settings that shape training, and can name neither a class nor hardware."""
    return {
        name: value
        for name, value in trainer.items()
        if isinstance(value, int | float) or name in ("precision", "gradient_clip_algorithm")
        if name not in ("devices", "num_nodes", "logger")
    }


def _read_config(name: str) -> dict[str, Any]:
    try:
        text = Path(name).read_text(encoding="utf-8")
    except (OSError, ValueError):  # the parser will say why, as it will of bad YAML
        return {}
    refuse_deep(text, name)
    with contextlib.suppress(ValueError, yaml.YAMLError):
        config = get_loader("yaml")(text)
        return config if isinstance(config, dict) else {}
    return {}


class Parser(LightningArgumentParser):
    """Ends in the cause and the nearest name, rather than in a page of usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:
            super().error(message, ex)
        print(f"pno: error: {_shortened(message)}{self._hint(message)}", file=sys.stderr)
        print(
            "For the options, see `pno fit --help`, `--model.help NAME` and `--data.help NAME`.",
            file=sys.stderr,
        )
        raise SystemExit(2)

    def _hint(self, message: str) -> str:
        names = {*pno_lightning.__all__, *_setting_names()}
        names.update(action.dest.rpartition(".")[2] for action in self._actions)
        pattern = r"(?:arguments: |[Oo]ption '|[Kk]ey '|import path string: )-*([\w.]+)"
        for found in reversed(re.findall(pattern, message)):
            word = found.rpartition(".")[2]
            if word not in names and (near := difflib.get_close_matches(word, names, n=1)):
                return f"\nDid you mean {near[0]}?"
        return ""


def _shortened(message: str) -> str:
    """The parser's message without its account of each type that it tried."""
    lines = [line.strip().removeprefix("- ") for line in message.splitlines()]
    text = " ".join(dict.fromkeys(line for line in lines if not re.match(BOILERPLATE, line)))
    for pattern, replacement in REWORDING.items():
        text = re.sub(pattern, replacement, text)
    return textwrap.shorten(text, 600, placeholder=" ...")


def _setting_names() -> set[str]:
    return {
        name
        for cls in subclasses(Configurable)
        for name in inspect.signature(cls.__dict__.get("__init__", cls)).parameters
    }
