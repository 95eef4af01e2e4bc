"""Embedding bags."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from scull.torch._derivatives import Call, call_op
from scull.torch._fused_ops import natively
from scull.torch._links import Links, frequencies, named_rows_grad, run
from scull.torch._untraced import untraced


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Pools the rows of `weight` that each bag names, as `torch.nn.functional.embedding_bag` does.

    It also takes `mode="min"`, weights with any mode, and `sparse` with any mode. A sparse gradient
    has each row summed already, and rows of zeros after those.
    """
    if weight.dim() != 2:
        raise ValueError(f"weight must be a matrix, and not {list(weight.shape)}")
    weights, rows = per_sample_weights, weight.shape[0]
    if input.is_nested:
        input, offsets, include_last_offset = input.values(), input.offsets(), True
        weights = weights.values() if weights is not None and weights.is_nested else weights
    if weights is not None and weights.shape != input.shape:
        shapes = f"{list(input.shape)}, and not {list(weights.shape)}"
        raise ValueError(f"per_sample_weights must have the shape of input, {shapes}")
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx must be within the {rows} rows, and is {padding_idx}")

    if input.dim() == 2 and offsets is None:
        form, bags = "fixed", input.shape[0]
    elif input.dim() == 1 and offsets is not None and offsets.dim() == 1:
        form = "offsets" if include_last_offset else "starts"
        bags = max(offsets.shape[0] - include_last_offset, 0)
    else:
        raise ValueError(
            "input must be a matrix with no offsets, or a vector with a vector of them"
        )
    if max_norm is not None and rows > 0:
        # This kernel is PyTorch's, so it must see no bad id. Scull's then reports it.
        torch.embedding_renorm_(weight.detach(), input.clamp(0, rows - 1), max_norm, norm_type)

    padding = -1 if padding_idx is None else padding_idx % rows
    links = Links(input.flatten(), offsets, [input.numel(), rows, bags, padding], form)
    weights = None if weights is None else weights.flatten()
    if sparse or scale_grad_by_freq:
        pooled: Tensor = _WithOtherGradient.apply(
            weight, weights, links, mode, sparse, scale_grad_by_freq
        )
        return pooled
    return call_op("embedding_bag", Call(weight, weights, None, links, mode))


class _WithOtherGradient(torch.autograd.Function):  # type: ignore[misc]
    """Bags whose table gets a gradient that is sparse, or scaled by frequency."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, weights: Tensor | None, links: Links, mode: str, *options: bool
    ) -> Tensor:
        ctx.save_for_backward(table, weights, *links[:2])
        ctx.rest = links[2:], mode, *options
        return call_op("embedding_bag", Call(table, weights, None, links, mode))

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    @untraced
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (table, weights, *ends), (rest, mode, sparse, by_frequency) = ctx.saved_tensors, ctx.rest
        links = Links(*ends, *rest)
        call, table_grad = Call(table, weights, grad, links, mode), None
        if ctx.needs_input_grad[0]:
            rows: Any
            with natively("aggregate_grad", table.device.type) as number:
                if sparse:
                    rows, table_grad = named_rows_grad(number, links, table, weights, grad, mode)
                else:
                    rows = slice(None)
                    table_grad = run(number, "aggregate_grad", links, table, weights, grad, mode)
                if by_frequency:
                    table_grad /= frequencies(number, links, grad)[rows]
            if sparse:
                table_grad = torch.sparse_coo_tensor(
                    rows[None], table_grad, table.shape, check_invariants=False
                )
        weights_grad = call_op("aggregate_weights_grad", call) if ctx.needs_input_grad[1] else None
        return table_grad, weights_grad, None, None, None, None
