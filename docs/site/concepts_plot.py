"""Draw docs/plots/concepts.png: two straight-line models, of which the worse fit decides better."""

from pathlib import Path

import matplotlib.pyplot as plt
import torch

import pno_lightning as pno


def pay(x):
    return torch.hstack([1 + 9 * x**4, 2.5 - 0.5 * x])


torch.manual_seed(0)
x, grid = torch.rand(1000, 1), torch.linspace(0, 1, 400)[:, None]
data = pno.Arrays(x, pay(x), problem=pno.Knapsack([1, 1], capacity=1))
figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
kinds = {"Trained on squared error": pno.TwoStage, "Trained on decisions": pno.SPOPlus}
for axes, (title, kind) in zip(panels, kinds.items(), strict=True):
    lines = torch.nn.Linear(1, 2)
    pno.fit(kind(predictor=lines, learning_rate=0.1), data, max_epochs=30)
    true, predicted = pay(grid), lines(grid).detach()
    for job, name in enumerate("AB"):
        axes.plot(grid, true[:, job], f"C{job}", label=f"Job {name}: true")
        axes.plot(grid, predicted[:, job], f"C{job}--", label=f"Job {name}: predicted")
    wrong = true.argmax(dim=1) != predicted.argmax(dim=1)
    axes.fill_between(grid[:, 0], -2, 10, where=wrong, color="0.85", label="Wrong job picked")
    axes.set(title=title, xlabel="Feature", xlim=(0, 1), ylim=(-2, 10))
panels[0].set_ylabel("Pay")
panels[0].legend()
figure.savefig(Path(__file__).parents[1] / "plots/concepts.png")
