"""Process-wide settings."""

from gnomon import _core
from gnomon._mode import Mode, as_mode


class Config:
    """The settings behind `gnomon.config`. A wrong name or value is refused."""

    __slots__ = ("_float_dtype", "_mode")

    def __init__(self) -> None:
        self._float_dtype = "float64"
        self._mode: str | Mode = "FAST_RUN"

    @property
    def floatX(self) -> str:
        """The dtype of `T.matrix()`, `T.zeros(shape)` and their kin: float64 or float32."""
        return self._float_dtype

    @floatX.setter
    def floatX(self, dtype: str) -> None:
        if dtype not in ("float32", "float64"):
            raise ValueError(f"floatX must be 'float32' or 'float64', not {dtype!r}")
        self._float_dtype = dtype

    @property
    def mode(self) -> str | Mode:
        """The mode of a function that names none."""
        return self._mode

    @mode.setter
    def mode(self, mode: str | Mode) -> None:
        as_mode(mode)
        self._mode = mode

    @property
    def tier(self) -> str:
        """What runs the kernels: 'interpreter', 'llvm', or 'auto' for LLVM where it pays."""
        return _core.tier()

    @tier.setter
    def tier(self, tier: str) -> None:
        _core.set_tier(tier)

    @property
    def isa(self) -> str:
        """The instruction set in use. The environment's GNOMON_ISA can choose a narrower one."""
        return _core.isa()

    @property
    def threads(self) -> int:
        """The size of the thread pool. The environment's GNOMON_NUM_THREADS sets it."""
        return _core.thread_count()


config = Config()
