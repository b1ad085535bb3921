# %% [markdown]
# # A round trip with uncertain travel times
#
# A van visits twelve Polish cities, and the time on each road depends on the day's conditions. The
# cities' places are real, and come from SNDlib through the topohub package. The delays are
# generated: replace `features` and `hours` with your own history.

# %%
import matplotlib.pyplot as plt
import numpy as np
import topohub
import torch
from scipy.spatial.distance import pdist

import pno_lightning as pno

EPOCHS = 30

cities = topohub.get("sndlib/polska")["nodes"]
places = np.array([city["pos"] for city in cities]) * [68, 111]  # from degrees to about km
free_flow = pdist(places) / 80

rng = np.random.default_rng(0)
features = rng.normal(size=(1000, 5))
congestion = np.exp(features @ rng.normal(0, 0.45, (5, len(free_flow))))
hours = free_flow * (1 + congestion * rng.uniform(0.5, 1.5, congestion.shape))

# %% [markdown]
# ## Training
#
# `TravellingSalesman` has a cost for each pair of cities, in the order of SciPy's `pdist`. The
# predictor here is linear, so it can't follow the rare long delays. Squared error spends its effort
# on those anyway, while the decision losses attend to which roads to take.

# %%
data = pno.Arrays(features, hours, problem=pno.TravellingSalesman(len(cities)))
kinds = {"Squared error": pno.TwoStage, "SPO+": pno.SPOPlus, "CaVE": pno.CaVE}
methods, regrets = {}, {}
for name, kind in kinds.items():
    torch.manual_seed(0)
    method = kind(predictor=pno.MLP(hidden=[]), learning_rate=0.01)
    methods[name] = pno.fit(method, data, max_epochs=EPOCHS)
    regrets[name] = 100 * pno.evaluate(method, data)["relative_regret"]
    print(f"{name}: tours take {regrets[name]:.1f}% longer than the best in hindsight")

# %% [markdown]
# ## A new day's tour
#
# A decision has a 1 for each road that the tour takes. These features are those of an average day.

# %%
(tour,) = methods["SPO+"].decide(np.zeros((1, 5)))
roads = np.column_stack(np.triu_indices(len(cities), 1))[np.asarray(tour) > 0]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.barh(list(regrets), list(regrets.values()), color=["C0", "C1", "C2"])
left.set(xlabel="Relative regret (%)", title="Time lost on the test days")
left.invert_yaxis()
right.plot(*places[roads].T, "o-", color="C1")
for city, place in zip(cities, places, strict=True):
    right.annotate(city["name"], place, xytext=(4, 4), textcoords="offset points", fontsize=8)
right.set(title="A new day's tour", aspect="equal")
right.axis("off")
figure.savefig("routing.png")
