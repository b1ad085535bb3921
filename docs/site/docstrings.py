"""Completes the reference: inherited settings get their defaults, and examples their imports."""

import ast
import builtins
import doctest
import inspect
import re
import sys

import griffe

import pno_lightning as pno


class Complete(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for name in pno.__all__:
            public = getattr(pno, name)
            documented = pkg[f"{public.__module__.partition('.')[2]}.{name}"]
            documented.docstring.value = with_imports(public)
            if inspect.isclass(public) and issubclass(public, pno.Method | pno.ProblemData):
                inherit_parameters(documented)
            for each in (documented, *documented.members.values()):
                if each.docstring:  # only under the plural does griffe see a Python session
                    each.docstring.value = re.sub(
                        r"(?m)^Example:$", "Examples:", each.docstring.value
                    )


def inherit_parameters(cls):
    """Put the settings that `**kwargs` stands for in its place."""
    constructors = [c.members["__init__"] for c in (cls, *cls.mro()) if "__init__" in c.members]
    described = re.findall(r"(?m)^    (\w+): ", cls.docstring.value)
    parameters = {p.name: p for p in constructors[0].parameters if p.name != "kwargs"}
    for constructor in constructors[1:]:
        for p in constructor.parameters:
            if p.name in described and p.name not in parameters:
                kind = griffe.ParameterKind.keyword_only
                parameters[p.name] = griffe.Parameter(
                    p.name, annotation=p.annotation, default=p.default, kind=kind
                )
    merged = griffe.Function("__init__", parameters=griffe.Parameters(*parameters.values()))
    cls.set_member("__init__", merged)


def with_imports(public):
    """Its docstring, whose example also imports what a doctest takes from the module around it."""
    text = inspect.getdoc(public)
    code = "".join(example.source for example in doctest.DocTestParser().get_examples(text))
    around = vars(sys.modules[public.__module__])
    imports = [import_line(name, around[name]) for name in free_names(code) if name in around]
    lines = "".join(f"    >>> {line}\n" for line in sorted(imports, reverse=True))
    return text.replace("Example:\n", f"Example:\n{lines}", 1)


def free_names(code):
    nodes = list(ast.walk(ast.parse(code)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    return used - imported - set(dir(builtins))


def import_line(name, value):
    if not inspect.ismodule(value):
        return f"from {value.__module__.partition('.')[0]} import {name}"
    package, _, module = value.__name__.rpartition(".")
    line = f"from {package} import {module}" if package else f"import {module}"
    return line if name == module else f"{line} as {name}"
