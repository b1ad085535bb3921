import functools
import gzip
import hashlib
import http.server
import struct
import threading

import pytest
import torch
from torchvision.datasets import MNIST

import pno_lightning as pno
from pno_lightning.data.digits import MNIST_FILES, load_digits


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


def test_the_thesis_counts(mnist):
    for data, counts in (
        (pno.MNISTKnapsack(), [3787, 1263, 1263]),
        (pno.MNISTMatching(setting="identical"), [1893, 631, 631]),
    ):
        data.setup()
        assert [len(samples) for samples in data.splits.values()] == counts


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback with a tiny MNIST, and an empty data folder."""
    served = tmp_path / "served"
    served.mkdir()
    resources = []
    for name in MNIST_FILES:
        images = struct.pack(">4I", 2051, 10, 2, 2) + bytes(range(40))
        labels = struct.pack(">2I", 2049, 10) + bytes(range(10))
        content = gzip.compress(images if "images" in name else labels)
        (served / f"{name}.gz").write_bytes(content)
        resources.append((f"{name}.gz", hashlib.md5(content).hexdigest()))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(MNIST, "resources", resources)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PNO_DATA", str(tmp_path / "data"))
        yield served
        server.shutdown()


def test_download(mirror):
    images, labels = load_digits("mnist")
    assert images[1].tolist() == [[4, 5], [6, 7]]
    assert labels.tolist() == list(range(10)) * 2


@pytest.mark.parametrize("fault", ["missing", "corrupt"])
def test_failed_download_says_what_to_do_and_that_works(mirror, tmp_path, fault):
    archives = {path.name: path.read_bytes() for path in mirror.iterdir()}
    last = mirror / f"{MNIST_FILES[-1]}.gz"
    last.unlink() if fault == "missing" else last.write_bytes(b"junk")
    with pytest.raises(pno.DataError, match=r"(?s)MNIST/raw.*ubyte\.gz.*PNO_DATA"):
        load_digits("mnist")
    raw = tmp_path / "data" / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for name, content in archives.items():
        (raw / name).write_bytes(content)
    assert len(load_digits("mnist")[0]) == 20


@pytest.mark.parametrize("kept", [0, 10, 30])
def test_damaged_file(mirror, tmp_path, kept):
    load_digits("mnist")
    path = tmp_path / "data" / "MNIST" / "raw" / MNIST_FILES[0]
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(pno.DataError, match="damaged"):
        load_digits("mnist")
