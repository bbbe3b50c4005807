"""What each public function must give: NumPy's or SciPy's namesake, or else a definition."""

import numpy as np
import scipy.linalg
import scipy.special


def _set(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def _increment(x, key, values):
    x = x.copy()
    np.add.at(x, key, values)
    return x


def _set_view(x, view_of, values):
    x = x.copy()
    view_of(x)[...] = values
    return x


def _bincount(x, weights=None, minlength=0):
    """NumPy's sums of weights are float64, except when there are none."""
    return np.bincount(x, weights, minlength).astype("int64" if weights is None else "float64")


def _upsample(x, scale, mode="nearest", align_corners=False):
    """For a whole scale, along the last axis."""
    n = x.shape[-1]
    if mode == "nearest":
        return np.repeat(x, scale, -1)
    centres = (np.arange(n * scale) + 0.5) / scale - 0.5
    places = np.linspace(0, n - 1, n * scale) if align_corners else centres
    weights = [np.interp(places, np.arange(n), unit) for unit in np.eye(n)]
    return x @ np.array(weights, x.dtype)


def _each_matrix(function):
    """SciPy's function of matrices, over a first axis that may be empty."""

    def mapped(*stacks, **options):
        if stacks[-1].size == 0:
            return np.zeros_like(stacks[-1])
        return np.array([function(*each, **options) for each in zip(*stacks, strict=True)])

    return mapped


_DEFINITIONS = {
    "as_tensor_variable": np.asarray,
    "constant": np.asarray,
    "eq": np.equal,
    "neq": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "switch": np.where,
    "logsumexp": np.logaddexp.reduce,
    "bincount": _bincount,
    "shape": lambda x: np.array(x.shape),
    "specify_shape": lambda x, shape: x,
    "specify_broadcastable": lambda x, *axes: x,
    "set_subtensor": _set,
    "inc_subtensor": _increment,
    "set_view": _set_view,
    "nnet.sigmoid": scipy.special.expit,
    "nnet.softplus": lambda x: np.logaddexp(0, x),
    "nnet.relu": lambda x, alpha=0: np.where(x > 0, x, alpha * x),
    "nnet.softmax": lambda x, axis=-1: scipy.special.softmax(x, axis),
    "nnet.upsample": _upsample,
    "special.polygamma": lambda n, x: scipy.special.polygamma(n, x).astype(x.dtype),
    "linalg.expm": _each_matrix(scipy.linalg.expm),
    "linalg.solve_triangular": _each_matrix(scipy.linalg.solve_triangular),
}


def reference(name):
    module, _, member = name.rpartition(".")
    if name in _DEFINITIONS:
        return _DEFINITIONS[name]
    return getattr({"": np, "linalg": np.linalg, "special": scipy.special}[module], member)
