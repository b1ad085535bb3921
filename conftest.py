import pytest


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    """What a docstring's example writes stays out of the checkout."""
    monkeypatch.chdir(tmp_path)
