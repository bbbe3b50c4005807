"""Theano's spelling of gnomon. After `install()`, `import theano` gives it."""

import sys
from types import ModuleType

from gnomon.compat._modules import theano_modules

__all__ = ["install"]


def install() -> None:
    """Make `theano` and its submodules importable. It changes nothing in `gnomon` itself."""
    present = sys.modules.get("theano")
    if present is not None:
        if getattr(present, "_is_gnomon", False):
            return
        raise ImportError("another theano has been imported. Call gnomon.compat.install() first")
    for path, members in sorted(theano_modules().items()):
        module = sys.modules[path] = ModuleType(path)
        vars(module).update(members, __path__=[], _is_gnomon=True)
        parent, _, name = path.rpartition(".")
        if parent:
            setattr(sys.modules[parent], name, module)
