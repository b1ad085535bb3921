"""Reading the command line: a checkpoint's settings as defaults, and short errors."""

import argparse
import contextlib
import difflib
import inspect
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

import yaml
from lightning.pytorch.cli import LightningArgumentParser

import pno_lightning
from pno_lightning.checkpoint import read_record
from pno_lightning.spec import Configurable, subclasses, vetted

BOILERPLATE = "Does not validate|Subtypes:|Errors:|Given value|Expected a (<class 'None|path but)"
REWORDING = {
    r'Parser key "([\w.]+)":': r"\1:",
    r"Problem with given class_path '(?:pno_lightning\.)?([\w.]+)':": r"\1:",
    r"Expected a dot import path string: (\w+)": r"no class \1; give your own as module.Class",
    r"typing\.Literal": "choice from ",
    r"<class '([\w.]+)'>": r"\1",
    r"(test|validate|predict)\.ckpt_path.*": "--ckpt_path",
    r"\bfit\.(model|data)\b": r"--\1",
}


def with_checkpoint_defaults(args: list[str]) -> list[str]:
    """`args` behind the settings that `--ckpt_path` was trained with, so that `args` win."""
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--ckpt_path")
    peek.add_argument("-c", "--config", action="append", default=[])
    given = peek.parse_known_args(args[1:])[0]
    configs = [_read_config(name) for name in given.config]
    paths = [given.ckpt_path, *(config.get("ckpt_path") for config in reversed(configs))]
    path = next(filter(None, paths), None)
    if path is None:
        return args
    record = read_record(path)
    named = set(re.findall(r"[\w.]+", " ".join([*args, *map(str, configs)])))
    stored = vetted({"model": record["model"], "data": record["data"]}, named.__contains__)
    if args[0] == "fit":
        stored["trainer"] = plain_settings(record["trainer"])
    return [args[0], "--config", yaml.safe_dump(stored, sort_keys=False), *args[1:]]


def plain_settings(trainer: dict[str, Any]) -> dict[str, Any]:
    """The Trainer's settings that shape training, and can name neither a class nor hardware."""
    return {
        name: value
        for name, value in trainer.items()
        if isinstance(value, int | float) or name in ("precision", "gradient_clip_algorithm")
        if name not in ("devices", "num_nodes", "logger")
    }


def _read_config(name: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, yaml.YAMLError):  # the real parser will say why
        config = yaml.safe_load(Path(name).read_bytes())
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
        actions = [action for parser in self._parsers() for action in parser._actions]
        names.update(action.dest.rpartition(".")[2] for action in actions)
        pattern = r"(?:arguments: |[Oo]ption '|[Kk]ey '|import path string: )-*([\w.]+)"
        for found in reversed(re.findall(pattern, message)):
            word = found.rpartition(".")[2]
            if word not in names and (near := difflib.get_close_matches(word, names, n=1)):
                return f"\nDid you mean {near[0]}?"
        return ""

    def _parsers(self) -> list[Any]:
        commands = self._subcommands_action
        return [self, *(commands._name_parser_map.values() if commands else [])]


def _shortened(message: str) -> str:
    """The parser's message without its account of each type that it tried."""
    lines = [line.strip().removeprefix("- ") for line in message.splitlines()]
    text = " ".join(dict.fromkeys(line for line in lines if not re.match(BOILERPLATE, line)))
    for pattern, replacement in REWORDING.items():
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())


def _setting_names() -> set[str]:
    return {
        name
        for cls in subclasses(Configurable)
        for name in inspect.signature(cls.__dict__.get("__init__", cls)).parameters
    }
