import numpy as np
import pytest
import torch
from helpers import trainer

import pno_lightning as pno
from pno_lightning.data import compact

RNG = np.random.default_rng(0)
AMOUNTS, CODES = RNG.normal(size=60), RNG.integers(-1, 7, size=60)
DENSE = torch.tensor(np.vstack([np.c_[np.eye(8)[CODES][:, :7], AMOUNTS], np.zeros(8)])).float()


class Pooled(pno.ProblemData):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def load(self):
        samples = pno.Samples(self.pool, DENSE @ torch.arange(8.0), torch.arange(60).view(-1, 3))
        return pno.Task(pno.Knapsack(capacity=1), [8]), {"train": samples}


@pytest.mark.parametrize("kind", [pno.SPOPlus, pno.Regressor])
def test_a_compact_pool_trains_as_the_plain_one_does(kind, monkeypatch):
    pool = compact.CompactPool(60)
    pool.add_categories(CODES, 7)
    pool.add_numbers(AMOUNTS)
    assert torch.equal(pool.finished(), DENSE)
    monkeypatch.setattr(compact, "DENSE_UP_TO", 0)
    assert pool.finished() is pool
    predictions = []
    for given in (pool, DENSE):
        torch.manual_seed(0)
        trainer().fit(method := kind(), Pooled(given))
        predictions.append(method(DENSE[None]))
    torch.testing.assert_close(*predictions)
