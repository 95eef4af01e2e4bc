"""The all-to-all exchanges of sharded tables: ids to their owners, pooled rows back, and gradients.

An owner joins the ranks' ids in the order of the ranks, so it sees the global batch, and sums as
one process would.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from scull.torch._placement import Placement, wire_type
from scull.torch._ranks import check_agreement, on_device, raise_anywhere
from scull.torch._table_ids import Ragged, without_autocast
from scull.torch._table_specs import Layout


class Piece(NamedTuple):
    """The next columns of the output, and where they start in their owner's pooled rows."""

    width: int
    owner: int
    own_column: int


class Sizes(NamedTuple):
    """What all ranks know of each one's batch."""

    samples: Sequence[int]
    # By rank and feature.
    ids: Sequence[Sequence[int]]
    is_weighted: bool


class Exchange:
    def __init__(
        self, layout: Layout, placement: Placement, group: "dist.ProcessGroup", device: torch.device
    ) -> None:
        self.group, self.rank, self.dtype = group, dist.get_rank(group), layout.dtype
        self.device, self.wire_type = device, wire_type(layout)
        self.feature_count = len(layout.features)
        # The bytes that have gone to other ranks, by the fields of a `Traffic`.
        self.sent: Counter[str] = Counter()
        # Of each owner.
        self.features: list[list[int]] = [[] for _ in range(placement.ranks)]
        self.widths = [0] * placement.ranks
        self.pieces: list[Piece] = []
        for number, feature in enumerate(layout.features):
            shards = placement.shards[feature.table]
            for shard in shards:
                self.features[shard.rank].append(number)
            for owner, _, width in list(shards) * feature.length:
                piece = Piece(width, owner, self.widths[owner])
                if self.pieces and (last := self.pieces[-1]).owner == owner:
                    piece = self.pieces.pop()._replace(width=last.width + width)
                self.pieces.append(piece)
                self.widths[owner] += width

    def _start(
        self, kind: str, data: Tensor, sent: Sequence[int], received: Sequence[int]
    ) -> Callable[[], Tensor]:
        """Starts an all-to-all. Returns what waits for it, and gives all that has come."""
        size, out = data.element_size(), data.new_empty(sum(received))
        self.sent[kind] += (sum(sent) - sent[self.rank]) * size
        # As bytes, which every backend takes.
        counts = ([count * size for count in own] for own in (received, sent))
        both = out.view(torch.uint8), data.flatten().view(torch.uint8)
        work = dist.all_to_all_single(*both, *counts, group=self.group, async_op=True)

        def finish() -> Tensor:
            work.wait()
            if out.is_cuda:
                out.record_stream(torch.cuda.current_stream(out.device))
            return out

        return finish

    def agree(
        self,
        work: Callable[[], Sequence[int] | None],
        settings: Mapping[str, float],
        count: int = 0,
    ) -> list[list[int]]:
        """The `count` numbers that `work` gives on each rank. It waits for them.

        All ranks raise if it fails on any, or if their settings differ.
        """
        if self.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("sharded tables cannot be captured: the ranks must exchange sizes")
        error, numbers = None, [0] * count
        try:
            numbers = list(work() or [])
        except Exception as found:  # noqa: BLE001 (every rank raises it below)
            error = found
        row, ranks = [error is not None, *settings.values(), *numbers], len(self.widths)
        own, each = (
            torch.tensor([row] * ranks, dtype=torch.float64, device=self.device),
            [len(row)] * ranks,
        )
        rows = self._start("sizes", own, each, each)().view(own.shape).tolist()
        if any(row[0] for row in rows):
            with on_device(self.device):
                raise_anywhere(error, self.group)
        kinds = {key: type(value) for key, value in settings.items()}
        check_agreement(
            [{key: kinds[key](it) for key, it in zip(kinds, row[1:], strict=False)} for row in rows]
        )
        return [list(map(int, row[1 + len(settings) :])) for row in rows]

    def send_ids(
        self, make: Callable[[], Ragged], settings: Mapping[str, float]
    ) -> tuple[Callable[[], list[Ragged]], Sizes]:
        """Starts to send a batch. Returns what gives each rank's ids of this one's features."""
        made = []

        def counts() -> list[int]:
            made.append(batch := make())
            return [batch.lengths.shape[1], batch.is_weighted(), *map(len, batch.ids)]

        rows = self.agree(counts, settings, 2 + self.feature_count)
        sizes = Sizes([it[0] for it in rows], [it[2:] for it in rows], any(it[1] for it in rows))
        # An owner would find this by itself, and leave the others waiting.
        totals = [sum(own) for own in zip(*sizes.ids, strict=True)]
        for rank, (features, width) in enumerate(zip(self.features, self.widths, strict=True)):
            if max(sum(totals[it] for it in features), (sum(sizes.samples) + 1) * width) >= 2**31:
                raise ValueError(f"the global batch gives rank {rank} 2^31 ids or pooled numbers")
        with without_autocast(self.device):
            return self._send_ids(made[0], sizes), sizes

    def _send_ids(self, batch: Ragged, sizes: Sizes) -> Callable[[], list[Ragged]]:
        lengths, samples = batch.lengths.unbind(), sizes.samples[self.rank]
        parts = [
            it[number] for own in self.features for it in (lengths, batch.ids) for number in own
        ]
        counts = [sum(sizes.ids[self.rank][number] for number in own) for own in self.features]
        own = self.features[self.rank]
        coming = [[ids[number] for number in own] for ids in sizes.ids]
        cuts = [[len(own) * n, *ids] for n, ids in zip(sizes.samples, coming, strict=True)]
        sent = [len(its) * samples + n for its, n in zip(self.features, counts, strict=True)]
        get_ids = self._start(
            "ids", torch.cat(parts).to(self.wire_type), sent, list(map(sum, cuts))
        )
        get_weights = None
        if sizes.is_weighted:
            parts = [batch.weights_or_ones(it, self.dtype) for its in self.features for it in its]
            get_weights = self._start("ids", torch.cat(parts), counts, list(map(sum, coming)))

        def finish() -> list[Ragged]:
            ids = iter(get_ids().split([n for cut in cuts for n in cut]))
            flat = [n for its in coming for n in its]
            weights = iter(get_weights().split([*flat, 0]) if get_weights else [None] * len(flat))
            batches = []
            for n in sizes.samples:
                own_lengths = next(ids).view(len(own), n).long()
                batches.append(
                    Ragged([next(ids) for _ in own], own_lengths, [next(weights) for _ in own])
                )
            return batches

        return finish

    def _sizes(self, samples: Sequence[int]) -> tuple[list[int], list[int]]:
        """The elements of this rank's pooled rows for each rank, and of each one's for this."""
        own_width, own_samples = self.widths[self.rank], samples[self.rank]
        return [n * own_width for n in samples], [own_samples * width for width in self.widths]

    def _blocks(self, flat: Tensor, samples: int) -> list[Tensor]:
        """Each piece's columns in the owners' blocks of rows."""
        parts = flat.split([samples * width for width in self.widths])
        blocks = [part.view(samples, width) for part, width in zip(parts, self.widths, strict=True)]
        return [blocks[it.owner].narrow(1, it.own_column, it.width) for it in self.pieces]

    def send_rows(self, pooled: Tensor, samples: Sequence[int]) -> Tensor:
        """Takes this rank's columns of the global batch, and gives all columns of its own batch."""
        received = self._start("rows", pooled, *self._sizes(samples))()
        with without_autocast(self.device):
            return torch.cat(self._blocks(received, samples[self.rank]), 1)

    def send_gradient(self, grad: Tensor, samples: Sequence[int]) -> Tensor:
        """The other way round. The result is flat."""
        flat, (received, sent) = grad.new_empty(grad.numel()), self._sizes(samples)
        columns = grad.split([piece.width for piece in self.pieces], 1)
        for to, own in zip(self._blocks(flat, len(grad)), columns, strict=True):
            to.copy_(own)
        return self._start("gradients", flat, sent, received)()
