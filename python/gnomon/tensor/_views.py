"""Writing through a chain of views."""

from gnomon import _core
from gnomon.graph import Variable
from gnomon.tensor._operands import TensorLike, result, to_handle
from gnomon.tensor._variable import TensorVariable

__all__ = ["set_view"]


def set_view(base: TensorVariable, view: TensorVariable, value: TensorLike) -> TensorVariable:
    """A copy of `base` with `value` in the elements that `view` shows.

    `view` must have been made from `base` by basic indexing, transposes and reshapes. As the update
    of a shared `base`, it writes into that variable's own memory.
    """
    for role, x in (("base", base), ("view", view)):
        if not isinstance(x, Variable):
            raise TypeError(f"set_view: the {role} must be a variable, not {type(x).__name__}")
    written = _core.set_view(base._var, view._var, to_handle(value, weak=True))
    return result(written, [base, view, value])
