"""Embedding tables across the ranks of `torch.distributed`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor

from scull.torch._checkpoints import Folder, load_tables, save_checkpoint
from scull.torch._errors import check
from scull.torch._exchange import Exchange, Sizes
from scull.torch._machines import Machine, room_of
from scull.torch._placement import Choices, Traffic, place
from scull.torch._ranks import (
    check_agreement,
    gathered,
    group_for_tables,
    on_device,
    on_every_rank,
    pause_at_exit,
)
from scull.torch._sharded_state import are_placed_alike, copy_own_part, is_sharded, sharded_entry
from scull.torch._store import Store, resolved, side_stream
from scull.torch._table_ids import Ids, PackedIds, Ragged, Source, joined, sources_of, tensors_of
from scull.torch._table_specs import Feature, FeatureSpec, Optimizer, Table, TableSpec, layout_of
from scull.torch._table_state import StoredTables
from scull.torch._training import Lookup

# A rank that no feature comes to has this in its place, so that it counts the steps like any other.
_NO_TABLE, _NO_FEATURE = TableSpec("\0", 1, 1), FeatureSpec("\0", "\0")


@dataclass(frozen=True, repr=False, eq=False)
class PrefetchedIds:
    """A batch whose ids are on their way to their owners. The tables take it in their place."""

    _tables: object
    _arrival: Callable[[], Any]
    # These two are for several ranks.
    _sizes: Sizes | None = None
    _number: int = 0


class ShardedEmbeddingTables(StoredTables):
    """`EmbeddingTables` across ranks, with the same bits for any number of them.

    Every rank makes it with the same arguments, and then makes the same calls. Each passes its part
    of the batch, and gets its part of the output.

    Args:
        process_group: The ranks. The default is all of them, or this process alone if
            `torch.distributed` has not been set up.
        gradients: "sum" adds the ranks' gradients. "mean" divides that by their number, as DDP
            does.
        placement: For any table, its rank, or the ranks among which its columns are split.
        memory: The bytes that each rank may fill with tables. The default is 80% of what is free.
        host_memory: The same for pinned tables. By default, a host's ranks share 80% of all.
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        optimizer: Optimizer,
        *,
        features: Mapping[str, str | Feature] | None = None,
        seed: int = 0,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype = torch.float32,
        grad_scaler: torch.amp.GradScaler | None = None,
        process_group: "dist.ProcessGroup | None" = None,
        gradients: Literal["sum", "mean"] = "sum",
        placement: Choices | None = None,
        memory: float | None = None,
        host_memory: float | None = None,
    ) -> None:
        def prepare() -> tuple[Any, Machine]:
            if gradients not in ("sum", "mean"):
                raise ValueError(f'gradients must be "sum" or "mean", not {gradients!r}')
            return layout_of(tables, optimizer, features, dtype, seed), Machine.own(
                resolved(device)
            )

        group, has_group = process_group, dist.is_available() and dist.is_initialized()
        if has_group:
            pause_at_exit()

        def by_all(work: Callable[[], Any]) -> Any:
            with on_device(device):
                return on_every_rank(work, group) if has_group else work()

        layout, machine = by_all(prepare)
        settings = {f"table {name!r}": table for name, table in tables.items()} | {
            "the order of the tables": list(tables),
            "the features": layout.features,
            "the optimizer": layout.rule,
            "the dtype and seed": (dtype, layout.seed),
            "the kind of device": machine.device.type,
            "the gradients": gradients,
            "the placement": (list((placement or {}).items()), memory, host_memory),
        }
        with on_device(device):
            everyone = gathered((settings, machine), group) if has_group else [(settings, machine)]
        check_agreement([settings for settings, _ in everyone])
        machines = [machine for _, machine in everyone]
        found = place(layout, tables, room_of(machines, memory, host_memory), placement or {})

        specs = found.specs(dist.get_rank(group) if has_group else 0)
        held = {spec.name for spec in specs}
        own = layout._replace(
            tables=specs, features=tuple(it for it in layout.features if it.table in held)
        )
        if not own.features:
            own = own._replace(tables=(*specs, _NO_TABLE), features=(_NO_FEATURE,))
        store, checker = by_all(
            lambda: (Store(own, machine.device), Store(layout, machine.device, has_rows=False))
        )
        super().__init__(layout, store, grad_scaler)
        self.placement = found
        self._checker, self._group, self._takes_mean = checker, group, gradients == "mean"
        self._devices = [machine.device for machine in machines]
        self._exchange, self._batches_sent = None, 0
        if has_group:
            self._exchange = Exchange(
                layout, found, group_for_tables(group, self.device), self.device
            )
        # One rank has nothing to exchange.
        self._exchanges = found.ranks > 1

    @property
    def traffic(self) -> Traffic:
        """The bytes that this rank has sent to the others so far."""
        sent: Mapping[str, int] = self._exchange.sent if self._exchange else {}
        return Traffic(*(sent.get(kind, 0) for kind in Traffic._fields))

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def forward(self, ids: Ids | PrefetchedIds) -> Tensor:
        """As for `EmbeddingTables`, with this rank's samples. Their ids may be on the CPU."""
        return self._pooled(ids)

    def prefetch(self, ids: Ids) -> PrefetchedIds:
        """Starts to send the ids of a later batch to their owners, beside the work of this one."""
        with self._beside_the_step(ids):
            return self._send(ids, self._trains(), is_early=True)

    @contextlib.contextmanager
    def _beside_the_step(self, ids: Any = None) -> Iterator[None]:
        """On a second stream, so that the host's waits are not for the model's work."""
        if self.device.type != "cuda" or not self._exchanges:
            yield
            return
        side = side_stream(self.device)
        # Ids that make no sense are reported later, on every rank.
        with contextlib.suppress(TypeError, ValueError, AttributeError):
            if tensors := [tensor for tensor in tensors_of(sources_of(ids)) if tensor.is_cuda]:
                side.wait_stream(torch.cuda.current_stream(self.device))
            for tensor in tensors:
                tensor.record_stream(side)
        with torch.cuda.stream(side):
            yield

    def _uploaded(self, ids: Ids, trains: bool, copy: bool = False) -> list[Source]:
        def upload(part: Any) -> Any:
            if not isinstance(part, Tensor):
                return part
            return part.to(self.device, non_blocking=self.device.type == "cuda", copy=copy)

        sources = sources_of(ids)
        # Before the upload, whose copy may have no `requires_grad`.
        self._check_derivatives(sources, trains)
        return [(name, (upload(a), upload(b), upload(c))) for name, (a, b, c) in sources]

    def _checked(self, ids: Ids, trains: bool) -> Ragged:
        sources = self._uploaded(ids, trains)
        if self._checker.plan(sources).is_bad():
            check()
            raise IndexError("the batch has a bad id or offset")
        return Ragged.of(sources, [feature.name for feature in self._layout.features])

    def _settings(self, trains: bool, batch: int) -> dict[str, float]:
        """What every rank must have alike at a lookup."""
        return {
            "whether this is a training step": trains,
            "whether the loss is scaled": self._is_scaled(),
            "the learning rate": self.lr,
            "whether they accumulate": self._accumulates,
            "the batches that they hold": len(self._held),
            "the number of this batch": batch,
        }

    def _send(self, ids: Ids, trains: bool, is_early: bool = False) -> PrefetchedIds:
        if self._exchange is None or not self._exchanges:
            # The caller may fill its tensors again before an early batch is used.
            sources = self._uploaded(ids, trains, copy=is_early)
            named: Any = PackedIds(*sources[0][1]) if isinstance(ids, PackedIds) else dict(sources)
            return PrefetchedIds(self, lambda: named)
        self._batches_sent += 1
        settings = self._settings(trains, self._batches_sent)
        arrival, sizes = self._exchange.send_ids(lambda: self._checked(ids, trains), settings)
        return PrefetchedIds(self, arrival, sizes, self._batches_sent)

    def _look_up(self, ids: Any, trains: bool) -> tuple[Tensor, Lookup]:
        sent = ids if isinstance(ids, PrefetchedIds) else self._send(ids, trains)
        if sent._tables is not self:
            raise ValueError("the ids were prefetched by other tables")
        if sent is ids and self._exchange is not None and self._exchanges:
            with self._beside_the_step():
                settings = self._settings(trains, sent._number)
                self._exchange.agree(lambda: self._check_derivatives([], trains), settings)
        exchange, sizes, store = self._exchange, sent._sizes, self._store
        if exchange is None or sizes is None:
            return super()._look_up(sent._arrival(), trains)

        batches: list[Ragged] = sent._arrival()
        if not exchange.features[exchange.rank]:
            nothing = torch.zeros(1, 0, dtype=torch.int64, device=self.device)
            batches = [Ragged([nothing[0]], nothing, [None])]
        packed = joined(batches, self.dtype)
        plan = store.plan(sources_of(packed), is_first=False)
        out = exchange.send_rows(store.lookup(plan), sizes.samples)

        def route(grad: Tensor) -> Tensor:
            own = exchange.send_gradient(grad, sizes.samples)
            own = own.view(plan.native.batch, store.total_width)
            # By a tensor, since a GPU would multiply by the reciprocal of a number.
            return own / own.new_full((), len(sizes.samples)) if self._takes_mean else own

        names = [feature.name for feature in store.layout.features]
        return out, Lookup(plan, lambda: Ragged.of(sources_of(packed), names), route)

    def _any_rank(self, flag: Tensor) -> Tensor:
        if self._exchange is None or not self._exchanges:
            return flag
        count = flag.int()
        dist.all_reduce(count, group=self._exchange.group)
        return count > 0

    def _entry(self, key: str) -> Any:
        own = self._store.tensor(key)
        if self._exchange is None or "." not in key:
            return own
        return sharded_entry(
            self.placement, self._devices, self._group, key, self._shapes[key], own
        )

    def _flaws(self, state: Mapping[str, Any]) -> list[str]:
        # By the metadata, so that every rank finds the same.
        sharded = (key for key in state if key in self._shapes and is_sharded(state[key]))
        return super()._flaws(state) + [
            f"{key} has another placement: pass it through a checkpoint"
            for key in sharded
            if not are_placed_alike(state[key], self._entry(key))
        ]

    def _copy(self, key: str, own: Tensor, value: Any) -> None:
        firsts = {table.name: table.first_column for table in self._store.layout.tables}
        copy_own_part(own, firsts.get(key.rpartition(".")[0], 0), value)

    def save(self, folder: Folder) -> None:
        """Saves a checkpoint of the tables alone, with `save_checkpoint`."""
        with on_device(self.device):
            save_checkpoint(self.state_dict(), folder, process_group=self._group)

    def load(self, folder: Folder) -> None:
        """Loads it, whatever ranks saved it. One of other tables is refused, and changes nothing."""
        with on_device(self.device):
            load_tables(self, folder, self._group)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        moved = fn(self._anchor.detach())
        if (moved.device, moved.dtype) != (self.device, self.dtype):
            raise RuntimeError("sharded tables cannot move: make them with their device and dtype")
        return self

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("sharded tables cannot be pickled or copied: use their state_dict")
