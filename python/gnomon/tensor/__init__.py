"""Symbolic arrays. Where NumPy has an operation, its name and its result are NumPy's."""

# ruff: noqa: F403

from gnomon.tensor import (
    _arrange,
    _create,
    _declare,
    _diagonals,
    _einsum,
    _elemwise,
    _indexing,
    _layout,
    _ordering,
    _products,
    _ranges,
    _reductions,
    _views,
    linalg,
    nnet,
    special,
)
from gnomon.tensor._arrange import *
from gnomon.tensor._create import *
from gnomon.tensor._declare import *
from gnomon.tensor._diagonals import *
from gnomon.tensor._einsum import *
from gnomon.tensor._elemwise import *
from gnomon.tensor._indexing import *
from gnomon.tensor._layout import *
from gnomon.tensor._ordering import *
from gnomon.tensor._products import *
from gnomon.tensor._ranges import *
from gnomon.tensor._reductions import *
from gnomon.tensor._type import TensorType
from gnomon.tensor._variable import TensorConstant, TensorVariable
from gnomon.tensor._views import *

__all__ = ["TensorConstant", "TensorType", "TensorVariable", "linalg", "nnet", "special"]
__all__ += _arrange.__all__
__all__ += _create.__all__
__all__ += _declare.__all__
__all__ += _diagonals.__all__
__all__ += _einsum.__all__
__all__ += _elemwise.__all__
__all__ += _indexing.__all__
__all__ += _layout.__all__
__all__ += _ordering.__all__
__all__ += _products.__all__
__all__ += _ranges.__all__
__all__ += _reductions.__all__
__all__ += _views.__all__
