"""Users' own modules: importing them from beside a spec, and telling them from installed ones."""

import contextlib
import importlib
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PACKAGE = __name__.partition(".")[0]


@contextlib.contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Find modules in `folder` first, and forget them after, so that an edit is seen next time."""
    known, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    # Bytecode is checked by size and whole seconds, so it can outlive a quick edit.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(folder))
        new = set(sys.modules) - known
        files = {name: own_file(sys.modules[name]) for name in new}
        own = {name for name, path in files.items() if path and path.is_relative_to(folder)}
        # A package with no __init__.py has no file, and would keep its old modules.
        packages = {name.rsplit(".", up)[0] for name in own for up in range(name.count(".") + 1)}
        for name in new & packages:
            del sys.modules[name]


def own_modules() -> list[types.ModuleType]:
    """The imported modules that are not installed, so that a worker may lack them."""
    modules = sys.modules.copy().items()
    return [module for name, module in modules if own_file(module) and module.__name__ == name]


def _source_file(module: Any) -> Path | None:
    members = getattr(module, "__dict__", {})
    if members.get("__name__") == "__main__" or not str(members.get("__file__")).endswith(".py"):
        return None
    path = Path(members["__file__"]).absolute()
    return path if path.is_file() else None


def own_file(module: Any) -> Path | None:
    """The module's file, unless it is part of Python, of an installed package or of ours."""
    path = _source_file(module)
    if path is None or module.__name__.partition(".")[0] == PACKAGE:
        return None
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return None if is_installed or path.is_relative_to(sysconfig.get_path("stdlib")) else path
