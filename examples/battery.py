# %% [markdown]
# # A battery that trades on tomorrow's prices
#
# A battery of 1 MW and 2 MWh must commit to a day's buying and selling before the prices are
# known. The data is six years of hourly prices from the PJM market, as published by Donti, Amos
# and Kolter (2017). `fetched` downloads it once and gives its path: put your own file in its place.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import pandas as pd
import torch

import pno_lightning as pno
from pno_lightning.data.datasets.downloads import fetched

EPOCHS = 30

history = pd.read_csv(fetched("PJM/storage_data.csv"), parse_dates=["datetime"])
history = history.rename(columns={"da_price": "price", "temp_dca": "temperature"})

# %% [markdown]
# ## The model
#
# This is an ordinary cvxpy model, in which the unknown prices are a parameter. The battery starts
# each day empty, and loses a tenth of what it buys.

# %%
price = cp.Parameter(24, name="price")
buy, sell = (cp.Variable(24, name=name, bounds=[0, 1]) for name in ("buy", "sell"))
stored = cp.cumsum(0.9 * buy - sell)
model = cp.Problem(cp.Maximize(price @ (sell - buy)), [stored >= 0, stored <= 2])

# %% [markdown]
# ## The data
#
# Each day is one decision. The features are the time, the load forecast, the temperature and the
# earlier prices of the same hour. The measured temperature stands in for a forecast of it. The
# last fifth of the days is held out for testing. `forecast` names what we would trade on without a
# model. Here that is yesterday's price, but it may be any column, such as a forecast that you buy.

# %%
table = pno.Table(
    history,
    problem=pno.from_cvxpy(model),
    time="datetime",
    predict={"price": "price"},
    forecast="price lag 1",
    lags={"price": [1, 7]},
    relative=["load_forecast", "price lag 1"],
    incomplete="drop",
)

# %% [markdown]
# ## Three ways to decide
#
# The first trades on yesterday's prices. The other two train the same network, one to forecast
# accurately and one to trade well. Regret is how much less they earn than perfect foresight.

# %%
methods = {
    "Yesterday's prices": pno.Forecast(),
    "Trained on squared error": pno.TwoStage(),
    "Trained on decisions (SPO+)": pno.SPOPlus(),
}
regrets = {}
for name, method in methods.items():
    torch.manual_seed(0)
    scores = pno.evaluate(pno.fit(method, table, max_epochs=EPOCHS), table)
    regrets[name] = method.sample_results["regret"]
    print(f"{name}: earns ${scores['objective']:.2f} a day of ${scores['optimum']:.2f}")

# %% [markdown]
# ## What it would have earned
#
# One test period may be lucky. A backtest replays the second half of the history, refitting on the
# way, and gives the gain over the table's `forecast` with an interval.

# %%
print(pno.backtest({"SPO+": pno.SPOPlus()}, table, folds=2, max_epochs=EPOCHS))

# %% [markdown]
# ## Tomorrow's plan
#
# New rows have no price yet. The week before them is given as `history`, to supply the lags.

# %%
past, tomorrow = history[:-24], history.tail(24).drop(columns="price")
plan = pno.predict(methods["Trained on decisions (SPO+)"], tomorrow, history=past.tail(7 * 24))
print(plan.loc[plan.buy + plan.sell > 0, ["datetime", "buy", "sell"]].round({"buy": 2, "sell": 2}))

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for name, regret in regrets.items():
    left.plot(regret.cumsum(0), label=name)
left.set(xlabel="Test day", ylabel="Cumulative regret ($)", title="Lost against perfect foresight")
left.legend()
right.bar(range(24), plan.sell - plan.buy, color="0.75")
right.set(xlabel="Hour, as the file has it", ylabel="MWh sold (bars)", title="The last day's plan")
prices = right.twinx()
prices.plot(range(24), history.price.tail(24), color="black")
prices.set_ylabel("True price, $/MWh (line)")
figure.savefig("battery.png")
