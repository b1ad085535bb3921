"""Finding a table's items among a problem's, whose names a model's writer may have mangled."""

import re
import unicodedata
from collections.abc import Callable, Mapping

ABSENT = -1

Item = tuple[str, ...]


def _as_written(item: Item) -> str:
    return "\n".join(" ".join(unicodedata.normalize("NFKC", cell).lower().split()) for cell in item)


def _by_value(item: Item) -> str:
    """`00` and `0.0` are 0, and so is the hour `00:00`."""
    return re.sub(r"(?m)^(-?)0*(\d+)(?:\.0+|:00(?::00)?)?$", r"\1\2", _as_written(item))


def _by_words(item: Item) -> str:
    """LP writers turn spaces and punctuation into `_`, and join the parts of an index with it."""
    words = re.findall(r"[^\W_]+", _by_value(item))
    return "_".join(re.sub(r"(?<!\d)0+(?=\d)", "", word) for word in words)


def _by_ascii(item: Item) -> str:
    """Some do that to accented letters too."""
    return _by_words(tuple(re.sub(r"[^\x00-\x7f]", "_", _as_written((cell,))) for cell in item))


SPELLINGS: tuple[Callable[[Item], str], ...] = _as_written, _by_value, _by_words, _by_ascii


def places(items: list[Item], names: Mapping[Item, int]) -> list[int]:
    """Each item's place, by the strictest spelling that fits it, or `ABSENT`.

    A loose spelling counts only where it means one place.
    """
    found = [ABSENT] * len(items)
    for spelled in SPELLINGS:
        meanings: dict[str, int] = {}
        for name, place in names.items():
            key = spelled(name)
            meanings[key] = place if meanings.get(key, place) == place else ABSENT
        meanings.pop("", None)
        found = [
            meanings.get(spelled(item), ABSENT) if place == ABSENT else place
            for item, place in zip(items, found, strict=True)
        ]
        if ABSENT not in found:
            break
    return found


def spelled_alike(names: Mapping[Item, int]) -> bool:
    """Whether some place has no name of its own, once letter case is ignored."""
    own = places(list(names), names)
    return len(set(own) - {ABSENT}) < len(set(names.values()))
