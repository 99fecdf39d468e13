"""Public names that are imported on first use, so that importing a package costs nothing."""

import importlib
from collections.abc import Callable


def lazy_names(package: str, **modules: str) -> Callable[[str], object]:
    """A package's `__getattr__`, given the module that defines each name."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find
