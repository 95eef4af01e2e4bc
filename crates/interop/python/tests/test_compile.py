"""Compiled code reaches Scull's kernels. Each test has a process and a cache of its own."""

import os
import warnings
from pathlib import Path

import scull.torch
import torch
import torch.nn.functional as F
from support import assert_same_bits, crowded, on_scull_alone, ordered_sum, run_python
from table_cases import FEATURES, RULES, TABLES, batch


def in_new_process(function, device, cache):
    source = f"import test_compile; test_compile.{function.__name__}({device!r})"
    run_python(
        source=source,
        cwd=Path(__file__).parent,
        env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(cache)},
    )


def sums(table, index, values):
    spread = index[:, None].expand_as(values)
    return (
        table.index_add(0, index, values),
        table.scatter_add(0, spread, values),
        table.scatter_reduce(0, spread, values, "sum"),
        table.index_put((index,), values, accumulate=True),
    )


def takes(tables, index):
    first, second, third, fourth = tables
    spread = index[:, None].expand(-1, first.shape[1])
    return (
        F.embedding(index, first),
        second.index_select(0, index),
        third[index],
        fourth.gather(0, spread),
    )


def overwrites(cache, table, index, values):
    cache.index_copy_(0, index, values)
    return table.scatter(0, index[:, None].expand_as(values), values)


def compile_each_op(device):
    table, index, values = crowded(device)
    with on_scull_alone():
        compiled = torch.compile(sums, fullgraph=True)
        # Another length makes it compile again, for any length.
        for count in 3000, 2000:
            for got in compiled(table, index[:count], values[:count]):
                assert_same_bits(got, ordered_sum(table, index[:count], values[:count]))

    tables = [table.clone().requires_grad_() for _ in range(4)]
    with on_scull_alone():
        torch.autograd.backward(torch.compile(takes, fullgraph=True)(tables, index), [values] * 4)
    for leaf in tables:
        assert_same_bits(leaf.grad, ordered_sum(torch.zeros_like(table), index, values))

    cache = table.clone()
    with on_scull_alone():
        got = torch.compile(overwrites, fullgraph=True)(cache, table, index, values)
        assert scull.torch.report().to_scull == 2
        for result in got, cache:
            assert_same_bits(result, table.index_copy(0, index, values))


def test_compiled_sums_gradients_and_overwrites_have_sculls_bits(device, tmp_path):
    in_new_process(compile_each_op, device, tmp_path)


def compile_before_enabling(device):
    tensors, compiled = crowded(device), torch.compile(sums, fullgraph=True)
    wanted = ordered_sum(*tensors)
    for _ in range(2):
        scull.torch.report(reset=True)
        torch.testing.assert_close(compiled(*tensors)[0].cpu(), wanted, rtol=1e-3, atol=1e-3)
        assert scull.torch.report().calls == ()
        with on_scull_alone():
            for got in compiled(*tensors):
                assert_same_bits(got, wanted)


def test_code_that_was_compiled_and_cached_without_scull_follows_the_switch(device, tmp_path):
    in_new_process(compile_before_enabling, device, tmp_path)


def run_eagerly_inside_compiled_code(device):
    table, index, _ = crowded(device, count=6)
    table.requires_grad_()
    offsets, edges = torch.tensor([0, 2, 5], device=device), index.view(2, 3)
    tables = scull.torch.EmbeddingTables(TABLES, RULES["SGD"], features=FEATURES, device=device)
    cube, mask = torch.zeros(5, 2, 5, device=device), table > 0
    one = cube.new_ones(())

    def losses():
        return [
            F.embedding_bag(index, table, offsets).sum(),
            torch.segment_reduce(table, "max", offsets=offsets).sum(),
            scull.torch.aggregate(table, edges).sum(),
            scull.torch.embedding_bag(index, table, offsets, scale_grad_by_freq=True).sum(),
            tables(batch(0, device=device)[0]).sum(),
        ]

    # As after a graph break: this frame is not traced, but those that it calls are.
    @torch.compiler.disable(recursive=False)
    def step(losses):
        F.embedding_bag(index, table, offsets)
        torch.segment_reduce(table, "max", offsets=offsets)
        torch.ops.aten.index_put_(cube, [index, None, index], one)
        torch.ops.aten.index_put(table, [mask], one)
        torch.ops.scull.segment_reduce(table.detach(), None, None, *links, "sum")
        torch.autograd.backward(losses)

    links, graphs = (None, offsets, [5, 5, 2, -1], "offsets"), []
    compiled = torch.compile(lambda it: step(it), backend=lambda it, _: graphs.append(it) or it)
    with scull.torch.enabled(), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        compiled(losses())
        got, table.grad = table.grad, None
        step(losses())
    assert_same_bits(got, table.grad)
    assert not graphs and not [it.message for it in warned if it.category is UserWarning]


def test_the_compiler_does_not_trace_into_kernels_or_backward_passes(device, tmp_path):
    in_new_process(run_eagerly_inside_compiled_code, device, tmp_path)
