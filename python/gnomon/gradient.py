"""Symbolic differentiation, and a numerical check of it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gnomon
from gnomon import _core
from gnomon._mode import Mode
from gnomon.errors import DisconnectedInputError, GradientError
from gnomon.graph import Variable, wrap
from gnomon.tensor._operands import dialect_of
from gnomon.tensor._type import TensorType, to_array
from gnomon.tensor._variable import TensorVariable

__all__ = ["DisconnectedInputError", "GradientError", "grad", "verify_grad"]

_Policy = Literal["raise", "warn", "ignore"]


@overload
def grad(
    cost: Variable, wrt: Variable, *, disconnected_inputs: _Policy = ...
) -> TensorVariable: ...
@overload
def grad(
    cost: Variable, wrt: Sequence[Variable], *, disconnected_inputs: _Policy = ...
) -> list[TensorVariable]: ...
def grad(
    cost: Variable, wrt: Variable | Sequence[Variable], *, disconnected_inputs: _Policy = "raise"
) -> TensorVariable | Sequence[TensorVariable]:
    """The gradient of a scalar `cost` with respect to a variable, or to each of several.

    If the cost does not depend on one, `disconnected_inputs` chooses between an error and zeros,
    with or without a warning.
    """
    if disconnected_inputs not in ("raise", "warn", "ignore"):
        raise ValueError(
            f"disconnected_inputs is 'raise', 'warn' or 'ignore', not {disconnected_inputs!r}"
        )
    listed: list[Any] = list(wrt) if isinstance(wrt, list | tuple) else [wrt]
    parents = (cost, *listed)
    for each in parents:
        if not isinstance(each, Variable):
            raise TypeError(f"grad: expected a variable, not {type(each).__name__}")
    dialect = dialect_of(parents)
    gradients: list[TensorVariable] = []
    for x, handle in zip(listed, _core.grad(cost._var, [x._var for x in listed]), strict=True):
        if handle is None and disconnected_inputs != "ignore":
            message = f"grad: the cost does not depend on {x._var.describe()}"
            if disconnected_inputs == "raise":
                raise DisconnectedInputError(message)
            warnings.warn(message, stacklevel=2)
        gradients.append(wrap(handle or _core.zero_gradient(x._var), dialect, parents))
    if isinstance(wrt, Variable):
        return gradients[0]
    return tuple(gradients) if isinstance(wrt, tuple) else gradients


def verify_grad(
    fun: Callable[..., TensorVariable],
    pt: Sequence[ArrayLike],
    n_tests: int = 2,
    rng: np.random.Generator | np.random.RandomState | None = None,
    eps: float | None = None,
    *,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: str | Mode | None = None,
) -> None:
    """Check the gradient of `fun` at the float arrays `pt` against central differences.

    The result of `fun` is weighted at random, `n_tests` times. An element that misses both
    tolerances raises GradientError. The step and the tolerances default to what suits the dtypes.
    """
    point = [to_array(value).copy() for value in pt]
    if not point or any(value.dtype.kind != "f" for value in point):
        raise TypeError("verify_grad: the point must be a list of float arrays")
    inputs = [TensorType(value.dtype, [n == 1 for n in value.shape])() for value in point]
    output = fun(*inputs)
    if not isinstance(output, TensorVariable):
        raise TypeError(f"verify_grad: fun must return one variable, not {type(output).__name__}")
    single = "float32" in (output.dtype, *(x.dtype for x in inputs))
    step = eps or (1e-2 if single else 1e-6)
    tolerance = 1e-2 if single else 1e-5
    absolute = tolerance if abs_tol is None else abs_tol
    relative = tolerance if rel_tol is None else rel_tol

    weights = TensorType("float64", shape=output.type.shape)()
    gradients = grad((output * weights).sum(), inputs, disconnected_inputs="ignore")
    value_of = gnomon.function(inputs, output, mode, on_unused_input="ignore")
    gradients_of = gnomon.function([weights, *inputs], gradients, mode, on_unused_input="ignore")
    rng = rng or np.random.default_rng(0)
    for _ in range(n_tests):
        drawn = np.asarray(rng.uniform(0.5, 1.5, value_of(*point).shape))
        for k, symbolic in enumerate(gradients_of(drawn, *point)):
            numeric = _differences(value_of, point, k, drawn, step)
            error = abs(symbolic - numeric)
            agrees = (error <= absolute) | (error <= relative * (abs(symbolic) + abs(numeric)))
            if not agrees.all():
                at = tuple(int(i) for i in np.argwhere(~agrees)[0])
                raise GradientError(
                    f"the gradient for argument {k + 1} at {at} is {symbolic[at]}, "
                    f"but finite differences give {numeric[at]}"
                )


def _differences(
    f: Callable[..., NDArray[Any]],
    point: list[NDArray[Any]],
    k: int,
    weights: NDArray[Any],
    step: float,
) -> NDArray[Any]:
    x, slopes = point[k], np.empty(point[k].shape)
    for at in np.ndindex(x.shape):
        middle = x[at]
        x[at] = ahead = middle + step
        rise = f(*point).astype("float64")
        x[at] = behind = middle - step
        slopes[at] = ((rise - f(*point)) * weights).sum() / (ahead - behind)
        x[at] = middle
    return slopes
