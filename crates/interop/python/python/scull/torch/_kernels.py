"""The kernels that stand in for PyTorch's, and what becomes of a call that Scull does not take."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from scull import _native
from scull.torch import _aten_segments
from scull.torch._errors import NotRepeatableError, check, translated
from scull.torch._index_put import MASKS_ALONE, regular
from scull.torch._ops import OVERLOADS, Overload
from scull.torch._report import counting_kernels, counts
from scull.torch._untraced import untraced

Kernel = Callable[..., Any]

UNEXPECTED = "arguments that Scull does not expect"


class Replacement:
    """Scull's kernels in PyTorch's dispatcher."""

    def __init__(self) -> None:
        self.is_strict = False
        self._library: torch.library.Library | None = None
        self._retired: list[object] = []

    @functools.cached_property
    def _kernels(self) -> list[tuple[str, str, Kernel]]:
        keys = ["CPU", "CUDA"] if torch.backends.cuda.is_built() else ["CPU"]
        numbered = list(enumerate(OVERLOADS))
        return [
            (it.name, key, self._kernel(number, it, key)) for key in keys for number, it in numbered
        ]

    def install(self) -> None:
        if self._library is not None:
            return
        kernels, library = self._kernels, torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, key, kernel in kernels:
                library.impl(name, kernel, key, allow_override=True)
        self._library = library

    def remove(self) -> None:
        if self._library is None:
            return
        # The dispatcher would free a kernel that another thread is still in.
        self._retired = [
            torch.library.get_kernel(f"aten::{name}", key) for name, key, _ in self._kernels
        ]
        self._library._destroy()
        self._library = None

    def _kernel(self, number: int, overload: Overload, key: str) -> Kernel:
        op, device = overload.op, key.lower()
        native = _native.Op(number, op.endswith("_"))
        run: Kernel
        if overload.method == "index_put":
            run = functools.partial(native.index_put, regular)
        elif hasattr(native, overload.method):
            run = getattr(native, overload.method)
        else:
            run = functools.partial(untraced(getattr(_aten_segments, overload.method)), number)
        original = torch.library.get_kernel(f"aten::{overload.name}", key)
        keyset = torch.DispatchKeySet(getattr(torch.DispatchKey, key))

        @untraced
        def recover(error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if isinstance(error, _native.Unsupported):
                reason = error.args[0]
                self._check_strict(overload, reason, args, kwargs)
            elif isinstance(error, _native.Invalid):
                reason = UNEXPECTED
            else:
                raise translated(error, op, device) from None
            result = original.call_boxed(keyset, *args, **kwargs)
            counts[op, device, reason] += 1
            if reason is UNEXPECTED:
                # Only now, so that a wrong call has raised PyTorch's own exception.
                self._check_strict(overload, reason, args, kwargs)
            return result

        kernel = _native.Kernel(run, check, recover)
        counting_kernels.append((op, device, kernel))
        return kernel

    def _check_strict(
        self, overload: Overload, reason: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        if self.is_strict and not _torch_is_repeatable(overload, reason, args, kwargs):
            raise NotRepeatableError(
                f"{overload.op}: Scull does not take {reason}, and PyTorch's kernel may give other "
                "bits from run to run or from device to device. To allow the call, put it inside "
                "`with scull.torch.enabled(strict=False):`."
            ) from None


def _torch_is_repeatable(
    overload: Overload, reason: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    """The verdict is that for a GPU on any device, so that a trial on the CPU finds the same calls."""
    method, x = overload.method, args[0]
    # Nothing is combined, or no place gets two terms, or all its terms are equal.
    if method in ("index_select", "gather") or reason == MASKS_ALONE or "value" in overload.name:
        return True
    if method == "embedding_bag_dense_backward":
        return bool(args[7] != _aten_segments.MODES.index("max"))
    # One thread goes through each bag or segment.
    if method.startswith(("embedding_bag", "segment_reduce")):
        return True
    reduce = args[4] if method in ("index_reduce", "scatter_reduce") else kwargs.get("reduce")
    if reduce not in ("prod", "multiply") and torch.are_deterministic_algorithms_enabled():
        return True
    overwrites = (
        method == "index_copy"
        or (method == "scatter" and reduce is None)
        or (method == "index_put" and not any(args[3:4]))
    )
    is_exact = reduce in ("amax", "amin") or not (x.is_floating_point() or x.is_complex())
    return is_exact and not overwrites
