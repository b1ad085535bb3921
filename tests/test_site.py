"""The site's reference has examples that run when they are copied, and the manual links to it."""

import doctest
import runpy
import symtable
from types import SimpleNamespace

import pytest
from helpers import ROOT

import pno_lightning as pno

pytest.importorskip("griffe")
pytest.importorskip("mkdocs")
DOCSTRINGS = runpy.run_path(str(ROOT / "docs/site/docstrings.py"))
PAGES = runpy.run_path(str(ROOT / "docs/site/pages.py"))


def undefined_names(code):
    top = symtable.symtable(code, "example", "exec")
    tables, needed = [top], set()
    for table in tables:
        tables += table.get_children()
        needed |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    defined = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    return needed - defined - set(__builtins__)


def test_reference_examples_import_what_they_use():
    examples = doctest.DocTestParser().get_examples
    for name in pno.__all__:
        public = getattr(pno, name)
        sources = [example.source for example in examples(DOCSTRINGS["with_imports"](public))]
        assert not undefined_names("".join(sources)), name
        added = sources[: len(sources) - len(examples(public.__doc__))]
        exec("".join(added), {})


def test_a_missing_import_is_noticed():
    assert undefined_names("import a\ndef f(x):\n    return np.sum(x) + len(a)") == {"np"}


def test_a_page_offers_the_files_that_it_names():
    page = SimpleNamespace(file=SimpleNamespace(src_uri="table.md"))
    text = PAGES["on_page_markdown"]('```python\nTable("examples/returns.csv")\n```', page)
    assert "](examples/returns.csv)" in text and "\nweek,share,signal,gain\n" in text


def test_public_names_are_linked_outside_code_and_links():
    page = SimpleNamespace(file=SimpleNamespace(src_uri="examples/a.md"))
    kept = "# `Auto`\n[`Auto` too](auto.md), `predict`, `x` or `y`\n```\n`Auto`\n```\n"
    assert PAGES["on_page_markdown"](kept + "`Auto`, `pno.fit`", page) == kept + (
        "[`Auto`](../reference/classes/Auto.md), [`pno.fit`](../reference/functions/fit.md)"
    )
