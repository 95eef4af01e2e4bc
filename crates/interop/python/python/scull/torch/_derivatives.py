"""The fused ops under autograd and `torch.func`.

A sum is linear in the rows, the weights and the result's gradient, so the derivative of each of its
three ops is made of the other two.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from scull.torch._fused_ops import OPS, library
from scull.torch._links import Links
from scull.torch._untraced import untraced

Gradient = Callable[[], Tensor] | None

_LINEAR_REDUCTIONS = "sum", "mean"
# The arguments in each of which an op is linear, under those reductions.
_LINEAR_IN = {
    "aggregate": ("x", "weights"),
    "aggregate_grad": ("weights", "y"),
    "aggregate_weights_grad": ("x", "y"),
    "embedding_bag": ("x", "weights"),
    "edge_dot": ("x", "y"),
    "segment_reduce": ("x",),
    "segment_reduce_grad": ("y",),
    "segment_softmax": (),
    "segment_softmax_grad": ("y",),
}


class Call(NamedTuple):
    """An op's arguments."""

    x: Tensor | None
    weights: Tensor | None
    y: Tensor | None
    links: Links
    reduce: str


def call_op(op: str, call: Call, **changes: Any) -> Tensor:
    x, weights, y, links, reduce = call._replace(**changes) if changes else call
    result: Tensor
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        result = _call_transformed(op, x, weights, y, *links, reduce)
    else:
        result = OPS[op](x, weights, y, *links, reduce)
    return result


def _save(op: str, ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, weights, y, sources, targets, *ctx.rest = inputs
    is_linear = ctx.rest[-1] in _LINEAR_REDUCTIONS
    if op == "segment_softmax":
        x = output
    elif is_linear and op in ("aggregate", "embedding_bag", "segment_reduce"):
        # The rows can be freed, unless the weights need them.
        x = x if weights is not None and weights.requires_grad else None
    ctx.save_for_backward(x, weights, y, sources, targets)


def _gradients(op: str, call: Call, grad: Tensor) -> tuple[Gradient, Gradient, Gradient]:
    """How to make those of `x`, the weights and `y`."""
    if op.endswith("_grad") and call.reduce not in _LINEAR_REDUCTIONS:
        raise NotImplementedError(f"Scull has no second derivative of a {call.reduce}imum")

    def part(other: str, **changes: Any) -> Gradient:
        return functools.partial(call_op, other, call, **changes)

    match op:
        case "aggregate" | "embedding_bag":
            return part("aggregate_grad", y=grad), part("aggregate_weights_grad", y=grad), None
        case "aggregate_grad":
            return None, part("aggregate_weights_grad", x=grad), part("aggregate", x=grad, y=None)
        case "aggregate_weights_grad" | "edge_dot":
            to_x = part("aggregate_grad", x=None, weights=grad)
            return to_x, None, part("aggregate", weights=grad, y=None)
        case "segment_reduce":
            return part("segment_reduce_grad", y=grad), None, None
        case "segment_reduce_grad":
            return None, None, part("segment_reduce", x=grad, y=None)
        case "segment_softmax":
            return part("segment_softmax_grad", y=grad), None, None

    def to_shares() -> Tensor:
        return grad * (call.y - _dots(call, call.x, call.y)) - call.y * _dots(call, call.x, grad)

    return to_shares, None, part("segment_softmax_grad", y=grad)


def _dots(call: Call, left: Tensor, right: Tensor) -> Tensor:
    """The sum of `left * right` over each segment, at each of its positions."""
    total = call_op("segment_reduce", call, x=left * right, y=None)
    return call_op("segment_reduce_grad", call, x=None, y=total)


def _tangent(op: str, call: Call, result: Tensor, tangents: dict[str, Tensor]) -> Tensor:
    """The result's tangent, from those that `x`, the weights and `y` have."""
    if call.reduce not in _LINEAR_REDUCTIONS:
        raise NotImplementedError(f"Scull has no forward derivative of a {call.reduce}imum")
    if op == "segment_softmax":
        # Its Jacobian is symmetric.
        return call_op("segment_softmax_grad", call, x=result, y=tangents["x"])
    terms = [call_op(op, call, **{it: tangents[it]}) for it in _LINEAR_IN[op] if it in tangents]
    if op == "segment_softmax_grad" and "x" in tangents:
        shares, grad, change = call.x, call.y, tangents["x"]
        terms += change * (grad - _dots(call, shares, grad)), -_dots(call, change, grad) * shares
    return functools.reduce(torch.add, terms) if terms else torch.zeros_like(result)


def _call_of(saved: Sequence[Tensor | None], rest: Sequence[Any]) -> Call:
    (x, weights, y, sources, targets), (sizes, form, reduce) = saved, rest
    return Call(x, weights, y, Links(sources, targets, sizes, form), reduce)


@untraced
def _backward(op: str, ctx: Any, grad: Tensor, first: int = 0) -> tuple[Tensor | None, ...]:
    """`first` is the place of `x` among the inputs."""
    makers = _gradients(op, _call_of(ctx.saved_tensors, ctx.rest), grad)
    needs = ctx.needs_input_grad[first : first + 3]
    grads = (make() if make and need else None for make, need in zip(makers, needs, strict=True))
    return *grads, None, None, None, None, None


def _primal(tensor: Tensor | None) -> Any:
    is_float = tensor is not None and tensor.is_floating_point()
    return forward_ad.unpack_dual(tensor).primal if is_float else tensor


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """An op by its name. With `torch.library` alone, it would silently drop its inputs' tangents.

    Other calls skip it, so that `torch.compile` can trace them.
    """

    @staticmethod
    def forward(op: str, *arguments: Any) -> Any:
        return OPS[op](*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.op, *arguments = inputs
        _save(ctx.op, ctx, arguments, output)
        ctx.save_for_forward(*arguments[:5], output)
        # Zeros for a missing tangent would cost a pass, and make a NaN of an infinite row.
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        return None, *_backward(ctx.op, ctx, grad, first=1)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        named = zip(Call._fields[:3], tangents, strict=False)
        given = {name: tangent for name, tangent in named if tangent is not None}
        # PyTorch turns forward mode off here, which would hide all this from an outer `jvp`.
        with forward_ad._set_fwd_grad_enabled(True):
            *saved, result = (_primal(it) for it in ctx.saved_tensors)
            return _tangent(ctx.op, _call_of(saved, ctx.rest), result, given)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], *inputs: Any) -> tuple[Tensor, int]:
        def sample(at: int) -> list[Any]:
            pairs = zip(inputs, axes, strict=True)
            return [it.select(axis, at) if isinstance(axis, int) else it for it, axis in pairs]

        if info.batch_size == 0:
            raise ValueError(f"{inputs[0]}: the batch of a vmap must not be empty")
        return torch.stack([_Transformed.apply(*sample(at)) for at in range(info.batch_size)]), 0


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def _call_transformed(*inputs: Any) -> Any:
    """The compiler would trace the forward pass alone, and lose the rules for the transforms."""
    return _Transformed.apply(*inputs)


for _op in _LINEAR_IN:
    torch.library.register_autograd(
        OPS[_op],
        functools.partial(_backward, _op),
        setup_context=functools.partial(_save, _op),
        lib=library,
    )
