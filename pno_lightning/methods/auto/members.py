"""The fitted methods inside an `Auto`, as plain arrays and back again."""

import json
from typing import Any, NamedTuple

import numpy as np
import torch

from pno_lightning.checkpoint import rebuild_as
from pno_lightning.methods.auto.views import View, Views
from pno_lightning.methods.base import Method
from pno_lightning.spec import describe

Arrays = dict[str, np.ndarray]
ROLES = "deciding", "forecasting", "validating"
EXTRA = "_extra_state"


class Member(NamedTuple):
    view: View
    model: dict[str, Any]  # as `describe` gives it
    weights: Arrays


def stored_member(method: Method, view: View) -> Member:
    state, model = dict(method.state_dict()), describe(method)
    state |= {f"{EXTRA}/{name}": each for name, each in state.pop(EXTRA, {}).items()}
    for setting in ("backend", "threads", "time_limit"):  # it will use its `Auto`'s oracle
        del model["init_args"][setting]
    return Member(view, model, {name: each.numpy().copy() for name, each in state.items()})


def as_arrays(result: dict[str, Any]) -> Arrays:
    """A race's result, in which a member may have several roles, or count several times."""
    members = list({id(each): each for role in ROLES for each in result[role]}.values())
    numbers = {id(each): number for number, each in enumerate(members)}
    contents = {role: [numbers[id(each)] for each in result[role]] for role in ROLES}
    text = json.dumps(result | contents | {"members": [each[:2] for each in members]})
    return {"contents": np.frombuffer(text.encode(), np.uint8)} | {
        f"{number}/{name}": array
        for number, each in enumerate(members)
        for name, array in each.weights.items()
    }


def section(arrays: Arrays, name: object) -> Arrays:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): v for key, v in arrays.items() if key.startswith(prefix)}


class Team:
    """The members that those arrays hold, ready to predict."""

    def __init__(self, arrays: Arrays, views: Views) -> None:
        self.arrays, self.views = arrays, views
        contents = json.loads(arrays["contents"].tobytes())
        self.report: dict[str, Any] = contents["report"]
        with torch.random.fork_rng([]), torch.inference_mode(False):
            members = [self._built(number, *own) for number, own in enumerate(contents["members"])]
        self.roles = {
            role: [
                (*members[number], contents[role].count(number) / len(contents[role]))
                for number in dict.fromkeys(contents[role])
            ]
            for role in ROLES
        }

    def _built(self, number: int, view: View, model: dict[str, Any]) -> tuple[Method, View]:
        method, weights = rebuild_as(Method, model, {}), section(self.arrays, number)
        method.take_task(self.views.task_for(view))
        state: dict[str, Any] = {k: torch.tensor(v) for k, v in weights.items() if "/" not in k}
        if extra := section(weights, EXTRA):
            state[EXTRA] = {name: torch.tensor(each) for name, each in extra.items()}
        method.float().load_state_dict(state)
        return method.eval().requires_grad_(False), view
