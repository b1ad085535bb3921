import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, evaluate, fit, trainer
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

import pno_lightning as pno
from pno_lightning.data.datasets.citations import load_cora
from pno_lightning.data.rebalancing import BalancedItems
from pno_lightning.evaluation.classification import area_under_curve


def loaded(**options):
    data = pno.CoraMatching(**options)
    data.setup()
    return data


def test_the_thesis_statistics(cora):
    data = loaded(batch_size=99)
    assert [len(samples) for samples in data.splits.values()] == [18, 4, 5]
    loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    batches = [batch for loader in loaders for batch in loader]
    assert 38 < torch.cat([(b.true * b.solution).sum(dim=1) for b in batches]).mean() < 42
    true = torch.cat([batch.true for batch in batches]).view(27, 50, 50)
    assert true.mean() == pytest.approx(0.05, abs=0.005)
    assert true.diagonal(dim1=1, dim2=2).mean() < 0.08  # position says nothing


def test_best_preset_beats_the_thesis_twice_over(cora):
    assert evaluate(fit("-c", ROOT / "configs/best/cora.yaml"))["test/objective"] > 2 * 7.4


def test_the_published_counts(cora):
    words, links = load_cora()
    assert (words.shape, words.sum(), links.sum()) == ((2708, 1433), 49_216, 10_556)
    # Papers whose words were put in the wrong rows would be no more alike than any others.
    similarity = cosine_similarity(words[-1000:])
    assert similarity[links[-1000:, -1000:]].mean() > 2.5 * similarity.mean()


def test_failed_download(server):
    with pytest.raises(pno.DataError, match=r"Cora.raw.ind\.cora\.allx is missing"):
        load_cora()


def test_without_pymetis_cora_says_how_to_get_it(small_cora, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(pno.DataError, match="pip install pymetis"):
        loaded()


def test_repartitioning_uses_training_papers_only(small_cora):
    once, often = (
        loaded(val_graphs=2, test_graphs=3),
        loaded(val_graphs=2, test_graphs=3, resamples=4),
    )
    papers, uses = often.splits["train"].items.unique(return_counts=True)
    assert (uses == 4).all()
    assert len(often.splits["train"].items.sort().values.unique(dim=0)) > 18
    for split in ("val", "test"):
        assert torch.equal(often.splits[split].items, once.splits[split].items)
        assert not torch.isin(often.splits[split].items, papers).any()


def test_seeds_split_the_same_graphs(small_cora):
    first, second = (
        torch.cat([s.items for s in loaded(seed=seed).splits.values()]) for seed in (0, 1)
    )
    assert not torch.equal(first, second)
    assert torch.equal(first.unique(dim=0), second.unique(dim=0))
    with pytest.raises(pno.InputError, match="leaves none"):
        loaded(val_graphs=6)


def test_held_out_links_reach_neither_weights_nor_predictions(small_cora):
    def predictions(hide):
        torch.manual_seed(0)
        data, method = loaded(val_graphs=0, resamples=2), pno.QPTL(predictor=pno.WordSimilarity())
        test = data.splits["test"].items.flatten()
        if hide:
            data.links = data.links.clone()
            data.links[test] = data.links[:, test] = False
        trainer().fit(method, data)
        return method.eval()(next(iter(data.test_dataloader())).features)

    assert torch.equal(predictions(hide=False), predictions(hide=True))


def test_untrained_similarity_is_tf_idf_cosine(small_cora):
    words, data, method = small_cora[0], loaded(), pno.SPOPlus(predictor=pno.WordSimilarity())
    trainer().test(method, data, verbose=False)
    train, graph = words[data.splits["train"].items.flatten()], data.splits["test"].items[0]
    vectors = words[graph] * np.log((1 + len(train)) / (1 + train.sum(axis=0)))
    found = method.eval()(torch.tensor(words[graph]).float()[None]).detach().view(50, 50)
    mean, deviation = method.head.statistics
    np.testing.assert_allclose(
        (found - mean) / deviation / 10, cosine_similarity(vectors[:50], vectors[50:]), atol=1e-5
    )


def test_cross_entropy_and_auc_match_scikit_learn(small_cora):
    data, method = loaded(), pno.TwoStage()
    trainer().fit(method, data)
    (scores,) = trainer().test(method, data, verbose=False)
    batch = next(iter(data.test_dataloader()))
    pairs = list(zip(batch.true, method.eval()(batch.features).detach(), strict=True))
    assert scores["test/auc"] == pytest.approx(np.mean([roc_auc_score(*pair) for pair in pairs]))
    assert scores["test/cross_entropy"] == pytest.approx(
        np.mean([log_loss(*pair) for pair in pairs])
    )


def test_auc_with_ties_masks_and_one_class():
    scores, labels = torch.randint(4, (2, 30)).float(), torch.rand(2, 30).round()
    mask, labels[1] = torch.rand(2, 30) < 0.7, 0
    found = area_under_curve(scores, labels, mask)
    assert found[0] == pytest.approx(roc_auc_score(labels[0, mask[0]], scores[0, mask[0]]))
    assert found[1].isnan()


@pytest.mark.parametrize("how", ["up", "down", "smote"])
def test_rebalanced_items_are_even_and_come_from_training_edges(small_cora, how):
    data = loaded(batch_size=99)
    batch = next(iter(data.train_dataloader()))
    features, labels = BalancedItems(data, how).share(torch.arange(2), epoch=0)
    positives = int(batch.true.sum())
    assert labels.sum() == (labels == 0).sum() == (positives if how == "down" else 5000 - positives)
    graph, left, right = batch.true.view(2, 50, 50).nonzero().T
    real = torch.cat([batch.features[graph, left], batch.features[graph, 50 + right]], dim=1)
    found = features[labels[:, 0] == 1].flatten(1)
    distances = torch.cdist(found, real, p=1).amin(dim=1)
    assert (distances > 0).any() == (how == "smote")
    if how == "smote":  # an interpolation has no word that neither of its two parents has
        assert (
            torch.cdist(found.ceil(), real, p=1).topk(2, largest=False).values < real.sum(1).max()
        ).all()


@pytest.mark.parametrize("how", ["up", "down", "smote"])
def test_rebalancing_moves_the_predicted_base_rate(small_cora, how):
    data, rates = loaded(), []
    for rebalance in ("none", how):
        method = pno.TwoStage(predictor=pno.MLP([]), rebalance=rebalance, learning_rate=0.05)
        trainer(max_epochs=8).fit(method, data)
        batch = next(iter(data.train_dataloader()))
        rates.append(method(batch.features).mean())
    assert rates[0] < 0.15 < 0.3 < rates[1]


def test_rebalancing_single_images_and_the_limit_of_smote(monkeypatch):
    data, method = pno.MNISTKnapsack(source="digits", batch_size=4), pno.TwoStage(rebalance="smote")
    trainer(max_epochs=4).fit(method, data)
    assert method.scores["val"]["quality"] > 0.9
    monkeypatch.setattr("pno_lightning.data.rebalancing.MAX_SMOTE_ENTRIES", 1000)
    with pytest.raises(pno.InputError, match="over its limit"):
        trainer().fit(method, data)


def test_qptl_never_starts_with_nothing_worth_choosing(small_cora):
    data = loaded()
    batch = next(iter(data.train_dataloader()))
    for seed in range(25):
        torch.manual_seed(seed)
        method = pno.QPTL()
        trainer(max_epochs=0).fit(method, data)
        method.training_loss(batch).sum().backward()
        assert method.predictor.layers[0].weight.grad.any()


def test_without_validation_the_last_epoch_is_tested(small_cora, recwarn):
    folder = fit(
        "--data=CoraMatching", "--data.val_graphs=0", "--model=TwoStage", "--then_test=true"
    )
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["last.ckpt"]
    assert (folder / "test.json").exists()
    assert not [warning for warning in recwarn if "monitor" in str(warning.message)]
