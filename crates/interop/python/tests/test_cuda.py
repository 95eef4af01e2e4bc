"""Streams, CUDA graphs and PyTorch's allocator."""

import itertools

import pytest
import scull.torch
import torch
from support import assert_same_bits, crowded, on_scull_alone, ordered_sum, run_python

pytestmark = pytest.mark.gpu

STALL_CYCLES = 400_000_000
# One launch with no scratch, and a sort.
each_path = pytest.mark.parametrize(("count", "rows"), [(300, 5), (500_000, 100_000)])


def tensors(count, rows):
    table, values = torch.randn(rows, 8), torch.randn(count, 8)
    return [it.cuda() for it in (table, torch.randint(rows, (count,)), values)]


def on_the_cpu(table, index, values):
    return table.cpu().index_add(0, index.cpu(), values.cpu())


@each_path
def test_an_op_runs_on_the_current_stream_and_the_host_does_not_wait(count, rows):
    table, index, values = tensors(count, rows)
    late, stream = torch.zeros_like(values), torch.cuda.Stream()
    torch.cuda.synchronize()
    with on_scull_alone(), torch.cuda.stream(stream):
        # The first launch of a kernel loads it, which may wait.
        late.copy_(late), table.index_add(0, index, late)
        torch.cuda._sleep(STALL_CYCLES)
        stalled = stream.record_event()
        got = table.index_add(0, index, late.copy_(values))
        assert not stalled.query()
        assert_same_bits(got, on_the_cpu(table, index, values))


@each_path
def test_a_graph_replays_on_new_data_and_reports_each_bad_index(count, rows):
    table, index, values = tensors(count, rows)
    graph = torch.cuda.CUDAGraph()
    with on_scull_alone():
        with torch.cuda.graph(graph), scull.torch.enabled():
            got = table.index_add(0, index, values)
        for value in -1, -1, rows:
            index.random_(rows), values.normal_()
            litter = [torch.full((size,), -1, device="cuda") for size in (10, 10**4, 10**6)]
            graph.replay()
            assert_same_bits(got, on_the_cpu(table, index, values))
            assert all((it == -1).all() for it in litter)

            index[17] = value
            graph.replay()
            with pytest.raises(IndexError, match=f"index_add: .* index {value} .* position 17"):
                scull.torch.check()


def test_a_programs_first_op_can_be_captured():
    source = """
        import torch, scull.torch
        scull.torch.enable()
        x, index = torch.ones(500_000, device="cuda"), torch.zeros(500_000, dtype=torch.long, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = x.index_add(0, index, x)
        graph.replay()
        assert out[0].item() == 500_001 and scull.torch.report().to_scull == 1
    """
    run_python(source=source)


def test_a_compiled_step_is_captured_with_sculls_bits():
    table, index, values = crowded("cuda")
    with on_scull_alone():
        step = torch.compile(
            lambda x, i, v: x.index_add(0, i, -v), mode="reduce-overhead", fullgraph=True
        )
        for _ in range(4):
            assert_same_bits(
                step(table, index, values.normal_()), ordered_sum(table, index, -values)
            )


def test_scratch_is_pytorchs_memory_and_a_lack_of_it_is_pytorchs_error():
    table, index, values = tensors(4_000_000, 1_000_000)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with on_scull_alone():
        kept = table.index_add_(0, index, values).cpu()
        assert torch.cuda.max_memory_allocated() > before == torch.cuda.memory_allocated()

        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(
            torch.cuda.memory_reserved() / torch.cuda.mem_get_info()[1]
        )
        try:
            with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory. Scull"):
                table.index_add_(0, index, values)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    assert_same_bits(table, kept)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float32, torch.float64, torch.int64]
)
def test_assigning_a_number_gives_what_pytorch_gives_with_no_tensor_of_values(dtype):
    rows, columns = torch.tensor([[3], [-1]]).cuda(), torch.tensor([0, 2, 2]).cuda()
    each = rows[:, 0], rows, (slice(None), columns)
    for index, last in [*itertools.product(each, [1, 3]), ((rows, columns), 3)]:
        got, wanted = torch.zeros(2, 16, 16, 64, dtype=dtype, device="cuda").transpose(last, 3)
        wanted[index] = -7
        torch.cuda.reset_peak_memory_stats()
        with on_scull_alone():
            got[index] = -7
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 1024
        assert torch.equal(got, wanted)


def test_index_put_takes_an_index_and_a_value_from_the_cpu():
    x = torch.zeros(3, device="cuda")
    with on_scull_alone():
        x.index_put_((torch.tensor([2, 2]),), torch.tensor(1.5), accumulate=True)
    assert x.tolist() == [0, 0, 3]
