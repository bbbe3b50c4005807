"""Graphs as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TextIO

from gnomon import _core
from gnomon._function import Function
from gnomon.graph import Apply, Variable

__all__ = ["debugprint"]


def debugprint(
    graph: Function | Apply | Variable | Sequence[Variable],
    *,
    file: TextIO | Literal["str"] | None = None,
) -> str | None:
    """Print a function's schedule, or what some variables depend on, with one line to a node.

    With `file="str"` the text is returned instead.
    """
    if isinstance(graph, Function):
        text = graph.maker._compiled.debugprint()
    else:
        roots = graph.outputs if isinstance(graph, Apply) else graph
        listed = roots if isinstance(roots, Sequence) else [roots]
        if not all(isinstance(x, Variable) for x in listed):
            raise TypeError(
                "debugprint takes a function, a node, a variable or a list of variables"
            )
        text = _core.debugprint([x._var for x in listed])
    if file == "str":
        return text
    print(text, end="", file=file)
    return None
