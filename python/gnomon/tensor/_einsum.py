"""Einstein's summation, as a sequence of products of two operands each."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gnomon import _core
from gnomon.tensor._create import as_tensor_variable
from gnomon.tensor._diagonals import diagonal
from gnomon.tensor._extents import checked, extents, label, same
from gnomon.tensor._layout import dimshuffle, specify_broadcastable, squeeze
from gnomon.tensor._products import contract
from gnomon.tensor._type import dtype_name
from gnomon.tensor._variable import TensorVariable

__all__ = ["einsum"]

# In the order that an implicit output has them in, which is also how sublists number them.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_MOST_OPERANDS = 64
_MOST_SEARCHED = 8  # Trying every order takes 3**n steps.
_GUESSED_EXTENT = 100

_Group = frozenset[int]  # The operands that a product is made of.


class _Term(NamedTuple):
    """An operand, with a character for each axis."""

    value: TensorVariable
    axes: str


def einsum(*operands: Any, dtype: DTypeLike | None = None, optimize: Any = True) -> TensorVariable:
    """Sums of products, written as `einsum("ij,jk->ik", a, b)` or with NumPy's sublists.

    Operands are multiplied two at a time, in the order that takes the least work: the best one for
    up to 8 operands and a greedy one for up to 64. An extent that no type gives is taken to be 100.
    `optimize` has no effect.
    """
    subscripts, values = _separated(operands)
    if not 0 < len(values) <= _MOST_OPERANDS:
        raise ValueError(f"einsum takes from 1 to {_MOST_OPERANDS} operands, not {len(values)}")
    terms, output = _parsed(subscripts, [as_tensor_variable(x) for x in values])
    wanted = dtype_name(np.result_type(*(t.value.dtype for t in terms)) if dtype is None else dtype)
    if unsafe := [t.value.dtype for t in terms if not np.can_cast(t.value.dtype, wanted)]:
        raise TypeError(f"einsum: an operand of {unsafe[0]} cannot be cast safely to {wanted}")
    wide = "float32" if wanted == "float16" else wanted
    terms = [_simplified(_Term(t.value.astype(wide), t.axes)) for t in terms]
    sizes = _known_extents(terms)
    terms = [_summed(t, _needed(terms, [t], output)) for t in terms]
    for i, j in _order([t.axes for t in terms], output, sizes):
        pair = [terms[i], terms[j]]
        terms.append(_multiplied(terms[i], terms[j], _needed(terms, pair, output)))
        terms[i] = terms[j] = _Term(terms[i].value, "")
    total, axes = terms[-1]
    return dimshuffle(total, [axes.index(c) if c in axes else None for c in output]).astype(wanted)


def _separated(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts as a string, and the operands."""
    if arguments and isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]
    inputs = ",".join(_spelt(sublist) for sublist in arguments[1::2])
    if len(arguments) % 2:
        return f"{inputs}->{_spelt(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


def _spelt(sublist: Any) -> str:
    if not isinstance(sublist, list | tuple | range | np.ndarray):
        raise TypeError(f"einsum: subscripts must be a string or lists, not {sublist!r}")
    if not all(n is Ellipsis or 0 <= operator.index(n) < len(_LETTERS) for n in sublist):
        raise ValueError(f"einsum: the subscripts {sublist} must be from 0 to {len(_LETTERS) - 1}")
    return "".join("..." if n is Ellipsis else _LETTERS[n] for n in sublist)


def _parsed(subscripts: str, values: Sequence[TensorVariable]) -> tuple[list[_Term], str]:
    """The terms and the output's axes. Those under an ellipsis get characters from "0" on."""
    left, arrow, output = subscripts.partition("->")
    words = left.split(",")
    if len(words) != len(values):
        raise ValueError(f"einsum: {subscripts!r} is for {len(words)} operands, not {len(values)}")
    for word in [*words, output]:
        if strange := set(word.replace("...", "", 1)) - set(_LETTERS):
            raise ValueError(f"einsum: {word!r} cannot hold the subscript {min(strange)!r}")
    terms, widest = [], 0
    for word, x in zip(words, values, strict=True):
        spare = x.ndim - len(word.replace("...", ""))
        if spare < 0 or (spare > 0 and "..." not in word):
            raise ValueError(f"einsum: the subscripts {word!r} do not fit {label(x)}")
        terms.append(_Term(x, word.replace("...", _unnamed(spare))))
        widest = max(widest, spare)
    counts = Counter(c for c in left if c in _LETTERS)
    if not arrow:
        output = "..." + "".join(sorted(c for c, n in counts.items() if n == 1))
    if widest and "..." not in output:
        raise ValueError(f"einsum: the output of {subscripts!r} needs an ellipsis")
    for c in output.replace("...", ""):
        if c not in counts or output.count(c) > 1:
            fault = "twice" if c in counts else "but no operand does"
            raise ValueError(f"einsum: the output of {subscripts!r} has {c!r} {fault}")
    return terms, output.replace("...", _unnamed(widest))


def _unnamed(count: int) -> str:
    """Characters for the axes under an ellipsis, which line up from the right."""
    return "".join(chr(ord("0") + i) for i in reversed(range(count)))


def _simplified(term: _Term) -> _Term:
    """The term with diagonals for repeated subscripts, and without the axes that broadcast."""
    x, axes = term
    while repeated := [c for c in axes if axes.count(c) > 1]:
        c = repeated[0]
        i, j, shape = axes.index(c), axes.rindex(c), extents(x)
        message = f"einsum: the axes {c!r} of {label(term.value)} differ in extent"
        broadcasts = x.broadcastable[i] or x.broadcastable[j]
        x = diagonal(checked(x, same(shape[i], shape[j]), message), 0, i, j)
        x = specify_broadcastable(x, -1) if broadcasts else x
        axes = axes[:i] + axes[i + 1 : j] + axes[j + 1 :] + c
    kept = "".join(c for c, single in zip(axes, x.broadcastable, strict=True) if not single)
    return _Term(squeeze(x), kept)


def _known_extents(terms: Sequence[_Term]) -> dict[str, int]:
    known: dict[str, int] = {}
    for k, (x, axes) in enumerate(terms):
        for c, n in zip(axes, x.type.shape, strict=True):
            if n is not None and known.setdefault(c, n) != n:
                what = f"the axis {c!r}" if c in _LETTERS else "an axis of the ellipsis"
                raise ValueError(
                    f"einsum: {what} has extent {n} in {x.name or f'operand {k}'}, "
                    f"but {known[c]} in an earlier operand"
                )
    return known


def _needed(terms: Sequence[_Term], used: Sequence[_Term], output: str) -> set[str]:
    """The axes that must outlast these terms."""
    return set(output).union(*(t.axes for t in terms if not any(t is u for u in used)))


def _summed(term: _Term, needed: set[str]) -> _Term:
    x, axes = term
    summed = [i for i, c in enumerate(axes) if c not in needed]
    return _Term(x.sum(summed, x.dtype) if summed else x, "".join(c for c in axes if c in needed))


def _multiplied(a: _Term, b: _Term, needed: set[str]) -> _Term:
    shared = [c for c in a.axes if c in b.axes]
    batch, summed = [c for c in shared if c in needed], [c for c in shared if c not in needed]
    pairs = ([(a.axes.index(c), b.axes.index(c)) for c in group] for group in (summed, batch))
    axes = batch + [c for c in a.axes + b.axes if c not in shared]
    return _Term(contract("einsum", a.value, b.value, *pairs), "".join(axes))


def _order(words: Sequence[str], output: str, sizes: Mapping[str, int]) -> list[tuple[int, int]]:
    """The pairs to multiply. Each product takes the next number after the operands'."""

    @functools.cache
    def kept(group: _Group) -> frozenset[str]:
        outside = set(output).union(*(word for i, word in enumerate(words) if i not in group))
        return frozenset(c for i in group for c in words[i] if c in outside)

    def size(axes: frozenset[str]) -> int:
        return math.prod(sizes.get(c, _GUESSED_EXTENT) for c in axes)

    def work(a: _Group, b: _Group) -> float:
        return size(kept(a) | kept(b)) if len(kept(a | b)) <= _core.max_rank else math.inf

    def growth(a: _Group, b: _Group) -> tuple[bool, bool, int, float]:
        gained = size(kept(a | b)) - size(kept(a)) - size(kept(b))
        return work(a, b) == math.inf, not kept(a) & kept(b), gained, work(a, b)

    groups = [frozenset([i]) for i in range(len(words))]
    live, steps = list(groups), []
    while len(live) > _MOST_SEARCHED:
        a, b = min(itertools.combinations(live, 2), key=lambda pair: growth(*pair))
        live = [group for group in live if group not in (a, b)] + [a | b]
        steps.append((a, b))
    steps += _cheapest(live, work)
    groups += [a | b for a, b in steps]
    return [(groups.index(a), groups.index(b)) for a, b in steps]


def _cheapest(
    groups: Sequence[_Group], work: Callable[[_Group, _Group], float]
) -> list[tuple[_Group, _Group]]:
    """The steps that join all the groups with the least work, found for ever larger subsets."""
    best: dict[_Group, tuple[float, list[tuple[_Group, _Group]]]] = {g: (0, []) for g in groups}
    for count in range(2, len(groups) + 1):
        for first, *others in itertools.combinations(groups, count):
            whole, plans = first.union(*others), []
            for taken in reversed(range(count - 1)):  # Ties go to working from the left.
                for chosen in itertools.combinations(others, taken):
                    a = first.union(*chosen)
                    b = whole - a
                    cost = best[a][0] + best[b][0] + work(a, b)
                    plans.append((cost, [*best[a][1], *best[b][1], (a, b)]))
            best[whole] = min(plans, key=operator.itemgetter(0))
    return best[groups[0].union(*groups)][1]
