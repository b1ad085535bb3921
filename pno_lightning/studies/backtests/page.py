"""A backtest as one page, which needs no other file. All text goes in through `escape`."""

import base64
import math
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

from pno_lightning.studies.backtests import plots

WORST = 10  # instances
HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Backtest</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #ddd; }
th:first-child, td:first-child { text-align: left; padding-left: 0; overflow-wrap: anywhere; }
img { max-width: 100%; }
</style>
"""


def amount(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def page(result: Any) -> str:
    others = result.summary.index.drop(result.baseline)
    leader = others[0] if len(others) else result.baseline
    worst = np.argsort(-result.arrays[leader]["regret"], kind="stable")[:WORST]
    parts = [
        _tag("h1", f"Backtest: {result.names[0]} to {result.names[-1]}"),
        _tag("p", _headline(result, leader)),
        _totals(result),
        _tag(
            "p",
            "Amounts are totals in the objective's own unit. Regret is what was lost against the "
            f"best decisions in hindsight, which come to {amount(result.summary.optimum.iloc[0])}. "
            "The intervals come from the spread among blocks of consecutive periods.",
        ),
        _tag("h2", "Cumulative gain"),
        _tag("p", "At each dotted line, the methods were fitted again."),
        _image(plots.cumulative_gain(result), "Each method's gain over the baseline so far"),
        _tag("h2", f"The worst periods for {leader}"),
        _worst(result, leader, worst),
        _tag("h2", f"The plan for {result.names[worst[0]]}, beside the best possible"),
        _image(plots.plan(result, leader, worst[0]), "The prediction, the truth and both plans"),
    ]
    if result.notes:
        notes = "".join(_tag("li", note) for note in result.notes)
        parts += [_tag("h2", "Notes"), f"<ul>{notes}</ul>"]
    return HEAD + "\n".join(parts) + "\n</html>\n"


def _headline(result: Any, leader: str) -> str:
    figures, count = result.summary.loc[leader], len(result.names)
    if not math.isfinite(figures.gain):
        return "Some plans broke the true constraints beyond repair, so their regret is infinite."
    sentence = (
        f"Over {count:,} instances, {leader} did {'better' if figures.gain >= 0 else 'worse'} "
        f"than {result.baseline} by {amount(abs(figures.gain))}."
    )
    is_clear = figures.low > 0 or figures.high < 0
    return sentence + " That could be chance." * (not is_clear)


def _totals(result: Any) -> str:
    rows = [
        [name, amount(row.objective), amount(row.regret)]
        + (
            ["baseline", ""]
            if name == result.baseline
            else [amount(row.gain), f"{amount(row.low)} to {amount(row.high)}"]
        )
        for name, row in result.summary.iterrows()
    ]
    return _table(["Method", "Objective", "Regret", "Gain", "95% interval"], rows)


def _worst(result: Any, method: str, samples: np.ndarray) -> str:
    own = result.arrays[method]
    columns = own["objective"], own["optimum"], own["regret"], result.gains(method)
    rows = [[result.names[at], *(amount(column[at]) for column in columns)] for at in samples]
    return _table(["Instance", "Objective", "Best possible", "Regret", "Gain"], rows)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [[_tag("th", cell) for cell in header], *([_tag("td", c) for c in row] for row in rows)]
    return "<table>\n" + "".join(f"<tr>{''.join(line)}</tr>\n" for line in lines) + "</table>"


def _image(png: bytes, meaning: str) -> str:
    content = base64.b64encode(png).decode()
    return f'<img alt="{escape(meaning)}" src="data:image/png;base64,{content}">'
