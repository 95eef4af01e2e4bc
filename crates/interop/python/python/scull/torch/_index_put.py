"""The forms of `index_put`'s arguments that Scull does not take as they are."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from scull import _native
from scull.torch._untraced import untraced

MASKS_ALONE = "masks with no integer index"
_INTEGERS, _MASKS = (torch.int64, torch.int32), (torch.bool, torch.uint8)


@untraced
def regular(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor
) -> tuple[list[Tensor | None], Tensor, int]:
    """Integer indices of one type for neighbouring axes, and their values, all on the device of `x`.

    The number says how many of their positions stand for one of the caller's.
    """
    given, repeats = _by_axis(x, indices), 1
    if values.is_cpu and not x.is_cpu and values.dim() == 0:
        # A copy would wait for the GPU, and could not be captured.
        values = torch.full((), values.item(), dtype=values.dtype, device=x.device)
    first, parts = min(given), list(given.values())
    if len(parts) <= max(given) - first:
        try:
            given = dict(zip(given, torch.broadcast_tensors(*parts), strict=True))
            parts, values, repeats = _through_slices(x, given, values)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:
            raise _native.Invalid from None
    if any(part.dtype != parts[0].dtype for part in parts):
        parts = [part.long() for part in parts]
    return [*[None] * first, *parts], values, repeats


def _through_slices(
    x: Tensor, given: dict[int, Tensor], values: Tensor
) -> tuple[list[Tensor], Tensor, int]:
    """A tuple addresses neighbouring axes, so it must count through a slice between two indices.

    Returns an index for each of those axes, the values in their order, and the size of the slices.
    """
    first, last = min(given), max(given)
    between = [axis for axis in range(first, last) if axis not in given]
    batch, lengths = given[first].shape, [x.shape[axis] for axis in between]
    # Here PyTorch puts the shape of the indices before all other axes.
    values = values.expand(*batch, *x.shape[:first], *lengths, *x.shape[last + 1 :])
    values = values.movedim(tuple(range(len(batch))), tuple(range(first, first + len(batch))))

    parts = {axis: part.reshape(*batch, *[1] * len(between)) for axis, part in given.items()}
    for place, (axis, length) in enumerate(zip(between, lengths, strict=True)):
        later = [1] * (len(between) - place - 1)
        parts[axis] = torch.arange(length, device=x.device).view(length, *later)
    return (
        [parts[axis].expand(*batch, *lengths) for axis in sorted(parts)],
        values,
        math.prod(lengths),
    )


def _by_axis(x: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """The integer index of each axis that has one, on the device of `x`."""
    given, axis, device = {}, 0, x.device
    for index in indices:
        if index is None:
            axis += 1
            continue
        is_elsewhere = index.device != device
        if is_elsewhere and not index.is_cpu:
            raise _native.Invalid
        is_integer = index.dtype in _INTEGERS
        for part in (index,) if is_integer else _where(index, x.shape[axis:], indices):
            given[axis] = part.to(device) if is_elsewhere else part
            axis += 1
    if not given or axis > x.dim():
        raise _native.Invalid
    return given


def _where(
    mask: Tensor, shape: Sequence[int], indices: Sequence[Tensor | None]
) -> Sequence[Tensor]:
    """The places that a mask names. Like PyTorch's kernel, it waits for a GPU."""
    if all(index is None or index.dtype in _MASKS for index in indices):
        raise _native.Unsupported(MASKS_ALONE)
    if mask.dtype not in _MASKS or mask.dim() == 0 or mask.shape != shape[: mask.dim()]:
        raise _native.Invalid
    return list(mask.nonzero().unbind(1))
