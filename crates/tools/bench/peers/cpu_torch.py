"""Time PyTorch on Scull's `cpu/transpose`, `cpu/cast` and `cpu/add`.

Usage: python3 cpu_torch.py. PyTorch maps new pages for each large result, and Scull's allocator
keeps them. So each job is also timed into a tensor that exists, and the faster of the two counts.
"""

from collections.abc import Callable
from timeit import repeat

import torch

CALLS = 10


def wall_us(job: Callable[[], object]) -> float:
    warm = sorted(repeat(job, number=CALLS, repeat=8)[1:])  # the first round warms up
    return warm[len(warm) // 2] / CALLS * 1e6


def main() -> None:
    x, y, out = (torch.randn(1 << 13, 1 << 13) for _ in range(3))
    narrow = x.bfloat16()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    for name, fresh, into in [
        ("transpose", lambda: x.T.contiguous(), lambda: out.copy_(x.T)),
        ("cast", lambda: x.bfloat16(), lambda: narrow.copy_(x)),
        ("add", lambda: x + y, lambda: torch.add(x, y, out=out)),
    ]:
        print(f"{'cpu/' + name:24}{wall_us(fresh):12.3f} us new {wall_us(into):12.3f} us into")


if __name__ == "__main__":
    main()
