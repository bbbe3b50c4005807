"""Shorthands for declaring inputs.

A prefix gives the dtype: b, w, i and l are int8 to int64, and f and d are float32 and float64.
Without one it is `dtype`, or else `config.floatX`.
"""

from numpy.typing import DTypeLike

from gnomon.tensor._type import TensorType, dtype_name
from gnomon.tensor._variable import TensorVariable

__all__ = [
    "bcol",
    "bmatrix",
    "brow",
    "bscalar",
    "btensor3",
    "btensor4",
    "bvector",
    "col",
    "dcol",
    "dmatrix",
    "drow",
    "dscalar",
    "dtensor3",
    "dtensor4",
    "dvector",
    "fcol",
    "fmatrix",
    "frow",
    "fscalar",
    "ftensor3",
    "ftensor4",
    "fvector",
    "icol",
    "imatrix",
    "irow",
    "iscalar",
    "itensor3",
    "itensor4",
    "ivector",
    "lcol",
    "lmatrix",
    "lrow",
    "lscalar",
    "ltensor3",
    "ltensor4",
    "lvector",
    "matrix",
    "row",
    "scalar",
    "tensor3",
    "tensor4",
    "vector",
    "wcol",
    "wmatrix",
    "wrow",
    "wscalar",
    "wtensor3",
    "wtensor4",
    "wvector",
]


class _Declarer:
    """Declare an input, by default of `config.floatX`. A prefix, as in `dmatrix`, fixes the dtype.

    b, w, i and l are int8 to int64, and f and d are float32 and float64.
    """

    def __init__(self, *shape: int | None) -> None:
        self._shape = shape

    def __call__(self, name: str | None = None, dtype: DTypeLike | None = None) -> TensorVariable:
        return TensorType(dtype_name(dtype), shape=self._shape)(name)

    def _types(self) -> list[TensorType]:
        dtypes = ("int8", "int16", "int32", "int64", "float32", "float64")
        return [TensorType(dtype, shape=self._shape) for dtype in dtypes]


scalar = _Declarer()
vector = _Declarer(None)
matrix = _Declarer(None, None)
row = _Declarer(1, None)
col = _Declarer(None, 1)
tensor3 = _Declarer(None, None, None)
tensor4 = _Declarer(None, None, None, None)

bscalar, wscalar, iscalar, lscalar, fscalar, dscalar = scalar._types()
bvector, wvector, ivector, lvector, fvector, dvector = vector._types()
bmatrix, wmatrix, imatrix, lmatrix, fmatrix, dmatrix = matrix._types()
brow, wrow, irow, lrow, frow, drow = row._types()
bcol, wcol, icol, lcol, fcol, dcol = col._types()
btensor3, wtensor3, itensor3, ltensor3, ftensor3, dtensor3 = tensor3._types()
btensor4, wtensor4, itensor4, ltensor4, ftensor4, dtensor4 = tensor4._types()
