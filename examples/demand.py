# %% [markdown]
# # Ordering for uncertain demand
#
# A restaurant orders seven ingredients each morning. Running out costs far more than having some
# left, so the best order is more than the expected demand. The data is 765 days of the restaurant
# YAZ, as published with the ddop package. It is downloaded once. The costs are made up.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

import pno_lightning as pno
from pno_lightning.data.datasets.downloads import fetched

EPOCHS = 30

days = pd.read_csv(fetched("YAZ/yaz_data.csv")).drop(columns=["date", "year"])
features = pd.get_dummies(days).to_numpy(float)  # the calendar and the weather
sales = pd.read_csv(fetched("YAZ/yaz_target.csv"))

# %% [markdown]
# ## The model
#
# The order is fixed before the demand is known. The shortage and the surplus are *recourse*: they
# are worked out again under the true demand when an order is scored.

# %%
short_cost, spare_cost = np.array([9, 9, 9, 5, 5, 7, 11]), np.array([2, 2, 2, 1, 1, 1.5, 3])
order, demand = cp.Variable(7, name="order", nonneg=True), cp.Parameter(7, name="demand")
cost = short_cost @ cp.pos(demand - order) + spare_cost @ cp.pos(order - demand)
model = cp.Problem(cp.Minimize(cost), [cp.sum(order) <= 170])

data = pno.Arrays(features, sales.to_numpy(float), problem=pno.from_cvxpy(model))

# %% [markdown]
# ## Three ways to decide
#
# A regression orders the expected demand. `Hedged` orders what is best on average over that
# regression's past errors, and `RecourseGradient` trains a network on the cost itself. The last
# fifth of the days is for testing.

# %%
methods = {
    "Order the forecast": pno.Regressor(),
    "Hedged": pno.Hedged(),
    "RecourseGradient": pno.RecourseGradient(),
}
costs = {}
for name, method in methods.items():
    torch.manual_seed(0)
    costs[name] = pno.evaluate(pno.fit(method, data, max_epochs=EPOCHS), data)["objective"]
    print(f"{name}: costs {costs[name]:.1f} a day")

# %% [markdown]
# ## Orders for new days
#
# `pno.predict` needs only the features, and returns each variable by its name.

# %%
orders = {name: pno.predict(method, features[-28:])["order"] for name, method in methods.items()}
print(pd.DataFrame(orders["Hedged"][-3:], columns=sales.columns).round(1))

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.barh(list(costs), list(costs.values()), color=["C0", "C1", "C2"])
left.set(xlabel="Mean cost of a test day", title="Shortage and surplus")
left.invert_yaxis()
for ordered in orders.values():
    right.plot(ordered[:, sales.columns.get_loc("steak")])
right.plot(sales.steak.to_numpy()[-28:], "ko", markersize=4)
right.set(xlabel="The last 28 days", ylabel="Steaks", title="Orders (lines) and demand (dots)")
figure.savefig("demand.png")
