# %% [markdown]
# # A portfolio, and a case with little to learn
#
# Each month we divide our money among five shares, to earn much at little risk. The data is the
# monthly prices from 1990 to 2022 that come with Matplotlib, which took them from Yahoo Finance.
# Past returns say very little about the next, so this also shows how to tell a gain from luck.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.cbook import get_sample_data

import pno_lightning as pno

EPOCHS = 30
SHARES = ["IBM", "AAPL", "MSFT", "XRX", "ADBE"]

path = get_sample_data("Stocks.csv", asfileobj=False)
prices = pd.read_csv(path, comment="#", index_col="Date", parse_dates=True)[SHARES].dropna()
returns = prices[prices.index.day == 1].pct_change().dropna()
history = returns.reset_index().melt("Date", var_name="share", value_name="gain")

# %% [markdown]
# ## The model
#
# The returns are predicted, and the risk is a fixed quadratic term. Its covariance comes from the
# first half of the months, so that it owes nothing to the held-out ones.

# %%
covariance = returns.head(len(returns) // 2).cov().to_numpy()
weight, gain = cp.Variable(5, name="weight", nonneg=True), cp.Parameter(5, name="gain")
utility = gain @ weight - 2 * cp.quad_form(weight, covariance)
model = cp.Problem(cp.Maximize(utility), [cp.sum(weight) == 1])

table = pno.Table(
    history,
    problem=pno.from_cvxpy(model),
    time="Date",
    period="month",
    item="share",
    item_order=SHARES,
    predict={"gain": "gain"},
    lags={"gain": [1]},
    rolling={"gain": [3, 12]},
    features=["share"],
)

# %% [markdown]
# ## Is any method better than the historical mean?
#
# All methods are tested on the same months, so compare them month by month. A gain whose interval
# includes zero may be luck.

# %%
methods = {
    "Historical mean": pno.Forecast(),
    "Trained on squared error": pno.TwoStage(predictor=pno.MLP(hidden=[]), learning_rate=0.01),
    "Trained on decisions (SPO+)": pno.SPOPlus(predictor=pno.MLP(hidden=[]), learning_rate=0.01),
}
regrets = {}
for name, method in methods.items():
    torch.manual_seed(0)
    pno.evaluate(pno.fit(method, table, max_epochs=EPOCHS), table)
    regrets[name] = 100 * method.sample_results["regret"].numpy()

baseline = regrets.pop("Historical mean")
for name, regret in regrets.items():
    gains = baseline - regret
    margin = 2 * gains.std(ddof=1) / np.sqrt(len(gains))
    print(f"{name}: gains {gains.mean():+.2f} ± {margin:.2f} percentage points a month")

# %%
is_test = history.Date >= returns.index[-len(baseline)]
held = pno.predict(method, history[is_test], history=history[~is_test])
held = held.pivot(index="Date", columns="share", values="weight")
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for name, regret in regrets.items():
    left.plot(held.index, (baseline - regret).cumsum(), label=name)
left.axhline(0, color="black", linewidth=0.8)
left.set(ylabel="Percentage points, cumulative", title="Gain over the historical mean")
left.legend()
right.stackplot(held.index, held.T.to_numpy(float), labels=held.columns)
right.set(ylabel="Weight", title="The portfolio under SPO+")
right.legend(loc="center left", bbox_to_anchor=(1, 0.5))
figure.savefig("portfolio.png")
