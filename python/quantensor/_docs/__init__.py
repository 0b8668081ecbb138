"""Numpydoc entries that are written once and shown in every docstring that needs them.

In a docstring under `@documented`, a line such as `$quantile $loss` stands for those entries of
`glossary.txt`. A parameter's default is taken from the signature. `$coef_/quadratic` is a variant
of an entry, and is shown as `coef_`.
"""

import inspect
import re
from collections.abc import Callable
from importlib.resources import files
from textwrap import indent
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

# A line "name : type", and the indented lines below it.
_ENTRY = re.compile(r"^(\S+) : (.*)\n((?: +.*\n)+)", re.MULTILINE)
_REFERENCES = re.compile(r"^( *)(\$\S+(?: \$\S+)*)$", re.MULTILINE)
_GLOSSARY = {
    key: (kind, description)
    for key, kind, description in _ENTRY.findall(
        files(__name__).joinpath("glossary.txt").read_text("utf-8")
    )
}


def documented(target: Documented) -> Documented:
    """Writes out the shared entries in the docstring of a class or a function."""
    parameters = inspect.signature(target).parameters

    def entry(reference: str) -> str:
        kind, description = _GLOSSARY[reference[1:]]
        name = reference[1:].partition("/")[0]
        if name in parameters and parameters[name].default is not inspect.Parameter.empty:
            kind += f", default={parameters[name].default!r}".replace("'", '"')
        return f"{name} : {kind}\n{description}"

    def entries(line: re.Match[str]) -> str:
        return indent("".join(map(entry, line[2].split())), line[1]).rstrip()

    # `python -OO` strips docstrings.
    target.__doc__ = target.__doc__ and _REFERENCES.sub(entries, target.__doc__)
    return target
