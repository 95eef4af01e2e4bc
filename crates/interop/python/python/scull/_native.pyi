from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Final, final

from torch import Tensor as TorchTensor

VERSION: Final[str]

class Invalid(Exception): ...
class Unsupported(Exception): ...
class BadIndex(Exception): ...
class BadOffset(Exception): ...
class BadTableValue(Exception): ...

@final
class Kernel:
    def __new__(
        cls,
        run: Callable[..., Any],
        check: Callable[[], None],
        recover: Callable[[Exception, tuple[Any, ...], dict[str, Any]], Any],
    ) -> Kernel: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def take_count(self) -> int: ...

@final
class Op:
    def __new__(cls, number: int, is_in_place: bool) -> Op: ...
    def index_select(
        self, x: TorchTensor, dim: int, index: TorchTensor, /, *, out: TorchTensor | None = None
    ) -> TorchTensor: ...
    def gather(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        /,
        *,
        sparse_grad: bool = False,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def index_add(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        source: TorchTensor,
        /,
        *,
        alpha: complex | None = None,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def index_copy(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        source: TorchTensor,
        /,
        *,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def index_reduce(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        source: TorchTensor,
        reduce: str,
        /,
        *,
        include_self: bool = True,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def scatter(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        source: TorchTensor | complex,
        /,
        *,
        reduce: str | None = None,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def scatter_add(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        source: TorchTensor,
        /,
        *,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def scatter_reduce(
        self,
        x: TorchTensor,
        dim: int,
        index: TorchTensor,
        source: TorchTensor,
        reduce: str,
        /,
        *,
        include_self: bool = True,
        out: TorchTensor | None = None,
    ) -> TorchTensor: ...
    def index_put(
        self,
        regular: Callable[..., tuple[list[TorchTensor | None], TorchTensor, int]],
        x: TorchTensor,
        indices: list[TorchTensor | None],
        values: TorchTensor,
        accumulate: bool = False,
        is_unchecked: bool = False,
        /,
    ) -> TorchTensor: ...
    def embedding_dense_backward(
        self,
        grad: TorchTensor,
        index: TorchTensor,
        rows: int,
        padding_idx: int,
        scale_grad_by_freq: bool,
        /,
    ) -> TorchTensor: ...

def run_fused(
    number: int,
    names: tuple[str, str, str],
    inputs: Sequence[TorchTensor | None],
    sizes: Sequence[int],
    outputs: Sequence[TorchTensor],
    /,
) -> None: ...
def plan_lengths() -> list[int]: ...
def has_fault() -> bool: ...
def devices_used() -> list[int]: ...
def take_faults(device: int) -> list[Exception]: ...
def why_no_gpu() -> str | None: ...

@final
class Tensor:
    def address(self) -> int: ...
    def transpose(self) -> None: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        **_others: Any,
    ) -> Any: ...

@final
class Context:
    @staticmethod
    def cpu() -> Context: ...
    @staticmethod
    def gpu(stream: int | None = None) -> Context: ...
    def stream_argument(self) -> int | None: ...
    def synchronize(self) -> None: ...
    def take(self, array: Any, is_legacy: bool = False, *, is_strided: bool = False) -> Tensor: ...
    def full(self, len: int, value: float) -> Tensor: ...
    def fill(self, tensor: Tensor, value: float) -> None: ...
    def pin(self, tensor: Tensor) -> Tensor: ...
    def embedding(self, weight: Tensor, index: Tensor) -> Tensor: ...

@final
class Plan:
    VERDICT_WORD: Final[int]
    batch: Final[int]
    tensors: Final[list[TorchTensor]]
    def sort(self) -> None: ...

@final
class TableSet:
    def __new__(
        cls, tables: Sequence[Any], features: Sequence[Any], rule: Any, dtype: str, seed: int
    ) -> TableSet: ...
    def parts(self) -> list[tuple[str, int, bool]]: ...
    def stored_parts(self) -> list[tuple[str, int, int, list[int]]]: ...
    def reset(self, parts: Sequence[TorchTensor]) -> None: ...
    def write_directory(self, parts: Sequence[TorchTensor]) -> None: ...
    def save(self, parts: Sequence[TorchTensor], path: str | PathLike[str]) -> None: ...
    def load(self, parts: Sequence[TorchTensor], path: str | PathLike[str]) -> None: ...
    def plan(
        self,
        parts: Sequence[TorchTensor],
        sources: Sequence[tuple[str | None, Sequence[TorchTensor | None]]],
        like: TorchTensor,
    ) -> Plan: ...
    def lookup(self, parts: Sequence[TorchTensor], plan: Plan, out: TorchTensor) -> None: ...
    def update(
        self, parts: Sequence[TorchTensor], plan: Plan, grad: TorchTensor, skip: TorchTensor | None
    ) -> None: ...

@final
class PinnedBlock:
    def __new__(cls, device: int, bytes: int) -> PinnedBlock: ...
    def address(self) -> int: ...
    def free(self) -> None: ...

@final
class Averager:
    def __new__(
        cls,
        rule: Any,
        names: Sequence[str],
        tensors: Sequence[TorchTensor],
        copied: Sequence[str],
        host_state: bool,
    ) -> Averager: ...
    def step(self, tensors: Sequence[TorchTensor]) -> None: ...
    def apply(self, tensors: Sequence[TorchTensor]) -> None: ...
    def restore(self, tensors: Sequence[TorchTensor]) -> None: ...
    def is_applied(self) -> bool: ...
    def set_decay(self, decay: float) -> None: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def load(self, path: str | PathLike[str]) -> None: ...
