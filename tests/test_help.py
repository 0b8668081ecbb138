"""`help()` is enough: every parameter and attribute is described, and every example runs."""

import dataclasses
import doctest
import inspect
import re
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
import quantensor as qt
from matplotlib import pyplot

from tests.cases import EVERY, SMOOTH, cases


def public(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from public(member)
        elif callable(member):
            yield member


def own_methods(kind):
    return [
        member
        for name, member in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_") and member.__module__.startswith("quantensor")
    ]


PUBLIC = list(public(qt))
METHODS = {method for kind in PUBLIC if inspect.isclass(kind) for method in own_methods(kind)}


def each(members):
    return pytest.mark.parametrize(
        "member", sorted(members, key=lambda m: m.__qualname__), ids=lambda m: m.__qualname__
    )


def described(member, title):
    """The names that have a description in one numpydoc section."""
    text = inspect.cleandoc(member.__doc__ or "") + "\n"
    section = re.search(rf"^{title}\n-+\n((?:.+\n)*)", text, re.MULTILINE)
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n {4}\S", section[1] if section else "", re.MULTILINE)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


@each([*PUBLIC, *METHODS])
def test_the_parameters_that_are_described_are_those_of_the_signature(member):
    assert member.__doc__
    expected = set(inspect.signature(member).parameters) - {"self"}
    if dataclasses.is_dataclass(member):
        assert expected <= described(member, "Parameters") | described(member, "Attributes")
    else:
        assert described(member, "Parameters") == expected


@cases([*EVERY, SMOOTH])
def test_the_attributes_that_are_described_are_those_of_a_fit(case):
    X, y = case.X[:80], case.y[:80]
    if "adaptive" in case.model.get_params():
        case.model.set_params(adaptive=True, alpha_l1=0.01)
    if X.ndim > 2:
        case.model.set_params(shape=X.shape[1:])
    model = case.fit(pd.DataFrame(X.reshape(80, -1)).add_prefix("x"), y)
    fitted = {name for name in dir(model) if name.endswith("_") and not name.startswith("_")}
    assert described(type(model), "Attributes") == fitted


@each(PUBLIC)
def test_the_example_runs(member, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(member.__doc__, {}, member.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    pyplot.close("all")
    assert attempted > 0
    assert failed == 0


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parent.parent / "docs/api.md").read_text()
    assert set(re.findall(r"^::: quantensor\.(\w+)", page, re.MULTILINE)) == {*qt.__all__} - {
        "__version__"
    }
