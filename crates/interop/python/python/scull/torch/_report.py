"""Counts of what went where, and why."""

from collections import defaultdict
from dataclasses import dataclass

from scull import _native

# By op, device, and the reason that a call went to PyTorch or else None.
counts: defaultdict[tuple[str, str, str | None], int] = defaultdict(int)
# These count their own calls, until a report collects them. Each has its op and device.
counting_kernels: list[tuple[str, str, _native.Kernel]] = []


@dataclass(frozen=True)
class Calls:
    """The calls of one op on one kind of device that went one way."""

    op: str
    """Such as `scatter_add_`."""
    device: str
    """`cpu` or `cuda`."""
    count: int
    reason: str | None
    """Why they went to PyTorch, or `None` if Scull ran them."""


@dataclass(frozen=True)
class Report:
    """What went where. Print it for a table."""

    calls: tuple[Calls, ...]

    @property
    def to_scull(self) -> int:
        """How many calls Scull ran."""
        return sum(calls.count for calls in self.calls if calls.reason is None)

    @property
    def to_torch(self) -> int:
        """How many calls were left to PyTorch."""
        return sum(calls.count for calls in self.calls if calls.reason is not None)

    def __str__(self) -> str:
        lines = [f"Calls run by Scull: {self.to_scull}. Left to PyTorch: {self.to_torch}."]
        width = max((len(calls.op) for calls in self.calls), default=0)
        for calls in self.calls:
            where = "Scull" if calls.reason is None else f"PyTorch, for {calls.reason}"
            lines.append(f"{calls.count:>9}  {calls.op:<{width}}  {calls.device:<4}  {where}")
        return "\n".join(lines)


def report(*, reset: bool = False) -> Report:
    """Counts the calls in this process so far. With `reset`, the next report starts from none.

    A call that raised an exception is not counted, nor is the replay of a CUDA graph.
    """
    for op, device, kernel in counting_kernels:
        taken = kernel.take_count()
        counts[op, device, None] += taken
    seen = counts.copy()
    if reset:
        # Not `clear`, which would lose the calls of another thread meanwhile.
        for key, count in seen.items():
            counts[key] -= count
    found = (Calls(op, device, count, why) for (op, device, why), count in seen.items() if count)
    return Report(tuple(sorted(found, key=lambda it: (it.reason or "", it.op, it.device))))
