"""Which rewrite rules a function is compiled with."""

from __future__ import annotations

import copy
from typing import NamedTuple

from gnomon import _core


class Rule(NamedTuple):
    """A rewrite rule. Its `effect` is the most that it may do to a result."""

    name: str
    phase: str
    effect: str


class Mode:
    """'FAST_RUN' has every rule. 'FAST_COMPILE' only merges and stabilises, and only interprets."""

    def __init__(self, name: str = "FAST_RUN") -> None:
        if name not in ("FAST_RUN", "FAST_COMPILE"):
            raise ValueError(f"a mode is 'FAST_RUN', 'FAST_COMPILE' or a Mode, not {name!r}")
        self._mode = _core.Mode.fast_run() if name == "FAST_RUN" else _core.Mode.fast_compile()
        self._text = f"Mode({name!r})"

    def excluding(self, *names: str) -> Mode:
        """This mode without the rules, or the whole phases, of these names."""
        return self._derive(self._mode.excluding(names), "excluding", names)

    def including(self, *names: str) -> Mode:
        """This mode with the rules, or the whole phases, of these names."""
        return self._derive(self._mode.including(names), "including", names)

    @property
    def rules(self) -> list[Rule]:
        """The rules that this mode applies."""
        return [rule for rule in rules() if self._mode.enables(rule.name)]

    def __repr__(self) -> str:
        return self._text

    def _derive(self, handle: _core.Mode, how: str, names: tuple[str, ...]) -> Mode:
        mode = copy.copy(self)
        mode._mode = handle
        mode._text += f".{how}({', '.join(map(repr, names))})"
        return mode


def rules() -> list[Rule]:
    """Every rewrite rule, by phase."""
    return [Rule(*row) for row in _core.rules()]


def as_mode(mode: str | Mode) -> Mode:
    return mode if isinstance(mode, Mode) else Mode(mode)
