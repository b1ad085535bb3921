"""Each public name says what it is for, gives its arguments and has an example."""

import inspect
import re

import pytest

import pno_lightning as pno


def described(public):
    """Its docstring, and those to which it refers for the other arguments."""
    text = inspect.cleandoc(public.__doc__ or "")
    referrals = re.findall(r"\b(?:those\s+of|as\s+for)\s+`(\w+)`(?:\s+and\s+`(\w+)`)?", text)
    others = {name for names in referrals for name in names} & set(pno.__all__)
    texts = [text, *(inspect.getdoc(getattr(pno, name)) for name in others)]
    return "\n".join(each.partition("Example:")[0] for each in texts)


def undescribed(public):
    if inspect.isclass(public) and issubclass(public, Exception):  # they are caught, not made
        return []
    text, parameters = described(public), inspect.signature(public).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [name for name in names if not re.search(rf"(?m)^ +{name}: |`{name}`", text)]


@pytest.mark.parametrize("name", pno.__all__)
def test_public_name_is_documented(name):
    public = getattr(pno, name)
    text = inspect.cleandoc(public.__doc__ or "")
    assert len(text.split("\n\n")[0].split()) >= 4, "say what it is for"
    assert not undescribed(public), "list these under Args:"
    assert "Example:\n    >>> " in text


def test_help_gives_inherited_settings():
    assert "    train_samples: " in pno.SyntheticKnapsack.__doc__
    assert "    learning_rate: " in pno.QPTL.__doc__


def test_a_missing_argument_is_noticed():
    def loss(predicted, width, depth):
        """The other arguments are those of `spo_plus`.

        Args:
            width: How wide.
        """

    assert undescribed(loss) == ["depth"]
