"""The data sets' files: where they come from, where they are kept, and how they get there."""

import gzip
import os
import zlib
from functools import partial
from io import BytesIO
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import platformdirs
from filelock import FileLock

from pno_lightning.errors import DataError


class Source(NamedTuple):
    address: str
    sha256: str  # of the file as it is kept, which is unpacked


_GITHUB = "https://raw.githubusercontent.com"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
_DONTI = f"{_GITHUB}/locuslab/e2e-model-learning/2bf43848ac26e25321fea7bfeddf2a24135aa192"
_PJM = f"{_DONTI}/power_sched"
_MANDI = f"{_GITHUB}/PredOpt/predopt-benchmarks/1a8e048c5aa640f73a05e29878b8e1e8f6f73610"
_YAZ = f"{_GITHUB}/d3group/ddop/fad8f7f319ad1afb96fe7962cd146cb423d178be/ddop/datasets/data"
_MNIST_DIGESTS = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_CORA_DIGESTS = {
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
}
# Only the diverse matching needs these, so a folder that lacks them still serves the plain one.
_CORA_FIELDS = {
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
}
_SCHEDULING_DIGESTS = {
    "load1": "770617778a56cf167d5ef389462e7ede95ac4a456eaa2cc6d3f68b60f62593d8",
    "load2": "63d4ddf681780fa72ae1bcfd663f9838feefde9abb7dda91d8a4ba3b7410ca2c",
    "load3": "0a73bbf82b49cb948f62e5ff1f64832f30f390d546a1d0ac91b752e4c5af9225",
}
SOURCES = {
    **{f"MNIST/raw/{n}": Source(f"{_MNIST}/{n}.gz", sha) for n, sha in _MNIST_DIGESTS.items()},
    **{f"Cora/raw/{n}": Source(f"{_PLANETOID}/{n}", sha) for n, sha in _CORA_DIGESTS.items()},
    **{f"Cora/raw/{n}": Source(f"{_PLANETOID}/{n}", sha) for n, sha in _CORA_FIELDS.items()},
    **{
        f"ICON/{n}.txt": Source(f"{_MANDI}/Energy/SchedulingInstances/{n}/day01.txt", sha)
        for n, sha in _SCHEDULING_DIGESTS.items()
    },
    "PJM/storage_data.csv": Source(
        f"{_DONTI}/battery_storage/storage_data.csv",
        "fa36a0c858ca049c3b1f0accec296810687695151807f45098c9ebee6b5d8dcf",
    ),
    "ICON/prices2013.dat": Source(
        f"{_GITHUB}/JayMan91/aaai_predit_then_optimize/abf44ad0769d7d16040dd890008722c90cc20406/prices2013.dat",
        "c8086b6b026c1edce01bea265392e42ce46245e9f7f5e88d871232e8c6176faf",
    ),
    "ICON/Data.npz": Source(
        f"{_MANDI}/Knapsack/Trainer/Data.npz",
        "7b512a53d6568af4a5c9b4d600086dc7acf49903d67bd434a05ce55bd828e07e",
    ),
    "PJM/pjm_load_data_2008-11.txt": Source(
        f"{_PJM}/pjm_load_data_2008-11.txt",
        "8dc80051563e406fa077064155d0dcef32f335165381b8aebf3f43cebfb9470b",
    ),
    "PJM/pjm_load_data_2012-16.txt": Source(
        f"{_PJM}/pjm_load_data_2012-16.txt",
        "f83c74db6685dd16c2db1b868907562fd4da74e8cac51e1ea24aead725542989",
    ),
    "YAZ/yaz_data.csv": Source(
        f"{_YAZ}/yaz_data.csv",
        "fc857e32e4338817a7c184d157cd884f63866347d2efc02dd96c8cd2877d75d9",
    ),
    "YAZ/yaz_target.csv": Source(
        f"{_YAZ}/yaz_target.csv",
        "961f9202379aacb941ccc480a9ca33d56682646518a70a78e6bdf361e306b657",
    ),
    "graphs/Geant2012.graphml": Source(
        f"{_GITHUB}/mroughan/InternetTopologyZoo/a725bbc4763bf1d0eaea64089ba00c2fe9427fe3/graphml/Geant2012.graphml",
        "8487b2fb091d53f1317035162df0d8ef436c9e1d10727e26865b0ecd89d4786e",
    ),
    "graphs/graph_USA_100.txt": Source(
        f"{_GITHUB}/Elizabethxyhu/NeurIPS_BranchAndLearn/23484818a5bc68d37575004e8715aa9df787f6fb/MCFP_BAL/data/graph_USA_100.txt",
        "97103bc1ff521fe4b76f8aceecffbe6a2657f8567bed2ca01bec0bce8a0bfd58",
    ),
}


def data_folder() -> Path:
    """`PNO_DATA`, or else the user's cache folder."""
    chosen = os.environ.get("PNO_DATA") or platformdirs.user_cache_dir("pno_lightning")
    return Path(chosen).expanduser()


def download(folder: str) -> None:
    """Fetch what is missing of one data set's files, such as those under `MNIST`."""
    names = [name for name in SOURCES if name.startswith(f"{folder}/")]
    names = [name for name in names if Path(name).name not in _CORA_FIELDS]
    _download([name for name in names if not (data_folder() / name).exists()])


def fetched(name: str) -> Path:
    """One of `SOURCES`, downloaded if need be, and checked against its SHA-256."""
    import pooch

    path = data_folder() / name
    if not path.exists():
        _download([name])
    elif pooch.file_hash(path) != SOURCES[name].sha256:
        raise DataError(
            f"{path} is damaged or was changed: it has the wrong checksum. "
            "Move it away to download it again."
        )
    return path


def _download(names: list[str]) -> None:
    """A file gets its name only once it is whole and right, and parallel runs fetch it once."""
    for name in names:
        import pooch

        path, (address, sha256) = data_folder() / name, SOURCES[name]
        unpack = partial(_unpack, path.with_name(f"{path.name}.gz"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(data_folder() / ".lock"):
                downloader = unpack if address.endswith(".gz") else None
                pooch.retrieve(address, sha256, path.name, path.parent, downloader=downloader)
        except (OSError, ValueError, EOFError, zlib.error) as error:
            addresses = ", ".join(SOURCES[each].address for each in names[names.index(name) :])
            raise DataError(
                f"{path} is missing, and couldn't be fetched ({shorten(repr(error), 200)}).\n"
                f"Set PNO_DATA to a folder that has {name}, or save in {path.parent}: {addresses}"
            ) from None


def _unpack(saved_by_hand: Path, address: str, target: str, _: Any) -> None:
    """A downloader for pooch, which unpacks a gzip archive."""
    import pooch

    if saved_by_hand.exists():
        archive = BytesIO(saved_by_hand.read_bytes())
    else:
        pooch.HTTPDownloader()(address, archive := BytesIO(), None)
    Path(target).write_bytes(gzip.decompress(archive.getvalue()))
