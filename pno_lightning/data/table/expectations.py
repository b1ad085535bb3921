"""New rows held against what the history always had."""

from typing import Any

import numpy as np

from pno_lightning.data.table.extremes import FEW, FEW_SHARE
from pno_lightning.data.table.features import Encoding, Rule
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.layout import Layout
from pno_lightning.data.table.periods import HOUR
from pno_lightning.data.table.sheet import first, some
from pno_lightning.errors import InputError

NEARLY_ALL = 0.9
MOST = 0.5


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
    shapes: Any = np.unique(_slots(layout)[kept], axis=0) if _goes_by_slots(layout) else []
    return {
        "filled": [rule["column"] for rule in encoding.rules if rule["column"] not in sparse],
        "items": [labels[code] for code in always],
        "absurd": {column: int(rows.sum()) for column, rows in encoding.absurd.items()},
        "slots": shapes[0].tolist() if len(shapes) == 1 else None,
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
        # Of numbers in another unit, the smallest still pass for training's.
        enough = np.nextafter(MOST, 1) if rows is encoding.absurd.get(column) else 1
        shares = np.bincount(instances.codes, rows) / np.bincount(instances.codes)
        affected = instances.holding(watched) & (shares >= enough)
        if rows[watched].mean() < enough:
            affected &= _several_rows(instances) & deciding & ("filled" in learned)
        if (
            instance := first(instances.drop_if_allowed(affected, f"with {column!r} {state}"))
        ) is not None:
            extent = "throughout" if shares[instance] == 1 else "in most of"
            cause = f"it is {state} {extent} {instances.name(instance)}, but {advice}."
            raise sheet.fault(int((rows & (instances.codes == instance)).argmax()), column, cause)


def hold_resumed(encoding: Encoding, learned: dict[str, Any]) -> None:
    """Refuse to go on training with a feature of which more than a few numbers are new gaps."""
    for column, rows in encoding.absurd.items():
        if rows.sum() - learned.get("absurd", {}).get(column, 0) > max(FEW, FEW_SHARE * len(rows)):
            cause = (
                f"is far outside the range that the model was trained on, as {rows.sum():,} of "
                f"{len(rows):,} values are. Check its unit, or train a new model."
            )
            encoding.sheet.refuse(rows, column, cause)


def hold_slots(layout: Layout, usual: list[int] | None) -> None:
    """Refuse as many rows as training always had, if they cover another stretch of time."""
    if not (usual and _goes_by_slots(layout)):
        return
    instances, (counts, spans) = layout.instances, _slots(layout).T
    odd = (counts == usual[0]) & (np.abs(spans - usual[1]) * counts > usual[1] / 4)
    if (instance := first(instances.drop_if_allowed(odd, "with other times"))) is not None:
        raise InputError(
            f"{instances.sheet.name}: the {usual[0]} rows of {instances.name(instance)} span "
            f"{spans[instance] / HOUR:g} hours on the clock, but training's always spanned "
            f"{usual[1] / HOUR:g}. Give the whole period, in training's steps{instances.remedy}."
        )


def _goes_by_slots(layout: Layout) -> bool:
    return bool(layout.instances.periods) and layout.has_own_items and not layout.items.have_names


def _slots(layout: Layout) -> np.ndarray:
    """Each instance's count of rows, and the seconds from its first to its last."""
    codes, periods = layout.instances.codes, layout.instances.periods
    assert periods
    counts, slots = np.bincount(codes), periods.slots[np.lexsort([periods.slots, codes])]
    ends = counts.cumsum()
    return np.stack([counts, slots[ends - 1] - slots[ends - counts]], axis=1)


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
            "if they can't be chosen, give `optional_items=True`."
        )


def _several_rows(instances: Instances) -> np.ndarray:
    return np.bincount(instances.codes) > 1


def _had_no_gap(rule: Rule) -> str | None:
    """The column, if its rule alone shows that."""
    return None if rule.get("gaps", True) else rule["column"]
