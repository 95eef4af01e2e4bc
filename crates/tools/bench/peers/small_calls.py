"""Time small calls in PyTorch, with and without Scull: python3 small_calls.py [cpu].

A time is the best of several rounds of back-to-back calls, in microseconds.
"""

import sys
import time
from collections.abc import Callable

import scull.torch
import torch

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda"
ROWS, WIDTH, COUNT = 100, 16, 32
CALLS, ROUNDS = 2000, 15


def microseconds(call: Callable[[], object]) -> float:
    """The mean of many calls in a row, with one wait for the device at the end."""
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    x, values = torch.randn(ROWS, WIDTH, device=DEVICE), torch.randn(COUNT, WIDTH, device=DEVICE)
    index = torch.randint(ROWS, (COUNT,), device=DEVICE)
    by_rows, each = index[:, None].expand_as(values), torch.randint_like(values, ROWS).long()
    columns, column = index % WIDTH, values[:, 0].clone()
    zero = torch.zeros(())  # on the CPU, as in `x[index] = 0`
    calls: dict[str, Callable[[], object]] = {
        "index_select": lambda: x.index_select(0, index),
        "gather": lambda: x.gather(0, each),
        "index_add": lambda: x.index_add(0, index, values),
        "index_add_": lambda: x.index_add_(0, index, values),
        "index_copy_": lambda: x.index_copy_(0, index, values),
        "scatter_add_ by rows": lambda: x.scatter_add_(0, by_rows, values),
        "scatter_add_": lambda: x.scatter_add_(0, each, values),
        "scatter_ of a scalar": lambda: x.scatter_(0, each, 1.0),
        "scatter_reduce amax": lambda: x.scatter_reduce(0, by_rows, values, "amax"),
        "index_put_": lambda: x.index_put_((index,), values),
        "index_put_ that adds": lambda: x.index_put_((index,), values, accumulate=True),
        "index_put_ by pairs": lambda: x.index_put_((index, columns), column),
        "index_put_ of a scalar": lambda: x.index_put_((index,), zero),
        "embedding's backward": lambda: torch.ops.aten.embedding_dense_backward(
            values, index, ROWS, -1, False
        ),
    }
    print(f"{'us':<24}{'PyTorch':>8}{'Scull':>8}{'more':>8}")
    for name, call in calls.items():
        theirs = ours = float("inf")
        for _ in range(ROUNDS):
            theirs = min(theirs, microseconds(call))
            with scull.torch.enabled():
                ours = min(ours, microseconds(call))
        print(f"{name:<24}{theirs:8.1f}{ours:8.1f}{ours - theirs:8.1f}", flush=True)


if __name__ == "__main__":
    main()
