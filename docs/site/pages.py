"""MkDocs hooks that make pages of the README, the changelog, the examples and the public names."""

import inspect
import re
from pathlib import Path

from mkdocs.structure.files import File

import pno_lightning as pno

ROOT = Path(__file__).parents[2]
# A public name goes under the title that lists it, or else under the first that lists its module.
GROUPS = {
    "Fitting and deciding": ["api", "studies"],
    "Your own data": ["Table", "Arrays"],
    "Your own model": ["problems.importers", "problems.linear", "problems.function"],
    "Methods": ["methods"],
    "Predictors": ["predictors"],
    "Built-in problems": ["problems"],
    "Built-in data sets": ["data"],
    "Oracles and regret": ["oracles", "evaluation"],
    "Losses": ["losses"],
    "Extending": [
        *("Method", "GradientMethod", "CachingMethod", "Batch", "check_method", "Predictor"),
        *("Recipe", "Problem", "Formulation", "ParametricProblem", "Parameter", "Variable"),
        *("Correction", "Penalty", "Plan", "ProblemData", "Task", "Samples"),
    ],
    "Errors": ["errors"],
}
PROJECT_FILE = re.compile(r"\b(?:examples|configs)/[\w/]+\.(?:csv|lp|py|sbatch|yaml)")
# Code blocks, headings and links are matched only to be passed over.
CODE = re.compile(r"(?ms)^```.*?^```|^#[^\n]*|\[[^]]*\]\([^)]*\)|`(pno\.)?(\w+)`|`[^`]*`")
CELL = re.compile(r"^# %%(.*)\n", re.MULTILINE)


def on_files(files, config):
    tabs = {title: pages for tab in config.nav for title, pages in tab.items()}
    examples, reference = example_pages(), reference_pages()
    readme = (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    listed = {page for pages in tabs.values() for page in pages if isinstance(page, str)}
    tabs["Guide"] += [f.src_uri for f in files.documentation_pages() if f.src_uri not in listed]
    tabs["Examples"] += examples
    tabs["Reference"] += [{"All names": "reference/index.md"}]
    tabs["Reference"] += [{title: list(map(address, names))} for title, names in grouped().items()]
    pages = {"index.md": readme, "changelog.md": changelog} | examples | reference
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    for path in [*ROOT.glob("examples/*"), *ROOT.glob("configs/**/*")]:
        if PROJECT_FILE.fullmatch(name := path.relative_to(ROOT).as_posix()):
            files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    """Link public names to the reference, and files outside docs/ to the pages made of them."""

    def linked(match):
        prefix, name = match.groups()
        # A bare `predict` or `regret` is more often a setting or a score than the function.
        if name not in pno.__all__ or (name.isalpha() and name.islower() and not prefix):
            return match[0]
        return f"[{match[0]}]({up}{address(name)})"

    up, named = "../" * page.file.src_uri.count("/"), PROJECT_FILE.findall(markdown)
    markdown = CODE.sub(linked, markdown)
    markdown = re.sub(r"\]\((?:\.\./)?(examples/\w+)\.py\)", r"](\1.md)", markdown)
    markdown = re.sub(r"\]\((?:\.\./)?CHANGELOG\.md", "](changelog.md", markdown)
    return markdown + downloads(list(dict.fromkeys(named)), up)


def downloads(names, up):
    """Links to the files that a page names, for a reader who has no clone."""
    links = [f"[`{name}`]({up}{name})" for name in names if (ROOT / name).exists()]
    parts = [f"\n\n---\n\nThe files that this page names: {', '.join(links)}."] if links else []
    for name in (name for name in names if name.endswith(".csv")):
        rows = "\n".join((ROOT / name).read_text("utf-8").splitlines()[:4])
        parts.append(f'```text title="The start of {name}"\n{rows}\n```')
    return "\n\n".join(parts)


def example_pages():
    scripts = {path: path.read_text("utf-8") for path in sorted(ROOT.glob("examples/*.py"))}
    return {
        f"examples/{path.stem}.md": notebook_page(path.stem, source)
        for path, source in scripts.items()
        if CELL.match(source)
    }


def notebook_page(name, source):
    parts, cells = [], CELL.split(source)[1:]
    for kind, cell in zip(cells[::2], cells[1::2], strict=True):
        is_text = "[markdown]" in kind
        parts.append(
            re.sub(r"(?m)^# ?", "", cell) if is_text else f"```python\n{cell.strip()}\n```"
        )
    if (ROOT / f"docs/plots/{name}.png").exists():
        parts.append(f"![What the script draws](../plots/{name}.png)")
    return "\n\n".join([*parts, f"This page is the script `examples/{name}.py`."])


def grouped():
    groups = {title: [] for title in GROUPS}
    for name in sorted(pno.__all__, key=str.lower):
        module = getattr(pno, name).__module__.removeprefix("pno_lightning.")
        by_name = [title for title, keys in GROUPS.items() if name in keys]
        by_module = [title for title, keys in GROUPS.items() if module.startswith(tuple(keys))]
        groups[(by_name + by_module)[0]].append(name)
    return groups


def address(name):
    """Classes have a folder apart, since `QPTL` and `qptl` are one file name on some systems."""
    return f"reference/{'classes' if name[0].isupper() else 'functions'}/{name}.md"


def reference_pages():
    index = ["# Reference\n\nAfter `import pno_lightning as pno`, each of these is `pno.NAME`."]
    pages = {}
    for title, names in grouped().items():
        index.append(f"\n## {title}\n\n| Name | Purpose |\n| --- | --- |")
        for name in names:
            public = getattr(pno, name)
            purpose = " ".join(inspect.getdoc(public).split("\n\n")[0].split())
            index.append(f"| [`{name}`]({address(name).removeprefix('reference/')}) | {purpose} |")
            pages[address(name)] = f"---\ntitle: {name}\n---\n::: {public.__module__}.{name}"
    return pages | {"reference/index.md": "\n".join(index)}
