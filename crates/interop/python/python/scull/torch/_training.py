"""A module that updates its tables in the backward pass: what the plain and sharded ones share."""

import contextlib
import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from scull.torch._store import Plan, Store
from scull.torch._table_ids import Ragged, Source, joined, sources_of, tensors_of, without_autocast
from scull.torch._table_specs import Layout
from scull.torch._untraced import untraced

_numbers = itertools.count()


@dataclass
class Lookup:
    """What an update needs of a forward pass."""

    plan: Plan
    # The ids again, for a step that joins several batches.
    ids: Callable[[], Ragged]
    # Takes the output's gradient to this rank's tables.
    route: Callable[[Tensor], Tensor] = lambda grad: grad
    number: int = field(default_factory=_numbers.__next__)


class _Pooled(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, anchor: Tensor, tables: "TrainedTables", ids: Any) -> Tensor:
        out, ctx.lookup = tables._look_up(ids, trains=True)
        ctx.tables = tables
        ctx.lookup.plan.sort_early()
        return out

    @staticmethod
    @untraced
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        arrived = ctx.tables._arrived.setdefault(torch._C._current_graph_task_id(), [])
        arrived.append((ctx.lookup, grad.detach()))
        return grad.new_empty(0), None, None


def _has_tangent(tensor: Tensor) -> bool:
    if forward_ad._current_level < 0:
        return False
    # Inside a `Function`, PyTorch hides tangents.
    with forward_ad._set_fwd_grad_enabled(True):
        return forward_ad.unpack_dual(tensor).tangent is not None


class _Group(dict[str, Any]):
    """A parameter group that writes its rate to the device, so that a captured step follows it."""

    def __init__(self, settings: Mapping[str, Any], rate: Tensor) -> None:
        super().__init__(settings)
        self.rate = rate

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            # A schedule that ends at zero may round to just below it.
            value = 0.0 if -1e-12 < value < 0 else float(value)
            if not 0 <= value < math.inf:
                raise ValueError(f"the learning rate must be finite and not negative, not {value}")
            self.rate.fill_(value)
        super().__setitem__(key, value)

    def update(self, *others: Any, **named: Any) -> None:
        for key, value in dict(*others, **named).items():
            self[key] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class RateOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Stands for the tables' optimiser before a scheduler. It has only the learning rate."""

    # The backward pass takes the steps, so a scheduler need not warn that none was taken.
    _opt_called = True

    def __init__(self, lr: float) -> None:
        super().__init__([torch.empty(0, requires_grad=True)], {"lr": lr})

    def drive(self, rate: Tensor) -> None:
        group = self.param_groups[0] = _Group(self.param_groups[0], rate)
        group["lr"] = group["lr"]

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Does nothing, as the tables are updated already."""
        return closure() if closure else None

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        rate = self.param_groups[0].rate
        super().load_state_dict(state_dict)
        self.drive(rate)


class TrainedTables(nn.Module):  # type: ignore[misc]
    """The tables are neither parameters nor buffers, so optimisers and DDP leave them alone.

    An empty leaf stands for them in the graph. Autograd reaches it once in a backward pass, after
    all the lookups, and the step is taken then.
    """

    def __init__(
        self, layout: Layout, store: Store, grad_scaler: torch.amp.GradScaler | None
    ) -> None:
        super().__init__()
        self._layout, self.grad_scaler = layout, grad_scaler
        self.optimizer = RateOptimizer(layout.rule.lr)
        self._is_frozen = self._accumulates = False
        self._held: list[tuple[Lookup, Tensor]] = []
        self._overflows: list[Tensor] = []
        self._use(store)

    def _use(self, store: Store) -> None:
        self._store = store
        self.optimizer.drive(store.learning_rate)
        # By backward pass, so that one that fails leaves nothing to the next.
        self._arrived: dict[int, list[tuple[Lookup, Tensor]]] = {}
        self._anchor = torch.empty(0, dtype=self.dtype, device=self.device, requires_grad=True)
        # With no cycle, so that tables which are dropped give their memory back at once.
        tables = weakref.proxy(self)
        self._anchor.register_post_accumulate_grad_hook(untraced(lambda it: tables._step(it)))

    @property
    def device(self) -> torch.device:
        """Where the ids and the output are."""
        return self._store.device

    @property
    def dtype(self) -> torch.dtype:
        """The type of the tables and the output."""
        return self._store.layout.dtype

    @property
    def columns(self) -> dict[str, slice]:
        """Each feature's columns of the output."""
        return self._layout.columns()

    @property
    def total_width(self) -> int:
        """The columns of the output."""
        return self._layout.total_width()

    @property
    def lr(self) -> float:
        """The learning rate of the next step. A scheduler sets it through `optimizer`."""
        return float(self.optimizer.param_groups[0]["lr"])

    @lr.setter
    def lr(self, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate

    @property
    def steps(self) -> int:
        """The steps so far. It waits for the device."""
        return int(self._store.steps)

    def requires_grad_(self, requires_grad: bool = True) -> "TrainedTables":
        """With False the tables are frozen, as they are after `eval()`."""
        self._is_frozen = not requires_grad
        return self

    @contextlib.contextmanager
    def accumulate(self) -> Iterator[None]:
        """A backward pass in this block takes no step. Its batch becomes part of the next step."""
        before, self._accumulates = self._accumulates, True
        try:
            yield
        finally:
            self._accumulates = before

    def _trains(self) -> bool:
        return torch.is_grad_enabled() and self.training and not self._is_frozen

    def _is_scaled(self) -> bool:
        return self.grad_scaler is not None and bool(self.grad_scaler.is_enabled())

    def _pooled(self, ids: Any) -> Tensor:
        if torch._C._are_functorch_transforms_active():
            raise RuntimeError(
                "tables do not run under torch.func: look them up outside the function, or use "
                "scull.torch.embedding_bag"
            )
        if self._arrived and torch._C._current_graph_task_id() < 0:
            self._arrived.clear()
        if not self._trains():
            return self._look_up(ids, trains=False)[0]
        out: Tensor = _Pooled.apply(self._anchor, self, ids)
        return out

    def _check_derivatives(self, sources: list[Source], trains: bool) -> None:
        """Refuses a call whose derivatives would be wrong or missing."""
        # Grad mode is off inside the lookup of a training step.
        records = trains or torch.is_grad_enabled()
        given = (weights for _, (_, _, weights) in sources if isinstance(weights, Tensor))
        if any((records and it.requires_grad) or _has_tangent(it) for it in given):
            raise ValueError(
                "tables give no gradient to the weights of ids: detach them, or use "
                "scull.torch.embedding_bag"
            )
        if not trains:
            return
        kind, scaler = self.device.type, self.grad_scaler
        is_half = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.half
        if is_half and scaler is None:
            raise RuntimeError(
                "under float16 autocast the tables must know the loss's scale: set their "
                "grad_scaler to your GradScaler, or to GradScaler(enabled=False) if you use none"
            )
        if self._is_scaled() and self.dtype == torch.half:
            raise RuntimeError("float16 tables cannot unscale a gradient: use bfloat16 or float32")

    def _look_up(self, ids: Any, trains: bool) -> tuple[Tensor, Lookup]:
        sources = sources_of(ids)
        self._check_derivatives(sources, trains)
        plan = self._store.plan(sources)

        def versions() -> list[int]:
            return [0 if it.is_inference() else it._version for it in tensors_of(sources)]

        def ragged() -> Ragged:
            if versions() != before:
                raise RuntimeError(
                    "ids were changed in place, and a step of several batches needs them"
                )
            return Ragged.of(sources, [feature.name for feature in self._layout.features])

        before = versions() if trains else []
        return self._store.lookup(plan), Lookup(plan, ragged)

    def _any_rank(self, flag: Tensor) -> Tensor:
        return flag

    def _unscaled(self, grad: Tensor) -> Tensor:
        if self.grad_scaler is None or not self._is_scaled():
            return grad
        scale = self.grad_scaler.scale(torch.ones((), device=self.device))
        self._overflows.append(self._any_rank(~grad.isfinite().all()))
        return grad * scale.reciprocal()

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _step(self, anchor: Tensor) -> None:
        anchor.grad = None
        arrived = self._arrived.pop(torch._C._current_graph_task_id(), [])
        for lookup, grad in sorted(arrived, key=lambda pair: pair[0].number):
            # Autograd keeps the anchor's first stream for as long as any graph has it.
            lookup.plan.use_here()
            if grad.is_cuda:
                grad.record_stream(torch.cuda.current_stream(grad.device))
            grad = lookup.route(self._unscaled(grad))
            if self._accumulates:
                # The caller may reuse both tensors for its next batch.
                lookup.ids, grad = (
                    functools.partial(lambda ids: ids, lookup.ids().copy()),
                    grad.clone(),
                )
            self._held.append((lookup, grad))
        if self._accumulates or not self._held:
            return
        held, skips = self._held, self._overflows
        self._held, self._overflows = [], []
        plan, grad = held[0][0].plan, held[0][1]
        if len(held) > 1:
            skips += [lookup.plan.is_bad() for lookup, _ in held]
            ids = joined([lookup.ids() for lookup, _ in held], self.dtype)
            plan = self._store.plan(sources_of(ids), is_first=False)
            with without_autocast(self.device):
                grad = torch.cat([grad for _, grad in held])
        self._store.update(plan, grad, torch.stack(skips).any() if skips else None)

    def _refuse_if_holding(self, action: str) -> None:
        if self._held:
            raise RuntimeError(f"cannot {action} tables that hold batches from accumulate()")

    def extra_repr(self) -> str:
        tables, rule = self._layout.tables, self._layout.rule.name
        rows = sum(table.rows for table in tables)
        return f"{len(tables)} tables, {rows:,} rows, {self.total_width} columns, {rule}"
