"""LEGACY: the members that callers are moving off. Nothing new may use them."""

from typing import Any

import numpy as np
import torch


class Legacy:
    def __getattr__(self: Any, name: str) -> Any:
        from pno_lightning.problems import abilities, base

        declared = self.__dict__.get("parameters")
        if declared is None or name not in NAMES:
            raise AttributeError(name)
        own = declared.get(self.objective)
        others = {k: p for k, p in declared.items() if k != self.objective}

        def other_decisions(decisions: Any) -> Any:
            if not hasattr(self, "predicted"):
                return {}
            count = len(self.integer)
            names = self.variable_names or list(map(str, range(count)))
            return {names[v]: decisions[:, v] for v in np.setdiff1d(range(count), self.predicted)}

        return {
            "primary": lambda: None if self.objective else base.positional_name(self),
            "per_item": lambda: tuple(k for k, p in others.items() if p.per_item),
            "may_omit_items": lambda: (own or declared[self.primary]).may_omit,
            "lacks": lambda: abilities.awaited(self),
            "completed": lambda: self.with_items,
            "has_known_part": lambda: not self.objective_function.is_plain,
            "parameter_names": lambda: tuple(others),
            "fixed": lambda: {k: p.value for k, p in others.items() if p.value is not None},
            "fixed_objective": lambda: own.value if own else torch.ones(1),
            "width": lambda: lambda k: declared[k].size or self.size,
            "item_names": lambda: lambda k: declared[k].items,
            "other_decisions": lambda: other_decisions,
            "sign": lambda: self.objective_function.sign,
            "has_formulation": lambda: base.defines(self, "formulation"),
            "has_kernel": lambda: base.defines(self, "solve"),
            "has_correction": lambda: abilities.can_repair(self),
            "own_correction": lambda: vars(self).get("correct"),
            "own_penalty": lambda: vars(self).get("penalize"),
            "corrects_from_prediction": lambda: False,
            "coefficients": lambda: (
                lambda v: (
                    self.objective_function.sign
                    * self.objective_function.gains({self.objective: v})
                )
            ),
            "missing": lambda: lambda given: base.open_names(others, given),
        }[name]()


NAMES = {
    *("primary", "per_item", "may_omit_items", "lacks", "completed", "has_known_part", "sign"),
    *("parameter_names", "fixed", "fixed_objective", "width", "item_names", "other_decisions"),
    *("has_formulation", "has_kernel", "has_correction", "own_correction", "own_penalty"),
    *(
        "missing",
        "corrects_from_prediction",
        "coefficients",
    ),
}
