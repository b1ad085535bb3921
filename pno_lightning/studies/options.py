"""A run's `pno fit` options, made to stand alone so that a study knows what each run is."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from pno_lightning.errors import InputError
from pno_lightning.yaml_text import refuse_deep

CONFIG_OPTION = re.compile(r"(?:-c=?|--co(?:n(?:f(?:ig?)?)?)?(?:=|$))(.*)", re.DOTALL)
CONFIG_SUFFIXES = (".yaml", ".yml", ".json")

Setting = tuple[str, Any]  # such as ("model", "QPTL") or ("model.gamma", 0.5)


def self_contained(args: list[str]) -> list[str]:
    """The options, with each config file's content in place of its name, however it was given."""
    result, rest = [], iter(args)
    for arg in rest:
        if found := CONFIG_OPTION.fullmatch(arg):
            config = found[1] or next(rest, "")
            is_text = isinstance(content := _parsed(config), dict)
            result += ["-c", as_json(_inlined(content, Path())) if is_text else config_text(config)]
        else:
            name, sign, value = arg.partition("=") if arg.startswith("--") else ("", "", arg)
            given = _parsed(value)
            content = _inlined(given, Path())
            result.append(arg if content == given else name + sign + as_json(content))
    return result


def config_text(path: str | Path) -> str:
    return as_json(_inlined(read_mapping(Path(path)), Path(path).parent))


def settings_of(args: list[str]) -> list[Setting]:
    """What self-contained options set, in order, under one name for each spelling."""
    settings: list[Setting] = []
    rest = iter(args)
    for arg in rest:
        name, sign, value = arg.partition("=")
        key = "" if name in ("-c", "--config") else name.lstrip("-")
        settings += _flattened(key, _parsed(value if sign else next(rest, "")))
    return settings


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        refuse_deep(text := path.read_bytes(), str(path))
        content = yaml.safe_load(text)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"can't read {path}: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or includes itself.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold a YAML mapping.")
    return content


def as_json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


@functools.lru_cache(1024)  # a grid repeats its few configs
def _parsed(text: str) -> Any:
    refuse_deep(text, "an option")
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):  # `pno fit` will say why
        return text


def _inlined(value: Any, folder: Path) -> Any:
    """A config may name another, relative to its own folder, in place of any section."""
    if isinstance(value, dict):
        return {key: _inlined(each, folder) for key, each in value.items()}
    if isinstance(value, str) and value.endswith(CONFIG_SUFFIXES) and (folder / value).is_file():
        return _inlined(read_mapping(folder / value), (folder / value).parent)
    return value


def _flattened(key: str, value: Any) -> Iterator[Setting]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _flattened(f"{key}.{name}", each)
    else:
        parts = [part for part in key.split(".") if part not in ("", "init_args", "class_path")]
        is_text = isinstance(value, str)
        yield ".".join(parts), value.removeprefix("pno_lightning.") if is_text else value
