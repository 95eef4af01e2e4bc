"""A bad index is an exception that names it, and changes nothing."""

import pickle

import pytest
import scull.torch
import torch
import torch.nn.functional as F
from scull.torch import BadIndexError
from support import run_python


def rows(index):
    return index[:, None].expand(-1, 4)


def fifth(x):
    return x.new_ones(len(x) * 2, 4)[::2]


# Each has three positions, into `x` of [5, 4]. Then the op, the dimension and the position told.
CALLS = [
    (lambda x, i: x.index_select(0, i), "index_select", 0, 1),
    (lambda x, i: fifth(x).index_select(0, i), "index_select", 0, 1),
    (lambda x, i: x.T.index_select(1, i), "index_select", 1, 1),
    (lambda x, i: F.embedding(i, x), "index_select", 0, 1),
    (lambda x, i: x.gather(0, i[:, None]), "gather", 0, 1),
    (lambda x, i: x.gather(0, rows(i)), "gather", 0, 4),
    (lambda x, i: x.index_add_(0, i, x.new_ones(3, 4)), "index_add_", 0, 1),
    (lambda x, i: x.T.index_add_(1, i, x.new_ones(4, 3)), "index_add_", 1, 1),
    (lambda x, i: x[:, :2].index_copy_(0, i, x.new_ones(3, 2)), "index_copy_", 0, 1),
    (lambda x, i: x.index_reduce(0, i, x.new_ones(3, 4), "amax"), "index_reduce", 0, 1),
    (lambda x, i: x.scatter_(0, rows(i).contiguous(), 7), "scatter_", 0, 4),
    (lambda x, i: x.scatter_add_(0, rows(i), x.new_ones(3, 4)), "scatter_add_", 0, 4),
    (
        lambda x, i: torch.ops.aten.embedding_dense_backward(x[:3], i, 5, 0, True),
        "embedding_dense_backward",
        0,
        1,
    ),
]
PUTS = [
    (lambda x, i: x.index_put_((i,), x.new_ones(())), 0),
    (lambda x, i: x.index_put_((i,), torch.ones((), dtype=x.dtype)), 0),
    (lambda x, i: x.T.index_put_((torch.zeros_like(i), i), x.new_ones(3), accumulate=True), 1),
    (
        lambda x, i: torch.ops.aten.index_put_(
            x.view(1, 5, 4).movedim(1, 2), [i * 0, None, i], x.new_ones(3, 4)
        ),
        2,
    ),
]


def assert_refused(call, value, device, op, dim, position):
    x = torch.zeros(5, 4, device=device)
    with pytest.raises(BadIndexError) as caught, scull.torch.enabled(strict=True):
        call(x, torch.tensor([0, value, 99], device=device))
    error = caught.value
    assert (error.op, error.dim, error.position, error.value, error.size) == (
        op,
        dim,
        position,
        value,
        5,
    )
    assert isinstance(error, IndexError) and isinstance(error, RuntimeError)
    assert (
        str(error).startswith(op)
        and f"index {value} " in str(error)
        and f"position {position}" in str(error)
    )
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)
    assert not x.any()


@pytest.mark.parametrize("value", [5, -1, 2**40, -(2**63)])
@pytest.mark.parametrize(("call", "op", "dim", "position"), CALLS)
def test_an_index_past_the_end_or_negative_is_refused(call, op, dim, position, value, device):
    assert_refused(call, value, device, op, dim, position)


@pytest.mark.parametrize("value", [5, -6])
@pytest.mark.parametrize(("call", "dim"), PUTS)
def test_index_put_refuses_what_is_past_either_end(call, dim, value, device):
    assert_refused(call, value, device, "index_put_", dim, 1)


@pytest.mark.gpu
def test_a_gpus_error_comes_once_from_a_later_call_or_a_check_and_the_gpu_lives():
    x, good, bad = (torch.tensor(it, device="cuda") for it in ([1.0, 2.0], [1], [2]))
    scull.torch.enable()
    for later in lambda: x.index_select(0, good), scull.torch.check, scull.torch.disable:
        with torch.cuda.stream(torch.cuda.Stream()):
            x.index_select(0, bad)
        torch.cuda.synchronize()
        with pytest.raises(BadIndexError, match="index 2 .* earlier call on cuda:0"):
            later()
        assert x.index_select(0, good).item() == 2
        scull.torch.check()


@pytest.mark.gpu
def test_an_error_that_nobody_asked_for_is_printed_at_exit():
    source = """
        import torch, scull.torch
        scull.torch.enable()
        torch.ones(2, device="cuda").index_select(0, torch.tensor([7], device="cuda"))
    """
    assert "index 7 is out of bounds" in run_python(source=source).stderr
