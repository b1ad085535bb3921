# %% [markdown]
# # Writing a new method
#
# A method is a class with one function, its loss. It inherits the training loop, checkpoints,
# the command line and training on several processes. We test this one on the knapsack benchmark of
# Mandi et al., whose values are real Irish electricity prices. They are downloaded once.

# %%
import matplotlib.pyplot as plt
import torch

import pno_lightning as pno

EPOCHS = 20

# %% [markdown]
# ## The loss
#
# The best decision should still look best when the prediction is handicapped by a share of the
# true values. `advantage` is how much better the rival decision seems, whether the problem
# maximises or minimises. With a `margin` of one half, this is half of the SPO+ loss.


# %%
class Hinge(pno.GradientMethod):
    def __init__(self, margin: float = 0.5, **kwargs):
        super().__init__(**kwargs)
        self.margin = margin

    def loss(self, predicted, batch):
        shifted = predicted - self.margin * batch.true
        rival = self.oracle.solve(shifted, known=batch.known)
        return self.oracle.advantage(shifted, rival, batch.solution, known=batch.known)


# %% [markdown]
# ## Checking it
#
# `check_method` makes sure that it trains, reloads from its checkpoint and resumes exactly.

# %%
pno.check_method(Hinge, processes=1)

# %% [markdown]
# ## Comparing it
#
# Choose a setting on the validation split, and only then look at the test split.

# %%
data = pno.ICONKnapsack(predict="values")


def trained(method):
    torch.manual_seed(0)
    return pno.fit(method, data, max_epochs=EPOCHS)


def percent(method, split):
    return 100 * pno.evaluate(method, data, split)["relative_regret"]


baseline = trained(pno.TwoStage())
hinges = {margin: trained(Hinge(margin)) for margin in (0.03, 0.1, 0.5, 2, 8)}
validation = {margin: percent(method, "val") for margin, method in hinges.items()}
best = min(validation, key=validation.get)
print(f"TwoStage: {percent(baseline, 'test'):.1f}% relative test regret")
print(f"Hinge with margin {best}: {percent(hinges[best], 'test'):.1f}%")

# %%
figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
axes.semilogx(list(validation), list(validation.values()), "o-", color="C1", label="Hinge")
axes.axhline(percent(baseline, "val"), linestyle="--", label="TwoStage")
axes.set(xlabel="Margin", ylabel="Relative validation regret (%)", ylim=(0, None))
axes.legend()
figure.savefig("new_method.png")
