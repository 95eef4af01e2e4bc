"""The ids of a batch in their two forms, and joining batches into one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor


class PackedIds(NamedTuple):
    """The ids of all features in one vector: all samples of the first, then of the second.

    `offsets` has `features * batch + 1` entries. That is the layout of TorchRec's
    `KeyedJaggedTensor`.
    """

    ids: Tensor
    offsets: Tensor | None
    weights: Tensor | None = None


FeatureIds: TypeAlias = (
    Tensor | tuple[Tensor, Tensor | None] | tuple[Tensor, Tensor | None, Tensor | None]
)
Ids = Mapping[str, FeatureIds] | PackedIds
# A feature's name, or None for packed ids, and its ids, offsets and weights.
Source = tuple[str | None, tuple[Tensor, Tensor | None, Tensor | None]]


def sources_of(ids: Ids) -> list[Source]:
    if isinstance(ids, PackedIds):
        return [(None, ids)]
    if not isinstance(ids, Mapping):
        raise TypeError(f"the ids must be a dict by feature, or PackedIds, not {type(ids)}")
    sources: list[Source] = []
    for name, own in ids.items():
        parts = own if isinstance(own, tuple | list) else (own,)
        if not 1 <= len(parts) <= 3:
            raise ValueError(f"{name} takes ids, (ids, offsets) or (ids, offsets, weights)")
        values, offsets, weights = (*parts, None, None)[:3]
        sources.append((name, (values, offsets, weights)))
    return sources


def tensors_of(sources: Sequence[Source]) -> list[Tensor]:
    return [part for _, parts in sources for part in parts if part is not None]


def without_autocast(device: torch.device) -> torch.autocast:
    """Under autocast, `cat` refuses the 16-bit type that is not autocast's own."""
    return torch.autocast(device.type, enabled=False)


class Ragged(NamedTuple):
    """A batch, feature by feature."""

    ids: Sequence[Tensor]
    # Of each feature and sample.
    lengths: Tensor
    weights: Sequence[Tensor | None]

    @staticmethod
    def of(sources: Sequence[Source], features: Sequence[str]) -> "Ragged":
        """For sources whose shapes have been checked. With packed ones it waits for the device."""
        name, (ids, offsets, weights) = sources[0]
        if name is None and offsets is None:
            cut = [None] * len(features) if weights is None else weights.tensor_split(len(features))
            own = zip(ids.tensor_split(len(features)), [None] * len(features), cut, strict=True)
            sources = list(zip(features, own, strict=True))
        elif name is None and offsets is not None:
            offsets, count = offsets.long(), len(features)
            batch = (len(offsets) - 1) // count
            starts = (
                offsets[::batch][1:-1].clamp(0, len(ids)).tolist() if batch else [0] * (count - 1)
            )
            cut = [None] * count if weights is None else weights.tensor_split(starts)
            return Ragged(ids.long().tensor_split(starts), offsets.diff().view(count, batch), cut)

        by_name, even = dict(sources), {}
        parts = [by_name[name] for name in features]

        def ends(ids: Tensor, offsets: Tensor | None) -> Tensor:
            if offsets is not None:
                return offsets.long()
            each = ids.shape[1] if ids.ndim == 2 else 1
            if each not in even:
                even[each] = torch.arange(len(ids) + 1, device=ids.device) * each
            return even[each]

        return Ragged(
            [ids.flatten().long() for ids, _, _ in parts],
            torch.stack([ends(ids, offsets) for ids, offsets, _ in parts]).diff(),
            [None if weights is None else weights.flatten() for _, _, weights in parts],
        )

    def is_weighted(self) -> bool:
        return any(weights is not None for weights in self.weights)

    def weights_or_ones(self, feature: int, dtype: torch.dtype) -> Tensor:
        ids, weights = self.ids[feature], self.weights[feature]
        return torch.ones_like(ids, dtype=dtype) if weights is None else weights

    def copy(self) -> "Ragged":
        ids = torch.cat(list(self.ids)).split([len(ids) for ids in self.ids])
        return Ragged(ids, self.lengths, [it if it is None else it.clone() for it in self.weights])


def joined(batches: Sequence[Ragged], dtype: torch.dtype) -> PackedIds:
    """One batch that has the samples of these, in order."""
    order = [(batch, feature) for feature in range(len(batches[0].ids)) for batch in batches]
    lengths = torch.cat([batch.lengths for batch in batches], 1).flatten()
    weights = None
    if any(batch.is_weighted() for batch in batches):
        with without_autocast(lengths.device):
            weights = torch.cat([batch.weights_or_ones(feature, dtype) for batch, feature in order])
    ids = torch.cat([batch.ids[feature] for batch, feature in order])
    return PackedIds(ids, torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]), weights)
