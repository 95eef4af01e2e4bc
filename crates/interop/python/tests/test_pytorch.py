"""The rest of PyTorch works with Scull's kernels in place."""

import contextlib
import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import scull.torch
import torch
from support import assert_same_bits, crowded, on_scull_alone, ordered_sum, run_python
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode


def test_a_write_raises_the_version_once(device):
    x, index, values = crowded(device, count=4)
    with on_scull_alone():
        for write in (
            lambda: x.index_add_(0, index, values),
            lambda: x.index_put_((index,), values),
            lambda: torch.index_add(x.clone(), 0, index, values, out=x),
        ):
            before = x._version
            assert write() is x and x._version == before + 1
        leaf = values.clone().requires_grad_()
        saved = leaf.exp()
        saved.index_add_(0, index, values)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            saved.sum().backward()


def test_an_index_that_changed_behind_the_version_counter_is_read_anew(device):
    table, index, values = crowded(device, count=20_000)
    with on_scull_alone():
        table.index_add(0, index, values)
        index.data.copy_(index.flip(0))
        assert_same_bits(table.index_add(0, index, values), ordered_sum(table, index, values))


def test_an_output_of_another_shape_is_resized_with_a_warning(device):
    x, index = torch.arange(4.0, device=device), torch.tensor([3, 0, 1], device=device)
    out = x.new_ones(2, 1)
    resized = pytest.warns(UserWarning, match="An output with one or more elements was resized")
    with on_scull_alone(), resized as caught:
        torch.index_select(x, 0, index, out=out)
    assert out.tolist() == [3, 0, 1]
    assert caught[0].filename == __file__


def test_a_call_that_runs_out_of_memory_keeps_no_tensor_alive(device):
    x, index = torch.ones(1, 1, device=device), torch.zeros(1, dtype=torch.long, device=device)
    alive = weakref.ref(x)
    gc.disable()
    try:
        with scull.torch.enabled(), contextlib.suppress(RuntimeError):
            x.index_select(0, index.expand(1 << 55))
            pytest.fail("no machine has that much memory")
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_overlapping_arguments_are_refused_or_read_first(device):
    x, index = torch.arange(8.0, device=device).view(2, 4), torch.tensor([1, 0], device=device)
    with on_scull_alone():
        x[:, :2].index_add_(0, index, x[:, 2:])
        assert x.tolist() == [[6, 8, 2, 3], [6, 8, 6, 7]]
        x[:, :2].index_copy_(0, index, x[:, 1:3])
        assert torch.index_add(x, 0, index, torch.ones_like(x), out=x).tolist() == [
            [9, 7, 3, 4],
            [9, 3, 7, 8],
        ]
        for call in (
            lambda: x.index_add_(0, index, x),
            lambda: x[:1].expand(2, 4).index_add_(0, index, torch.ones_like(x)),
            lambda: torch.index_select(x, 0, index, out=x),
            lambda: index.scatter_(0, index, 1),
        ):
            with pytest.raises(RuntimeError, match="single memory location"):
                call()


def test_a_result_is_an_ordinary_tensor(device):
    x, index, _ = crowded(device)
    with on_scull_alone():
        assert x.index_select(0, index).resize_(10**5).shape == (10**5,)
        assert torch.nn.Parameter(x).index_select(0, index).grad_fn is not None
        assert (x * 1j).conj().imag.index_select(0, index).equal(-x[index])
        with torch.inference_mode():
            assert x.index_select(0, index).is_inference()
        with FlopCounterMode(display=False), torch.device("meta"):
            assert x.index_select(0, index).equal(x[index])


def test_a_subclass_keeps_its_type():
    class Marked(torch.Tensor):
        pass

    x, index, values = crowded("cpu")
    with on_scull_alone():
        assert type(x.as_subclass(Marked).index_add(0, index, values)) is Marked


def test_autocast_gives_the_types_that_it_gives_without_scull(device):
    def step():
        x, index, values = crowded(device, count=4)
        with torch.autocast(device, torch.bfloat16):
            narrow = values @ torch.eye(8, device=device)
            calls = [
                lambda: narrow.index_select(0, index),
                lambda: x.index_copy(0, index, narrow),
                lambda: x.index_put((index,), narrow),
                lambda: x.scatter_add(0, index[:, None], narrow),
            ]
            for call in calls:
                try:
                    yield call().dtype
                except RuntimeError as error:
                    yield str(error)

    wanted = list(step())
    with on_scull_alone():
        assert list(step()) == wanted


def test_torch_func_and_checkpointing_give_pytorchs_results(device):
    table, index, values = crowded(device, torch.float64, count=6, width=2)

    def loss(values):
        sums = table.index_add(0, index, values.sin())
        most = sums.scatter_reduce(0, index[:, None].expand(-1, 2), values, "amax")
        return (most[index] * sums.index_select(0, index)).square().sum()

    def results():
        leaf = values.clone().requires_grad_()
        return [
            torch.func.hessian(loss)(values),
            torch.func.vmap(torch.func.grad(loss))(torch.stack([values, -values])),
            torch.func.jvp(loss, (values,), (values,)),
            torch.func.functionalize(loss)(values),
            torch.autograd.grad(checkpoint(loss, leaf, use_reentrant=False), leaf),
        ]

    wanted = results()
    with on_scull_alone():
        torch.testing.assert_close(results(), wanted)


def test_threads_call_at_once_and_every_call_is_counted(device):
    table, index, values = crowded(device, count=10_000, width=32)
    wanted = ordered_sum(table, index, values)
    with on_scull_alone(), ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: table.index_add(0, index, values), range(200)):
            assert_same_bits(got, wanted)
    assert scull.torch.report().to_scull == 200


class Sums(torch.utils.data.Dataset):
    def __init__(self):
        self.table, self.index, self.values = crowded("cpu", count=100_000, width=32)

    def __len__(self):
        return 4

    def __getitem__(self, item):
        torch.set_num_threads(2)
        before = scull.torch.report().to_scull
        out = self.table.index_add(0, self.index, self.values)
        assert scull.torch.report().to_scull == before + 1
        return out if item < 3 else self.table.index_select(0, torch.tensor([item + 9]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_loader_runs_large_ops_and_passes_on_a_bad_index(device):
    sums = Sums()
    with scull.torch.enabled():
        torch.ones(2, device=device).index_select(0, torch.tensor([1], device=device))
        wanted = sums[0]
        loader = iter(
            DataLoader(
                sums, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=120
            )
        )
        for _ in range(3):
            assert_same_bits(next(loader), wanted)
        with pytest.raises(IndexError, match="index 12 is out of bounds"):
            next(loader)
        assert list(loader) == []


def sculls_threads():
    def name(task):
        try:
            return (task / "comm").read_text()
        except OSError:
            return ""

    return sum(name(task).startswith("scull-") for task in Path("/proc/self/task").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_cpu_uses_as_many_threads_as_pytorch():
    source = """
        import os, time, scull.torch, torch
        from test_pytorch import crowded, sculls_threads
        table, index, values = crowded("cpu", count=100_000, width=32)
        scull.torch.enable()
        for threads, wanted in (1, 0), (3, 3), (2, 2):
            torch.set_num_threads(threads)
            before = len(os.listdir("/proc/self/task"))
            table.index_add(0, index, values)
            assert threads > 1 or len(os.listdir("/proc/self/task")) == before
            deadline = time.monotonic() + 60
            while sculls_threads() != wanted:
                assert time.monotonic() < deadline, (threads, sculls_threads())
    """
    run_python(source=source, cwd=Path(__file__).parent)
