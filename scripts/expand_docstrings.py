"""Gives the API reference the docstrings as `help()` shows them, with their shared entries."""

import inspect
from typing import Any

import griffe


class ExpandDocstrings(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and "\n$" in obj.docstring.value:
            obj.docstring.value = inspect.cleandoc(griffe.dynamic_import(obj.path).__doc__)
