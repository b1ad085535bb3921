import pytest
import torch

import pno_lightning as pno
from pno_lightning.data.datasets.digits import load_digits
from pno_lightning.data.datasets.downloads import data_folder


def digits(kind=pno.MNISTKnapsack, **options):
    data = kind(source="digits", **options)
    data.setup()
    return data


@pytest.mark.parametrize("kind", [pno.MNISTKnapsack, pno.MNISTMatching])
@pytest.mark.parametrize("setting", ["identical", "different"])
def test_no_image_is_used_twice(kind, setting):
    used = torch.cat([s.items.flatten() for s in digits(kind, setting=setting).splits.values()])
    assert len(used.unique()) == len(used) > 1600


def test_only_the_seed_decides_the_split():
    first = digits()
    torch.manual_seed(5)
    assert torch.equal(first.splits["test"].items, digits(noise=50).splits["test"].items)
    assert not torch.equal(first.splits["test"].items, digits(seed=1).splits["test"].items)
    other_shape = digits(pno.MNISTMatching, left=3, setting="identical")
    assert not torch.isin(other_shape.splits["test"].items, first.splits["train"].items).any()


def test_identical_samples_hold_each_digit_in_any_order():
    batch = next(
        iter(digits(pno.MNISTMatching, setting="identical", batch_size=99).train_dataloader())
    )
    for side in batch.labels.split(10, dim=1):
        assert (side.sort().values == torch.arange(10)).all()
        assert side.mean(dim=0).sub(4.5).abs().max() < 1.5
    assert ((batch.true * batch.solution).sum(dim=1) == sum(d * d for d in range(10))).all()


def test_both_matching_forms_pose_the_same_problems():
    plain, joined = (
        next(iter(digits(pno.MNISTMatching, left=2, right=3, concatenated=c).val_dataloader()))
        for c in (False, True)
    )
    assert torch.equal(plain.true, joined.true)
    assert torch.equal(joined.labels[:, 1 * 3 + 2], plain.labels[:, 1] * plain.labels[:, 2 + 2])


def test_batches_show_the_images_of_their_labels():
    data, (images, labels) = digits(items=4, capacity=2, max_samples=50), load_digits("digits")
    assert [len(s) for s in data.splits.values()] == [30, 10, 10]
    batch = next(iter(data.train_dataloader()))
    items = data.splits["train"].items[batch.index]
    assert torch.equal(batch.features, images[items])
    assert torch.equal(batch.true, labels[items].float())


def test_noise_is_on_the_pixel_scale():
    assert (digits(noise=200).images - digits().images).std() == pytest.approx(200, rel=0.02)


def test_each_epoch_has_every_sample_in_a_new_order():
    loader = digits().train_dataloader()
    first, second = (torch.cat([batch.index for batch in loader]) for _ in range(2))
    assert not torch.equal(first, second)
    assert first.sort().values.tolist() == second.sort().values.tolist() == list(range(104))


@pytest.mark.parametrize("kind", [pno.MNISTKnapsack, pno.MNISTMatching])
def test_resampling_repeats_a_few_images_and_tests_on_the_rest(kind):
    once, often = (digits(kind, samples_per_class=10, resamples=r) for r in (1, 7))
    for split in ("train", "val"):
        images, uses = often.splits[split].items.unique(return_counts=True)
        assert (uses == 7).all()
        assert often.digits[images].bincount().tolist() == [10] * 10
        assert torch.equal(images, once.splits[split].items.unique())
        items = often.splits[split].items.sort().values
        assert (items.diff() > 0).all()
        assert len(items.unique(dim=0)) == len(items)
    assert torch.equal(often.splits["test"].items, once.splits["test"].items)
    used = torch.cat([samples.items.flatten() for samples in once.splits.values()])
    assert len(used.unique()) == len(used) > 1797 - 20
    assert all(samples.features is often.images for samples in often.splits.values())


def test_too_many_samples_per_class():
    with pytest.raises(pno.InputError, match="has only 17"):
        digits(samples_per_class=100)


def test_fresh_samples_change_each_epoch_and_come_solved():
    data, twin = (digits(samples_per_class=5, fresh_samples=23, batch_size=99) for _ in range(2))
    loader = data.train_dataloader()
    (first,), (second,) = list(loader), list(loader)
    assert len(first.index) == len(second.index) == 23
    assert not torch.equal(data.samples("train", 0).items, data.samples("train", 1).items)
    assert torch.equal(data.samples("train", 1).items, twin.samples("train", 1).items)
    assert torch.isin(data.samples("train", 1).items, data.splits["train"].items).all()
    assert torch.equal((second.true * second.solution).sum(1), second.true.topk(3).values.sum(1))


def test_the_thesis_counts(mnist):
    for data, counts in (
        (pno.MNISTKnapsack(), [3787, 1263, 1263]),
        (pno.MNISTMatching(setting="identical"), [1893, 631, 631]),
    ):
        data.setup()
        assert [len(samples) for samples in data.splits.values()] == counts


def test_the_files_read_as_in_torchvision(mnist):
    reader = pytest.importorskip("torchvision.datasets").MNIST
    parts = [reader(data_folder(), train=train) for train in (True, False)]
    images, labels = load_digits("mnist")
    torch.testing.assert_close(images, torch.cat([part.data for part in parts]), atol=0, rtol=0)
    torch.testing.assert_close(labels, torch.cat([part.targets for part in parts]))
