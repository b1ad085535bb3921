import gzip
import hashlib
from pathlib import Path

import pytest

import pno_lightning as pno
from pno_lightning.data.datasets import downloads

NAMES = ["Set/plain", "Set/packed"]


@pytest.fixture
def served(server, monkeypatch):
    """Two files on a server, which both read `good`."""
    folder, address = server
    digest = hashlib.sha256(b"good").hexdigest()
    sources = [downloads.Source(f"{address}/{file}", digest) for file in ("plain", "packed.gz")]
    monkeypatch.setattr(downloads, "SOURCES", dict(zip(NAMES, sources, strict=True)))
    (folder / "plain").write_bytes(b"good")
    (folder / "packed.gz").write_bytes(gzip.compress(b"good"))
    return folder


def test_files_are_downloaded_once(served):
    downloads.download("Set")
    for path in list(served.iterdir()):
        path.unlink()
    assert [downloads.fetched(name).read_bytes() for name in NAMES] == [b"good"] * 2


@pytest.mark.parametrize(
    "content", [None, b"junk", gzip.compress(b"bad", mtime=0), gzip.compress(b"good", mtime=0)[:-9]]
)
def test_a_failed_download_leaves_nothing_and_its_advice_works(served, content):
    right = {path.name: path.read_bytes() for path in served.iterdir()}
    for path in list(served.iterdir()):
        path.write_bytes(content) if content else path.unlink()
    with pytest.raises(pno.DataError, match=r"(?s)plain is missing.*PNO_DATA.*/plain.*/packed\.gz"):
        downloads.download("Set")
    with pytest.raises(pno.DataError, match="packed is missing"):
        downloads.fetched("Set/packed")
    assert not list(Path("data/Set").iterdir())
    for name, saved in right.items():
        Path("data/Set", name).write_bytes(saved)
    assert [downloads.fetched(name).read_bytes() for name in NAMES] == [b"good"] * 2


def test_a_changed_file_is_refused_and_kept(served):
    path = downloads.fetched("Set/plain")
    path.write_bytes(b"mine")
    with pytest.raises(pno.DataError, match="wrong checksum"):
        downloads.fetched("Set/plain")
    assert path.read_bytes() == b"mine"
