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
h1, h2, p, li { overflow-wrap: break-word; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #ddd; }
td { white-space: nowrap; }
tr > :first-child { text-align: left; padding-left: 0; min-width: 6.5em; }
td:first-child { white-space: normal; overflow-wrap: anywhere; }
img { width: 100%; max-width: 46rem; }
.warning { border-left: .25rem solid #c60; padding-left: .75rem; }
@media (max-width: 40rem) {
  body { margin: 1rem auto; font-size: 14px; }
  h1 { font-size: 1.1rem; }
  h2 { font-size: 1rem; }
  table { font-size: 12px; }
  th, td { padding: .25rem .3rem; white-space: normal; }
}
</style>
"""


def amount(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _column(values: Iterable[float]) -> list[str]:
    """With the same decimals, which give the largest four digits."""
    values = list(values)
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    decimals = max(3 - math.floor(math.log10(largest or 1000)), 0)
    return ["undefined" if math.isnan(value) else f"{value:z,.{decimals}f}" for value in values]


def page(result: Any) -> str:
    others = result.summary.index.drop(result.baseline)
    leader = others[0] if len(others) else result.baseline
    worst = np.argsort(-result.arrays[leader]["regret"], kind="stable")[:WORST]
    better = "lower" if result.minimises else "higher"
    parts = [
        _tag("h1", f"Backtest: {result.names[0]} to {result.names[-1]}"),
        _tag("p", _headline(result, leader)),
        *(f'<p class="warning">{escape(warning)}</p>' for warning in result.warnings),
        _totals(result),
        _tag(
            "p",
            f"Amounts are totals in the objective's own unit, and {better} is better for it. "
            "Regret is what was lost against the best decisions in hindsight, which come to "
            f"{amount(result.summary.optimum.iloc[0])}. "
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
        summary = _tag("summary", "What was left out or unusual, and what each fit chose")
        parts += [_tag("h2", "Notes"), f"<details>{summary}<ul>{notes}</ul></details>"]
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
    summary = result.summary
    totals = zip(*map(_column, (summary.objective, summary.regret)), strict=True)
    gains = np.reshape(_column(summary[["gain", "low", "high"]].to_numpy().ravel()), (-1, 3))
    rows = [
        [name, *own, *(["baseline", ""] if name == result.baseline else [gain, f"{low} to {high}"])]
        for name, own, (gain, low, high) in zip(summary.index, totals, gains, strict=True)
    ]
    return _table(["Method", "Objective", "Regret", "Gain", "95% interval"], rows)


def _worst(result: Any, method: str, samples: np.ndarray) -> str:
    own = result.arrays[method]
    columns = own["objective"], own["optimum"], own["regret"], result.gains(method)
    rows = zip(result.names[samples], *(_column(each[samples]) for each in columns), strict=True)
    return _table(["Instance", "Objective", "Best possible", "Regret", "Gain"], rows)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[_tag("th", cell) for cell in header], *([_tag("td", c) for c in row] for row in rows)]
    body = "".join(f"<tr>{''.join(line)}</tr>\n" for line in lines)
    return f'<div class="wide"><table>\n{body}</table></div>'


def _image(png: bytes, meaning: str) -> str:
    content = base64.b64encode(png).decode()
    return f'<img alt="{escape(meaning)}" src="data:image/png;base64,{content}">'
