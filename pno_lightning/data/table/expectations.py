"""New rows held against what the history always had."""

from typing import Any

import numpy as np

from pno_lightning.data.table.features import Encoding, Rule
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.layout import Layout
from pno_lightning.data.table.sheet import first, some
from pno_lightning.errors import InputError

NEARLY_ALL = 0.9


def habits(layout: Layout, encoding: Encoding) -> dict[str, Any]:
    """The features that no instance was without, and the items that every instance had."""
    instances, kept = layout.instances, layout.instances.kept
    rows = kept[instances.codes]
    sparse = {
        column
        for column, blank in encoding.blank.items()
        if (kept & ~instances.holding(~blank) & _several_rows(instances)).any()
        or (~blank[rows]).mean() < NEARLY_ALL
    }
    labels, codes = layout.item_labels()
    regular = kept & ~layout.items.changes_clocks
    counts = np.bincount(codes[regular[instances.codes]], minlength=len(labels))
    always = np.flatnonzero(counts == regular.sum()).tolist() if labels else []
    # Where the rows say what there is to choose from, a few steady items are no rule.
    if not layout.has_own_items and counts[always].sum() < NEARLY_ALL * counts.sum():
        always = []
    return {
        "filled": [rule["column"] for rule in encoding.rules if rule["column"] not in sparse],
        "items": [labels[code] for code in always],
    }


def hold_features(
    instances: Instances, encoding: Encoding, learned: dict[str, Any], deciding: bool
) -> None:
    """Refuse a feature that is blank, or absurd, throughout the new rows or one new instance."""
    sheet, watched = encoding.sheet, encoding.watched
    if not watched.any():
        return
    filled = set(learned.get("filled", filter(None, map(_had_no_gap, learned["features"]))))
    causes = [
        (column, rows, "blank", "training always had it. Fill it in, or, if it is only known "
         "afterwards, train without it by listing the other `features`")
        for column, rows in encoding.blank.items()
        if column in filled
    ] + [
        (column, rows, "far outside training's range", "a model can't tell what that means. "
         "Check its unit and its decimal mark")
        for column, rows in encoding.absurd.items()
    ]  # fmt: skip
    for column, rows, state, advice in causes:
        affected = instances.holding(watched) & ~instances.holding(~rows)
        if not rows[watched].all():
            affected &= _several_rows(instances) & deciding & ("filled" in learned)
        if (
            instance := first(instances.drop_if_allowed(affected, f"with {column!r} {state}"))
        ) is not None:
            cause = f"it is {state} throughout {instances.name(instance)}, but {advice}."
            raise sheet.fault(instances.first_rows[instance], column, cause)


def hold_items(layout: Layout, always: list[str]) -> None:
    """Refuse an instance that lacks items which every instance of the history had."""
    instances, (labels, codes) = layout.instances, layout.item_labels()
    if layout.has_own_items:  # the problem may have been changed since
        always = [label for label in always if label in set(labels)]
    if not (always and labels):
        return
    steady = np.isin(labels, always)[codes]
    have = np.bincount(instances.codes[steady], minlength=len(instances))
    short = (have < len(always)) & (layout.has_own_items | ~layout.items.changes_clocks)
    if not layout.has_own_items:  # other items make it another choice, and not a part of the usual
        short &= ~instances.holding(~steady)
    if (instance := first(instances.drop_if_allowed(short, "that lack items"))) is not None:
        present = {labels[code] for code in codes[instances.codes == instance]}
        absent = [label for label in always if label not in present]
        raise InputError(
            f"{instances.sheet.name}: {instances.name(instance)} has no row for {len(absent):,} "
            f"item(s) that training always had: {some(absent, len(absent))}. Add their rows, or, "
            "if they can't be chosen, give --data.optional_items true."
        )


def _several_rows(instances: Instances) -> np.ndarray:
    return np.bincount(instances.codes) > 1


def _had_no_gap(rule: Rule) -> str | None:
    """The column, if its rule alone shows that."""
    return None if rule.get("gaps", True) else rule["column"]
