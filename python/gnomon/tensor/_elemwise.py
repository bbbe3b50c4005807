"""Functions of each element. They are NumPy's ufuncs of the same names."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from gnomon import _core
from gnomon.tensor._create import as_tensor_variable
from gnomon.tensor._operands import TensorLike, apply
from gnomon.tensor._type import dtype_name
from gnomon.tensor._variable import TensorVariable, elemwise


def _unary(name: str) -> Callable[[TensorLike], TensorVariable]:
    def function(x: TensorLike, /) -> TensorVariable:
        return elemwise(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`numpy.{name}` of each element."
    return function


def _binary(name: str) -> Callable[[TensorLike, TensorLike], TensorVariable]:
    def function(a: TensorLike, b: TensorLike, /) -> TensorVariable:
        return elemwise(name, a, b)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`numpy.{name}` of each pair of elements."
    return function


negative = _unary("negative")
square = _unary("square")
sqrt = _unary("sqrt")
cbrt = _unary("cbrt")
abs = _unary("abs")
sign = _unary("sign")
floor = _unary("floor")
ceil = _unary("ceil")
trunc = _unary("trunc")
rint = _unary("rint")
isnan = _unary("isnan")
isinf = _unary("isinf")
isfinite = _unary("isfinite")
signbit = _unary("signbit")
logical_not = _unary("logical_not")
invert = _unary("invert")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
log = _unary("log")
log2 = _unary("log2")
log10 = _unary("log10")
log1p = _unary("log1p")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
arcsin = _unary("arcsin")
arccos = _unary("arccos")
arctan = _unary("arctan")
sinh = _unary("sinh")
cosh = _unary("cosh")
tanh = _unary("tanh")
arcsinh = _unary("arcsinh")
arccosh = _unary("arccosh")
arctanh = _unary("arctanh")

add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
floor_divide = _binary("floor_divide")
remainder = _binary("remainder")
power = _binary("power")
hypot = _binary("hypot")
copysign = _binary("copysign")
maximum = _binary("maximum")
minimum = _binary("minimum")
equal = _binary("equal")
not_equal = _binary("not_equal")
less = _binary("less")
less_equal = _binary("less_equal")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
bitwise_and = _binary("bitwise_and")
bitwise_or = _binary("bitwise_or")
bitwise_xor = _binary("bitwise_xor")
left_shift = _binary("left_shift")
right_shift = _binary("right_shift")
arctan2 = _binary("arctan2")

# `==` on variables is identity, so the comparisons have short names as well.
eq, neq, lt, le, gt, ge = equal, not_equal, less, less_equal, greater, greater_equal


def switch(condition: TensorLike, a: TensorLike, b: TensorLike, /) -> TensorVariable:
    """`a` where the condition holds, and `b` elsewhere. Both are computed.

    The branch that is not taken adds no NaN to a gradient.
    """
    return elemwise("switch", condition, a, b)


where = switch


def clip(
    x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None
) -> TensorVariable:
    """`x` limited to the bounds. On a bound, `x` gets the gradient."""
    x = as_tensor_variable(x)
    if np.dtype(x.dtype).kind in "iu":  # A bound beyond the dtype's range limits nothing.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    raised = x if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def astype(x: TensorLike, dtype: DTypeLike, /) -> TensorVariable:
    """`x` converted to a dtype."""
    return apply(_core.astype, x, dtype_name(dtype))
