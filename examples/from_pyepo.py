# %% [markdown]
# # Coming from PyEPO
#
# You can move over in two steps: first the loss inside your own loop, and then the loop itself.
# This uses PyEPO's own shortest-path model and its generated data, so it needs `pip install pyepo`.

# %%
import matplotlib.pyplot as plt
import torch
from pyepo.data.shortestpath import genData
from pyepo.model.grb import shortestPathModel

import pno_lightning as pno

EPOCHS = 20

x, costs = (torch.tensor(a).float() for a in genData(1000, 5, (5, 5), deg=6, noise_width=0.5))
problem = pno.from_pyepo(shortestPathModel((5, 5)))

# %% [markdown]
# ## Keep your loop
#
# | In PyEPO | Here |
# | --- | --- |
# | An `optModel` | `pno.Oracle(pno.from_pyepo(model))` |
# | `optDataset(model, x, costs)` | `oracle.solve(costs)` gives the optimal decisions |
# | `SPOPlus(model)(predicted, c, w, z)` | `pno.spo_plus(predicted, c, oracle, w).mean()` |
# | `metric.regret(network, model, loader)` | The `relative_regret` of `pno.evaluate` |

# %%
torch.manual_seed(0)
oracle, network = pno.Oracle(problem), torch.nn.Linear(5, 40)
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
optima, test = oracle.solve(costs), slice(800, None)
curve = []
for _ in range(EPOCHS):
    for rows in torch.randperm(600).split(32):
        loss = pno.spo_plus(network(x[rows]), costs[rows], oracle, optima[rows]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    regret = pno.regret(network(x[test]), costs[test], oracle)
    curve.append(100 * float(regret.sum() / (costs * optima)[test].sum()))
print(f"Your own loop: {curve[-1]:.1f}% relative regret")

# %% [markdown]
# ## Or hand the loop over
#
# `pno.fit` takes the same network, and keeps the epoch that decides best on validation data. By
# default the first 60% of the rows train, the next 20% validate and the last 20% test.

# %%
data = pno.Arrays(x, costs, problem=problem)
figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
axes.plot(range(1, EPOCHS + 1), curve, color="black", label="spo_plus in your own loop")
for number, kind in enumerate([pno.TwoStage, pno.SPOPlus]):
    torch.manual_seed(0)
    method = kind(predictor=torch.nn.Linear(5, 40), learning_rate=0.01)
    pno.fit(method, data, max_epochs=EPOCHS)
    relative = 100 * pno.evaluate(method, data)["relative_regret"]
    print(f"{kind.__name__}: {relative:.1f}% relative regret")
    axes.axhline(
        relative, color=f"C{number}", linestyle="--", label=f"pno.fit with {kind.__name__}"
    )
axes.set(xlabel="Epoch", ylabel="Relative test regret (%)", ylim=(0, None))
axes.locator_params(axis="x", integer=True)
axes.legend()
figure.savefig("from_pyepo.png")
