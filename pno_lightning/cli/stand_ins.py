"""Keeping big values, such as a stored problem's matrix, away from the config parser.

The parser checks every number against every type that it might have, several times over. So it is
shown only the start of each long list, and the whole list is put back before anything is built.
"""

import pkgutil
from collections.abc import Container
from functools import partial
from typing import Any

from jsonargparse import Namespace

SHOWN = 13  # entries of a long list
LONG = 50

Place = tuple[str | int, ...]


class StandIns:
    """The long lists of some configs, but for those that the command line has `overridden`."""

    def __init__(self, overridden: Container[str]) -> None:
        self.overridden = overridden
        self.held: dict[Place, Any] = {}

    def shortened(self, value: Any, place: Place = ()) -> Any:
        """A config with its long lists cut short. Give configs in the order that they apply."""
        if not isinstance(value, dict | list):
            return value
        self.held.pop(place, None)
        if len(value) > LONG and self._may_hold(place):
            self.held[place] = value
            return _start(value)
        return _mapped(value, place, self.shortened)

    def restored(self, value: Any, place: Place = ()) -> Any:
        """The parser's result, as plain data, with the whole lists in it."""
        if self._stands_in(value, place):
            return self.held[place]
        return _mapped(value, place, self.restored)

    def built(self, value: Any, place: Place = (), by_hand: bool = False) -> Any:
        """The parser's result, where each object that holds a long list is already made."""
        if self._stands_in(value, place):
            return self.held[place]
        if not isinstance(value, Namespace) or "class_path" not in value:
            return _mapped(value, place, partial(self.built, by_hand=by_hand))
        given = _entries(value.get("init_args") or Namespace())
        by_hand = by_hand or any(held[: len(place)] == place for held in self.held)
        arguments = _mapped(given, place, partial(self.built, by_hand=by_hand))
        if by_hand:
            return pkgutil.resolve_name(value.class_path)(
                **arguments, **value.get("dict_kwargs", {})
            )
        return Namespace(**_entries(value) | {"init_args": Namespace(**arguments)})

    def _may_hold(self, place: Place) -> bool:
        names = [key for key in place if isinstance(key, str)]
        return len(names) > 1 and names[0] in ("data", "model") and names[-1] not in self.overridden

    def _stands_in(self, value: Any, place: Place) -> bool:
        return place in self.held and _matches(value, _start(self.held[place]))


def _entries(namespace: Namespace) -> dict[str, Any]:
    return dict(namespace.items(branches=True, nested=False))


def _mapped(value: Any, place: Place, change: Any) -> Any:
    """`change` on each entry. A place leaves out `init_args`, as a config may."""
    if isinstance(value, Namespace):
        return Namespace(**_mapped(_entries(value), place, change))
    if isinstance(value, dict):
        return {
            key: change(item, (*place, *(k for k in str(key).split(".") if k != "init_args")))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [change(item, (*place, number)) for number, item in enumerate(value)]
    return value


def _start(value: Any) -> Any:
    if isinstance(value, dict):
        keys = list(value)[: SHOWN if len(value) > LONG else None]
        return {key: _start(value[key]) for key in keys}
    if isinstance(value, list):
        return [_start(item) for item in value[: SHOWN if len(value) > LONG else None]]
    return value


def _matches(parsed: Any, shown: Any) -> bool:
    """Whether the parser made this from `shown`. It may turn text into numbers."""
    if isinstance(shown, dict) and isinstance(parsed, dict | Namespace):
        entries = parsed if isinstance(parsed, dict) else _entries(parsed)
        return _matches(list(entries.values()), list(shown.values()))
    if isinstance(shown, list) and isinstance(parsed, list | tuple):
        return len(parsed) == len(shown) and all(map(_matches, parsed, shown))
    return parsed == shown or isinstance(shown, str) != isinstance(parsed, str)
