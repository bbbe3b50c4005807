"""Variables that follow Theano's rules where those differ from NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import gnomon
from gnomon import _core, tensor
from gnomon._shared import make_shared
from gnomon.graph import Variable, wrap
from gnomon.tensor._operands import Dialect, TensorLike, to_handle


def narrowest_dtype(number: float) -> str:
    """The dtype that Theano gives a Python number: the smallest that holds it."""
    if isinstance(number, bool):
        return "bool"
    if isinstance(number, int):
        fitting = (bits for bits in (8, 16, 32) if -(2 ** (bits - 1)) <= number < 2 ** (bits - 1))
        return f"int{next(fitting, 64)}"
    with np.errstate(over="ignore"):
        return "float32" if float(np.float32(number)) == number else gnomon.config.floatX


class TheanoDialect(Dialect):
    def tensor_type(self, dtype: str, shape: Sequence[int | None]) -> TensorType:
        return TensorType(dtype, shape=shape)

    def elemwise(self, name: str, operands: list[_core.Var]) -> _core.Var:
        """A real function of small integers is float32, where NumPy's is float16."""
        result = _core.elemwise(name, operands)
        if result.dtype != "float16" or any(x.dtype == "float16" for x in operands):
            return result
        return _core.elemwise(name, [_core.astype(x, "float32") for x in operands])

    def operand(self, number: float) -> _core.Var:
        return to_handle(np.asarray(number, narrowest_dtype(number)))


THEANO = TheanoDialect()


class TensorType(tensor.TensorType):
    @property
    def _dialect(self) -> Dialect:
        return THEANO


class TensorVariable(tensor.TensorVariable):
    _dialect = THEANO

    def __truediv__(self, other: TensorLike) -> tensor.TensorVariable:
        return true_div(self, other)

    def __rtruediv__(self, other: TensorLike) -> tensor.TensorVariable:
        return true_div(other, self)

    def __bool__(self) -> bool:
        """Only a comparison refuses, so that `if x:` can stand for `if x is not None:`."""
        return super().__bool__() if self.dtype == "bool" else True


class TensorConstant(TensorVariable, tensor.TensorConstant):
    pass


class TensorSharedVariable(TensorVariable, gnomon.SharedVariable):
    pass


THEANO.classes.update(variable=TensorVariable, constant=TensorConstant, shared=TensorSharedVariable)


def as_tensor_variable(x: TensorLike, name: str | None = None) -> tensor.TensorVariable:
    variable: tensor.TensorVariable = wrap(
        to_handle(x, THEANO, weak=True), THEANO, [x] if isinstance(x, list | tuple) else []
    )
    if not isinstance(x, Variable):
        variable.name = name
    return variable


def true_div(a: TensorLike, b: TensorLike) -> tensor.TensorVariable:
    """The quotient of two integers is floatX."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    quotient = tensor.divide(a, b)
    is_real = a.dtype.startswith("float") or b.dtype.startswith("float")
    return quotient if is_real else quotient.astype(gnomon.config.floatX)


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Sequence[bool] | None = None,
) -> gnomon.SharedVariable:
    return make_shared(THEANO, value, name, strict, allow_downcast, borrow, broadcastable)
