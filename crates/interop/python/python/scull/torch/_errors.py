"""The exceptions, and the bad indices that a GPU reports late."""

import atexit
import contextlib
import itertools
from collections.abc import Iterator

import torch

from scull import _native
from scull.torch._ops import NAMES, OVERLOADS
from scull.torch._untraced import untraced


class BadIndexError(IndexError, RuntimeError):
    """An index is outside its dimension.

    PyTorch raises `IndexError` for some of these ops and `RuntimeError` for others, so it is both.
    `position` is the first bad one in the flattened index, and `value` the index there. For an id
    of `EmbeddingTables`, `op` names the table and the feature.
    """

    op: str
    dim: int
    position: int
    value: int
    size: int


class BadOffsetError(ValueError, RuntimeError):
    """Offsets do not start at 0, or fall, or do not end at `end`, the number of positions.

    `position` is the first bad one, and `value` the offset there.
    """

    op: str
    position: int
    value: int
    end: int


class NotRepeatableError(RuntimeError):
    """In strict mode: Scull does not take a call, and PyTorch's kernel is not repeatable."""


def translated(found: Exception, op: str, device: str) -> Exception:
    """The error for a call of `op` that `_native` has just failed."""
    if isinstance(found, MemoryError):
        text = f"{device.upper()} out of memory. Scull's {op} needs {found} bytes of scratch."
        error: Exception = torch.OutOfMemoryError(text)
        return error
    return _bad_value(found, "")


@contextlib.contextmanager
def natively_alone(device: torch.device, is_first: bool = True) -> Iterator[None]:
    """Surrounds calls of `_native` for tables or an average, which have no kernel in PyTorch.

    The first call of an op raises what earlier ones have met.
    """
    if is_first and _native.has_fault():
        check()
    try:
        yield
    except (_native.BadTableValue, MemoryError) as found:
        raise translated(found, "call", device.type) from None


def _bad_table_value(found: _native.BadTableValue, when: str) -> Exception:
    text, is_offset, label, position, value, bound = found.args
    error = BadOffsetError(text + when) if is_offset else BadIndexError(text + when)
    rest = {"end": bound} if is_offset else {"dim": 0, "size": bound}
    vars(error).update(op=label, position=position, value=value, **rest)
    return error


def _bad_value(found: Exception, when: str) -> Exception:
    if isinstance(found, _native.BadTableValue):
        return _bad_table_value(found, when and f", in{when.removeprefix(' of')}")
    if isinstance(found, _native.BadIndex):
        return _bad_index(found, when)
    return _bad_offset(found, when) if isinstance(found, _native.BadOffset) else found


def _bad_offset(found: _native.BadOffset, when: str) -> BadOffsetError:
    number, position, value, end = found.args
    op = NAMES[number]
    if number < len(OVERLOADS) and op.startswith("segment_reduce"):
        # A zero was put before the caller's offsets, or before the sums of its lengths.
        position = max(position - 1, 0)
    error = BadOffsetError(
        f"{op}: bad offset {value} at position {position}{when}: offsets must start at 0, never "
        f"fall, and end at {end}"
    )
    error.op, error.position, error.value, error.end = op, position, value, end
    return error


def _bad_index(found: _native.BadIndex, when: str) -> BadIndexError:
    number, dim, position, value, size = found.args
    op = NAMES[number]
    # It has both of PyTorch's phrases, which programs look for.
    error = BadIndexError(
        f"{op}: index out of range in self: index {value} is out of bounds for dimension {dim} "
        f"with size {size}, at position {position}{when}"
    )
    # Not in a constructor: a data loader makes the exception anew from its text alone.
    error.op, error.dim, error.position, error.value, error.size = op, dim, position, value, size
    return error


@untraced
def check() -> None:
    """Waits for the GPUs that Scull has used, and raises the error of an op that met a bad value.

    That is a `BadIndexError` or a `BadOffsetError`. Each is raised once, and the GPU stays usable.
    During the capture of a CUDA graph it does nothing, since to wait would spoil the capture.
    """
    devices = _native.devices_used()
    if not devices or torch.cuda.is_current_stream_capturing():
        return
    errors = []
    for device in devices:
        torch.cuda.synchronize(device)
        when = f" of an earlier call on cuda:{device}"
        errors += [_bad_value(found, when) for found in _native.take_faults(device)]
    # Each stream may have one. The traceback shows them all.
    for error, other in itertools.pairwise(errors):
        error.__context__ = other
    if errors:
        raise errors[0]


# A bad index in a program's last ops would otherwise never be told.
atexit.register(check)
