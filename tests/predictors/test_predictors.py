import pytest
import torch
from helpers import trainer

import pno_lightning as pno
from pno_lightning.predictors.similarity import WordCarry


def built(predictor, problem, pairing="none", shape=(5,)):
    predictor.prepare(pno.Task(problem, shape, pairing=pairing, scaling="none"), 1)
    predictor.fit_statistics(torch.rand(30, *shape).round())
    for parameter in predictor.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return predictor.eval()


@pytest.mark.parametrize("masked", [False, True])
def test_deep_sets_is_equivariant_and_sees_the_other_items(masked):
    network = built(pno.DeepSets([8, 6]), pno.Knapsack())
    features, order = torch.randn(4, 7, 5), torch.randperm(7)
    mask = torch.rand(4, 7) < 0.7 if masked else None
    permuted = network(features[:, order], mask[:, order] if masked else None)
    torch.testing.assert_close(permuted, network(features, mask)[:, order])
    changed = torch.cat([features[:, :1], features[:, 1:] + 1], dim=1)
    assert not torch.allclose(network(changed, mask)[:, 0], network(features, mask)[:, 0])


def test_deep_sets_ignores_padding():
    network, features = built(pno.DeepSets([8, 6]), pno.Knapsack()), torch.randn(2, 7, 5)
    padded = network(features, (torch.arange(7) < 4).expand(2, -1))
    torch.testing.assert_close(padded[:, :4], network(features[:, :4]))


def edge_values(network, features, mask=None):
    values = network.task.combine(network(features, mask)[..., 0])
    return values.view(len(features), network.task.problem.left, -1)


SET_PREDICTORS = [
    (pno.DeepSets, "product"),
    (pno.DeepSets, "concatenate"),
    (pno.WordSimilarity, "concatenate"),
]


@pytest.mark.parametrize(("kind", "pairing"), SET_PREDICTORS)
def test_matchings_are_equivariant_on_each_side_and_ignore_padding(kind, pairing):
    network = built(kind([8]), pno.BipartiteMatching(4, 5), pairing, shape=[20])
    features = torch.rand(3, 9, 20).round()
    left, right = torch.randperm(4), torch.randperm(5)
    mask = ((torch.arange(4) < 3)[:, None] & (torch.arange(5) < 3)).expand(3, -1, -1)
    padded = edge_values(network, features, mask.flatten(1))
    shuffled = features[:, torch.cat([left, 4 + right])]
    permuted = edge_values(network, shuffled, mask[:, left][:, :, right].flatten(1))
    torch.testing.assert_close(permuted, padded[:, left][:, :, right], atol=1e-4, rtol=1e-4)
    network.task.problem = pno.BipartiteMatching(3, 3)
    small = edge_values(network, features[:, [0, 1, 2, 4, 5, 6]])
    torch.testing.assert_close(small, padded[:, :3, :3], atol=1e-4, rtol=1e-4)


def test_deep_sets_pools_each_side_apart():
    network = built(pno.DeepSets([8]), pno.BipartiteMatching(3, 3), "product")
    features = torch.randn(2, 6, 5)
    other_right = torch.cat([features[:, :3], features[:, 3:] + 1], dim=1)
    torch.testing.assert_close(network(other_right)[:, :3], network(features)[:, :3])


@pytest.mark.parametrize(
    ("loss", "kind"), [("ml", pno.TwoStage), ("spo_plus", pno.SPOPlus), ("qptl", pno.QPTL)]
)
def test_mimo_is_its_method_with_deep_sets(loss, kind):
    methods = (
        pno.MIMODeepSets(loss, learning_rate=3e-3),
        kind(predictor=pno.DeepSets(), learning_rate=3e-3),
    )
    for method in methods:
        torch.manual_seed(0)
        trainer(max_epochs=5).fit(method, pno.MNISTKnapsack(source="digits", batch_size=4))
    torch.testing.assert_close(*(method.state_dict() for method in methods), rtol=0, atol=0)
    assert methods[0].scores["val"]["quality"] > 0.8


def test_cnn_jitters_in_training_only_and_ignores_padding():
    network = built(pno.CNN([4], blur=1, jitter=0.2), pno.Knapsack(), shape=[7, 9])
    images, mask = torch.randn(2, 5, 7, 9), (torch.arange(5) < 3).expand(2, -1)
    assert torch.equal(network(images), network(images))
    network.train()
    assert not torch.equal(network(images), network(images))
    network.jitter = 0
    torch.testing.assert_close(network(images, mask)[:, :3], network(images[:, :3]))


def test_word_carry_leaves_a_training_graph_out():
    papers, frequency = torch.rand(12, 40) < 0.4, torch.full([40], 0.4)
    links = torch.tensor([[0, 1], [2, 5], [6, 7], [8, 9], [9, 11]])
    full, without = WordCarry(40), WordCarry(40).eval()
    full.count(papers[links])
    without.count(papers[links[2:]])
    graph = papers[None, :4].float()
    torch.testing.assert_close(full(graph, frequency), without(graph, frequency))
    assert not torch.allclose(full.eval()(graph, frequency), without(graph, frequency))
