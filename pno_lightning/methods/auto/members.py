"""The fitted methods inside an `Auto`, as plain arrays and back again."""

import json
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.checkpoint import rebuild_as
from pno_lightning.methods.auto.log_scale import LogScale
from pno_lightning.methods.auto.views import View, Views
from pno_lightning.methods.base import Method
from pno_lightning.spec import describe

Arrays = dict[str, np.ndarray]
EXTRA = "_extra_state"


class Member(NamedTuple):
    """A fitted method, with what stands before and after it."""

    method: Method
    view: View
    scale: LogScale | None = None

    def predicted(self, seen: Tensor, mask: Tensor | None) -> Tensor:
        values = self.method(seen, mask).double()
        return values if self.scale is None else self.scale.restored(values)

    def stored(self) -> "Stored":
        state, model = dict(self.method.state_dict()), describe(self.method)
        state |= {f"{EXTRA}/{name}": each for name, each in state.pop(EXTRA, {}).items()}
        if self.scale is not None:
            state |= {f"scale/{name}": each for name, each in self.scale._asdict().items()}
        for setting in ("backend", "threads", "time_limit"):  # it will use its `Auto`'s oracle
            del model["init_args"][setting]
        return Stored(self.view, model, {name: each.numpy().copy() for name, each in state.items()})


class Stored(NamedTuple):
    view: View
    model: dict[str, Any]  # as `describe` gives it
    weights: Arrays

    def member(self, views: Views) -> Member:
        method = rebuild_as(Method, self.model, {})
        method.take_task(views.task_for(self.view))
        tensors = {name: torch.tensor(each) for name, each in self.weights.items()}
        state: dict[str, Any] = {name: each for name, each in tensors.items() if "/" not in name}
        if extra := section(tensors, EXTRA):
            state[EXTRA] = extra
        method.float().load_state_dict(state)
        scale = LogScale(**own) if (own := section(tensors, "scale")) else None
        return Member(method.eval().requires_grad_(False), self.view, scale)


def as_arrays(roles: dict[str, list[tuple[Stored, float]]], report: dict[str, Any]) -> Arrays:
    """Each role's members, with their shares in it. A member may have several roles."""
    members = list({id(each): each for role in roles.values() for each, _ in role}.values())
    numbers = {id(each): number for number, each in enumerate(members)}
    contents = {
        "roles": {name: [(numbers[id(m)], share) for m, share in roles[name]] for name in roles},
        "members": [(each.view, each.model) for each in members],
        "report": report,
    }
    return {"contents": np.frombuffer(json.dumps(contents).encode(), np.uint8)} | {
        f"{number}/{name}": array
        for number, each in enumerate(members)
        for name, array in each.weights.items()
    }


def section(arrays: dict[str, Any], name: object) -> dict[str, Any]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): v for key, v in arrays.items() if key.startswith(prefix)}


class Team:
    """The members that those arrays hold, ready to predict."""

    def __init__(self, arrays: Arrays, views: Views) -> None:
        self.arrays, self.views = arrays, views
        contents = json.loads(arrays["contents"].tobytes())
        self.report: dict[str, Any] = contents["report"]
        with torch.random.fork_rng([]), torch.inference_mode(False):
            self.members = [
                Stored(view, model, section(arrays, number)).member(views)
                for number, (view, model) in enumerate(contents["members"])
            ]
        self.roles: dict[str, list[tuple[int, float]]] = contents["roles"]  # members and shares

    def averages(self, roles: list[str], features: Tensor, mask: Tensor | None) -> list[Tensor]:
        """Each role's prediction. A member that has several of them runs once."""
        mask = None if mask is None else torch.as_tensor(mask).cpu()
        members = {number: self.members[number] for role in roles for number, _ in self.roles[role]}
        seen = self.views.each_of({each.view for each in members.values()}, features, mask)
        own = {number: each.predicted(seen[each.view], mask) for number, each in members.items()}
        weighted = ([share * own[number] for number, share in self.roles[role]] for role in roles)
        return [sum(parts[1:], parts[0]) for parts in weighted]
