"""The fused ops as `torch.ops.scull`. All have one schema, and each uses the tensors that it needs."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from scull import _native
from scull.torch._errors import check, translated
from scull.torch._links import Links, empty_result, run
from scull.torch._ops import OVERLOADS, OWN_OPS
from scull.torch._report import counts
from scull.torch._untraced import untraced

_LINKS = "Tensor? sources, Tensor? targets, SymInt[] sizes, str form"
_FIXED_WORDS, _EDGE_WORDS, _ROW_WORDS = _native.plan_lengths()
library = torch.library.Library("scull", "DEF")


@contextlib.contextmanager
def natively(op: str, device: str) -> Iterator[int]:
    """Surrounds calls of `_native` for one of these ops, and gives the op's number."""
    if _native.has_fault():
        check()
    try:
        yield len(OVERLOADS) + OWN_OPS.index(op)
    except (_native.Invalid, _native.Unsupported) as refusal:
        is_whole = isinstance(refusal, _native.Invalid)
        raise ValueError(str(refusal) if is_whole else f"{op} does not take {refusal}") from None
    except (_native.BadIndex, _native.BadOffset, MemoryError) as found:
        raise translated(found, op, device) from None
    counts[f"scull.{op}", device, None] += 1


@untraced
def _kernel(
    op: str, device: str, x: Tensor | None, weights: Tensor | None, y: Tensor | None, *rest: Any
) -> Tensor:
    with natively(op, device) as number:
        return run(number, op, Links(*rest[:-1]), x, weights, y, rest[-1])


def _shape(
    op: str, x: Tensor | None, weights: Tensor | None, y: Tensor | None, *rest: Any
) -> Tensor:
    return empty_result(op, x, weights, y, rest[2])


def _empty_plan(sources: Tensor, targets: Tensor, sizes: Sequence[int], form: str) -> list[Tensor]:
    """Its two parts, its order and its offsets."""
    edges, *rows, _ = sizes
    lengths = [_FIXED_WORDS + _EDGE_WORDS * edges + _ROW_WORDS * count for count in rows]
    return [sources.new_empty(it, dtype=torch.int32) for it in (*lengths, edges, rows[1] + 1)]


@untraced
def _plan(
    device: str, sources: Tensor, targets: Tensor, sizes: Sequence[int], form: str
) -> list[Tensor]:
    with natively("plan_edges", device) as number:
        outputs = _empty_plan(sources, targets, sizes, form)
        inputs = None, None, None, sources, targets
        _native.run_fused(number, ("plan_edges", form, ""), inputs, sizes, outputs)
    return outputs


def _register(op: str) -> Any:
    name, tags = f"scull::{op}", (torch.Tag.pt2_compliant_tag,)
    if op == "plan_edges":
        library.define(f"{op}({_LINKS.replace('?', '')}) -> Tensor[]", tags=tags)
        kernel, shape = functools.partial(_plan), functools.partial(_empty_plan)
    else:
        library.define(
            f"{op}(Tensor? x, Tensor? weights, Tensor? y, {_LINKS}, str reduce) -> Tensor",
            tags=tags,
        )
        kernel, shape = functools.partial(_kernel, op), functools.partial(_shape, op)
    for key in "CPU", "CUDA":
        library.impl(op, functools.partial(kernel, key.lower()), key)
    torch.library.register_fake(name, shape, lib=library)
    return getattr(torch.ops.scull, op).default


OPS = {op: _register(op) for op in OWN_OPS}
