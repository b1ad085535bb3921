"""Reading and writing YAML quickly, and without the crash that deep nesting causes in a parser."""

from typing import Any

import yaml

from pno_lightning.errors import InputError

MAX_DEPTH = 50


def refuse_deep(text: str | bytes, name: str) -> None:
    """Only the depth is judged: whoever loads the text reports any other fault."""
    depth = 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                break
    except (yaml.YAMLError, UnicodeError) as error:  # libyaml looks ahead, and has its own limit
        depth = MAX_DEPTH + 1 if "nesting depth" in str(error) else 0
    if depth > MAX_DEPTH:
        raise InputError(f"{name} is nested more than {MAX_DEPTH} levels deep.")


def as_yaml(value: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(value, Dumper=dumper, sort_keys=False)
