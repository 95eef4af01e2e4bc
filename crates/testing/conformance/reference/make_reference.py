#!/usr/bin/env python3
"""Record reference vectors by running PaddlePaddle's CPU kernels.

Needs paddlepaddle==3.3.1, safetensors, numpy and ml_dtypes. Writes one
safetensors file per op, plus refusals.json. The same arguments give the same
bytes. The format is described in README.md beside this file.
"""

from __future__ import annotations

import argparse
import itertools
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import _C_ops as kernels
from safetensors.numpy import save_file

Array = NDArray[Any]
Tensors = dict[str, Array]
Attrs = dict[str, Any]
Shape = tuple[int, ...]

FORMAT_VERSION = 1
DEFAULT_WIDTHS = (1, 3, 7, 33, 130)
FOLD_PERIOD = 16384
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
SUMS = ("sum_1", "sum_2", "sum_3")
COUNTERS = ("num_accumulates", "old_num_accumulates", "num_updates")

FLOATS = ("float32", "float64")
HALVES = ("float16", "bfloat16")
BASIC = (*FLOATS, "int32", "int64")
NARROW = ("int16", "int8", "uint8", "bool")


@dataclass(frozen=True)
class Op:
    """A kernel's calling convention and the element types recorded for it."""

    inputs: tuple[str, ...]
    attrs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtypes: tuple[str, ...]


def signature(inputs: str, attrs: str, outputs: str, *dtypes: str) -> Op:
    return Op(tuple(inputs.split()), tuple(attrs.split()), tuple(outputs.split()), dtypes)


GATHER = (*BASIC, "bfloat16", *NARROW)
SELECT = (*BASIC, "bfloat16", "bool")
TABLE = (*FLOATS, *HALVES)
ALONG = (*BASIC, "int16", "uint8")
PUT_ATTRS = "axis reduce include_self"
OPS = {
    "scatter": signature("x index updates", "overwrite", "out", *BASIC),
    "scatter_grad": signature("index updates out_grad", "overwrite", "x_grad updates_grad", *BASIC),
    "gather": signature("x index", "axis", "out", *GATHER),
    "gather_grad": signature("x index out_grad", "axis", "x_grad", *GATHER),
    "index_select": signature("x index", "axis", "out", *SELECT),
    "index_select_grad": signature("x index out_grad", "axis", "x_grad", *SELECT),
    "index_add": signature("x index add_value", "axis", "out", *BASIC, "float16"),
    "index_add_grad": signature(
        "index add_value out_grad", "axis", "x_grad add_value_grad", *BASIC, "float16"
    ),
    "gather_nd": signature("x index", "", "out", *BASIC, *NARROW),
    "gather_nd_grad": signature("x index out_grad", "", "x_grad", *BASIC, *NARROW),
    "scatter_nd_add": signature("x index updates", "", "out", *BASIC, "uint8"),
    "scatter_nd_add_grad": signature(
        "index updates out_grad", "", "x_grad updates_grad", *BASIC, "uint8"
    ),
    "embedding": signature("index weight", "padding_idx", "out", *TABLE),
    "embedding_grad": signature("index weight out_grad", "padding_idx", "weight_grad", *TABLE),
    "take_along_axis": signature("x index", "axis", "out", *ALONG),
    "take_along_axis_grad": signature("x index out_grad", "axis", "x_grad", *ALONG),
    "put_along_axis": signature("x index values", PUT_ATTRS, "out", *ALONG),
    "put_along_axis_grad": signature(
        "x index values out out_grad", PUT_ATTRS, "x_grad values_grad", *FLOATS
    ),
    "average_accumulates": signature(
        " ".join(["param", *(f"in_{name}" for name in SUMS + COUNTERS)]),
        "average_window max_average_window min_average_window",
        " ".join(f"out_{name}" for name in SUMS + COUNTERS),
        *FLOATS,
    ),
}


@dataclass
class Case:
    """One recorded call. `shapes` lists inputs whose values are never read."""

    label: str
    attrs: Attrs
    inputs: Tensors
    outputs: Tensors = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    paddle_fault: str | None = None


# ---------------------------------------------------------------- calling Paddle


def to_paddle(array: Array) -> paddle.Tensor:
    # Paddle spells bfloat16 as uint16 on the NumPy side.
    return paddle.to_tensor(array.view(np.uint16) if array.dtype == BFLOAT16 else array)


def to_numpy(tensor: paddle.Tensor) -> Array:
    array = np.array(tensor.numpy())
    return array.view(BFLOAT16) if tensor.dtype == paddle.bfloat16 else array


def call(name: str, inputs: Tensors, attrs: Attrs) -> Tensors:
    """Run one kernel directly, without the Python wrappers around it."""
    op = OPS[name]
    args: list[Any] = [to_paddle(inputs[key]) for key in op.inputs]
    args += [attrs[key] for key in op.attrs]
    if name.startswith("embedding"):
        args.append(False)  # dense gradient
    in_place = "_" if name == "average_accumulates" else ""
    result = getattr(kernels, name + in_place)(*args)
    results = result if isinstance(result, (list, tuple)) else [result]
    return {key: to_numpy(t) for key, t in zip(op.outputs, results, strict=True)}


# ---------------------------------------------------------------- random inputs


class Source:
    """Random inputs from a stream private to one file."""

    def __init__(self, seed: int, stream: str, widths: Sequence[int]) -> None:
        self.rng = np.random.default_rng([seed, zlib.crc32(stream.encode())])
        self.widths = widths

    def between(self, low: int, high: int) -> int:
        """An integer from low to high, both included."""
        return int(self.rng.integers(low, high + 1))

    def values(self, shape: Shape, dtype: str, special: bool = False) -> Array:
        """Floats span magnitudes, so that a changed order of addition shows."""
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.4)
        if "int" in dtype:
            info = np.iinfo(dtype)
            high = min(info.max, info.max // 256 + 127)  # wide sums do not overflow
            low = -high if info.min else 0
            return np.asarray(self.rng.integers(low, high, shape)).astype(dtype)
        data = self.rng.standard_normal(shape) * 2.0 ** self.rng.integers(-6, 7, shape)
        if special:
            tiny = float(np.finfo(dtype).smallest_subnormal)
            pool = [0.0, -0.0, -0.0, np.inf, -np.inf, np.nan, tiny, -3 * tiny, 1.0]
            data = self.rng.choice(pool, shape)
        return np.asarray(data).astype(dtype)

    def index(self, form: str, size: int) -> Array:
        """An int64 index into an axis of `size` entries (at least 2)."""
        rng = self.rng
        some = rng.integers(0, size, self.between(2, 4))
        repeated = rng.permutation(np.concatenate([some, some[:1], some[:1]]))
        forms: dict[str, Any] = {
            "unique": rng.permutation(size)[: size - 1],
            "permutation": rng.permutation(size),
            "duplicates": repeated,
            "all_same": np.full(4, some[0]),
            "negative": np.array([-1, -size, *(some[:1] - size)]),
            "mixed_signs": rng.permutation([some[0], some[0] - size, some[1]]),
            "scalar": some[0],
            "negative_scalar": some[0] - size,
            "column": repeated.reshape(-1, 1),
            "matrix": rng.integers(0, size, (2, 3)),
            "empty": np.zeros(0),
            "long": rng.integers(0, size, self.between(130, 200)),
        }
        return np.asarray(forms[form], dtype=np.int64)


@dataclass(frozen=True)
class Plan:
    """What one case exercises."""

    form: str
    dtype: str
    index_dtype: str
    tail: Shape  # the axes after the indexed ones
    special: bool = False

    @property
    def label(self) -> str:
        special = " special_values" if self.special else ""
        return f"{self.form} {self.dtype}{special}"


def plans(src: Source, name: str, forms: Sequence[str], flat: bool = False) -> Iterator[Plan]:
    """Every index form with both index types, every width, every element type."""
    dtypes = OPS[name].dtypes
    index_dtypes = itertools.cycle(("int64", "int32"))
    rotating = itertools.cycle(("float32", *dtypes))
    narrow: list[Shape] = [(width,) for width in sorted(src.widths)[:3]]
    tails = itertools.cycle(narrow if flat else [*narrow, (), (2, src.between(1, 3))])
    for form, index_dtype in itertools.product(forms, ("int64", "int32")):
        tail = (src.between(1, 2),) if form == "long" else next(tails)
        dtype = "float32" if form == "long" else next(rotating)
        yield Plan(form, dtype, index_dtype, tail)
    for width in src.widths:
        yield Plan("duplicates", "float32", next(index_dtypes), (width,))
    for dtype in dtypes[1:]:
        yield Plan("duplicates", dtype, next(index_dtypes), (src.between(5, 11),))
    for dtype in FLOATS:
        yield Plan("duplicates", dtype, next(index_dtypes), (6,), special=True)
    yield Plan("duplicates", "float32", "int64", (0,))


def record(src: Source, name: str, plan: Plan, index: Array, attrs: Attrs, **shapes: Shape) -> Case:
    """Fill the op's inputs at the given shapes and run it."""
    case = Case(plan.label, attrs, {"index": index.astype(plan.index_dtype)})
    for key in OPS[name].inputs:
        if key == "index":
            continue
        if name.endswith("_grad") and key != "out_grad":
            case.shapes[key] = shapes[key]
        else:
            case.inputs[key] = src.values(shapes[key], plan.dtype, plan.special)
    unread = {key: np.zeros(shape, plan.dtype) for key, shape in case.shapes.items()}
    inputs = case.inputs | unread
    case.paddle_fault = avoid_fault(name, inputs, attrs)
    case.outputs = call(name, inputs, attrs)
    if plan.dtype in HALVES:
        case.outputs |= wide_outputs(name, inputs, attrs, case.outputs)
    return case


def wide_outputs(name: str, inputs: Tensors, attrs: Attrs, narrow: Tensors) -> Tensors:
    """Results that change when Paddle runs in float32 and is rounded once."""
    widened = {
        key: value if key == "index" else value.astype(np.float32) for key, value in inputs.items()
    }
    wide = call(name, widened, attrs)
    rounded = {key: wide[key].astype(value.dtype) for key, value in narrow.items()}
    return {
        f"{key}_wide": value
        for key, value in rounded.items()
        if value.tobytes() != narrow[key].tobytes()
    }


def avoid_fault(name: str, inputs: Tensors, attrs: Attrs) -> str | None:
    """Rewrite a call that Paddle gets wrong into an equivalent it gets right."""
    index = inputs["index"]
    if name == "index_select_grad" and (index < 0).any():
        inputs["index"] = index % inputs["x"].shape[attrs["axis"]]
        return "F2"
    if name == "gather_grad" and index.ndim == 0:
        axis = attrs["axis"] % inputs["x"].ndim
        if 0 < axis < inputs["x"].ndim - 1:
            inputs["index"] = index.reshape(1)
            inputs["out_grad"] = np.expand_dims(inputs["out_grad"], axis)
            return "F3"
    return None


# ---------------------------------------------------------------- indexing ops

UNSIGNED_FORMS = ("unique", "permutation", "duplicates", "all_same", "empty", "long")
VECTOR_FORMS = (*UNSIGNED_FORMS, "negative", "mixed_signs")
ALL_FORMS = (*VECTOR_FORMS, "column", "scalar", "negative_scalar")


def surviving_updates(index: Array, rows: int) -> Array:
    """Ask Paddle's forward scatter which update rows reach the output."""
    tags = np.arange(index.size, dtype=np.int64)
    inputs = {"x": np.full(rows, -1), "index": index.reshape(-1), "updates": tags}
    return np.isin(tags, call("scatter", inputs, {"overwrite": True})["out"])


def scatter_cases(src: Source, name: str) -> Iterator[Case]:
    for plan in plans(src, name, ALL_FORMS):
        for overwrite in (True, False):
            rows = src.between(3, 6)
            index = src.index(plan.form, rows)
            x, updates = (rows, *plan.tail), (*index.shape[:1], *plan.tail)
            attrs = {"overwrite": overwrite}
            case = record(src, name, plan, index, attrs, x=x, out_grad=x, updates=updates)
            if name == "scatter_grad" and overwrite and index.size > 1:
                lost = ~surviving_updates(index, rows)
                if lost.any():
                    exact = case.outputs["updates_grad"].copy()
                    exact[lost] = 0
                    case.outputs["updates_grad_exact"] = exact
                    case.paddle_fault = "F1"
            yield case
    for overwrite in (True, False):
        attrs, width = {"overwrite": overwrite}, src.between(2, 5)
        plan, x = Plan("no_rows", "float32", "int64", ()), (0, width)
        yield record(src, name, plan, np.zeros(0), attrs, x=x, out_grad=x, updates=x)
        if name == "scatter":
            plan = Plan("surplus_updates", "float32", "int32", ())
            index = src.index("duplicates", 4)
            updates = (index.size + 2, width)
            yield record(src, name, plan, index, attrs, x=(4, width), updates=updates)


def axis_cases(src: Source, name: str) -> Iterator[Case]:
    """gather, index_select, index_add and their gradients."""
    forms = {
        "gather": ALL_FORMS,
        "index_select": (*VECTOR_FORMS, "column"),
        "index_add": VECTOR_FORMS,
    }[name.removesuffix("_grad")]
    for plan in plans(src, name, forms):
        small = np.prod(plan.tail) <= 7 and plan.form != "long"
        leads: list[Shape] = [(2,), (3,), (2, 1), (1, 2)]
        heads: list[Shape] = [(), leads[src.between(0, 3)]] if small else [()]
        for head in heads:
            size = src.between(3, 5)
            index = src.index(plan.form, size)
            x, picked = (*head, size, *plan.tail), (*head, *index.shape[:1], *plan.tail)
            attrs = {"axis": len(head) - len(x) * src.between(0, 1)}
            grad = x if name == "index_add_grad" else picked
            yield record(src, name, plan, index, attrs, x=x, add_value=picked, out_grad=grad)


def nd_cases(src: Source, name: str) -> Iterator[Case]:
    """gather_nd, scatter_nd_add and their gradients."""
    forms = (*ALL_FORMS, "matrix")
    depth_zero = Plan("depth_zero", "float32", "int64", (2, src.between(2, 5)))
    for plan in (*plans(src, name, forms), depth_zero):
        if plan is depth_zero:
            head: Shape = ()
            index = np.zeros((src.between(2, 3), 0))
        else:
            depth = src.between(1, 3) if np.prod(plan.tail) <= 7 else 1
            head = tuple(src.between(2, 5 if depth == 1 else 3) for _ in range(depth))
            flat = src.index(plan.form, int(np.prod(head)))
            index = np.stack(np.unravel_index(flat % np.prod(head), head), axis=-1)
            index -= np.expand_dims(flat < 0, -1) * np.array(head)
            if plan.form == "mixed_signs":
                index = index % head - src.rng.integers(0, 2, index.shape) * head
        x, picked = (*head, *plan.tail), (*index.shape[:-1], *plan.tail)
        grad = x if name == "scatter_nd_add_grad" else picked
        yield record(src, name, plan, index, {}, x=x, updates=picked, out_grad=grad)


def embedding_cases(src: Source, name: str) -> Iterator[Case]:
    forms = (*UNSIGNED_FORMS, "column", "scalar", "matrix")
    for plan in plans(src, name, forms, flat=True):
        for padded in (False, True) if plan.tail[0] <= 33 else (True,):
            rows = src.between(3, 6)
            index = src.index(plan.form, rows)
            padding = int(index.flat[-1]) if index.size else 0
            attrs = {"padding_idx": padding if padded else -1}
            weight, grad = (rows, *plan.tail), (*index.shape, *plan.tail)
            yield record(src, name, plan, index, attrs, weight=weight, out_grad=grad)


def element_index(src: Source, form: str, x: Shape, axis: int) -> Array:
    """An index of the rank of `x`, with a value for each element."""
    shape = list(x)
    shape[axis] = {"empty": 0, "long": src.between(130, 200)}.get(form, src.between(2, 7))
    if form == "smaller":
        shape = [n if at == axis else max(n - 1, 1) for at, n in enumerate(shape)]
    index = src.rng.integers(-x[axis] if form == "negative" else 0, x[axis], shape)
    if form == "broadcast":
        once = tuple(slice(None if at == axis else 1) for at in range(len(x)))
        index = np.broadcast_to(index[once], shape)
    return np.array(index, dtype=np.int64)


def along_attrs(name: str, plan: Plan) -> Iterator[Attrs]:
    """The reductions that mean the same in Paddle, for this plan."""
    if name.startswith("take"):
        yield {}
        return
    yield {"reduce": "assign", "include_self": True}
    yield {"reduce": "add", "include_self": True}
    if plan.special:
        return
    yield {"reduce": "add", "include_self": False}
    reductions = ["mean"] * (plan.dtype in FLOATS) + ["amax", "amin"] * (plan.dtype in BASIC)
    for reduce, include_self in itertools.product(reductions, (True, False)):
        yield {"reduce": reduce, "include_self": include_self}


def along_cases(src: Source, name: str) -> Iterator[Case]:
    """take_along_axis, put_along_axis and their gradients."""
    forms = ("negative", "smaller", "broadcast", "empty", "long")
    for plan in plans(src, name, forms):
        if np.prod(plan.tail) > 33:
            continue
        for extra in along_attrs(name, plan):
            head = (src.between(2, 3),) * src.between(0, int(plan.form != "long"))
            x, axis = (*head, src.between(3, 5), *plan.tail), len(head)
            index, attrs = element_index(src, plan.form, x, axis), {"axis": axis, **extra}
            case = Case(plan.label, attrs, {"index": index.astype(plan.index_dtype)})
            grad = index.shape if name.startswith("take") else x
            for key, shape in [("x", x), ("values", index.shape), ("out_grad", grad)]:
                if key in OPS[name].inputs:
                    case.inputs[key] = src.values(shape, plan.dtype, plan.special)
            given = dict(case.inputs)
            if plan.form == "negative" and name == "put_along_axis_grad":
                given["index"], case.paddle_fault = given["index"] % x[axis], "F11"
            if "out" in OPS[name].inputs:
                given["out"] = case.inputs["out"] = call("put_along_axis", given, attrs)["out"]
            case.outputs = call(name, given, attrs)
            yield case


# ---------------------------------------------------------------- averaging


@dataclass(frozen=True)
class Run:
    """A trajectory: window attributes, starting counters and length."""

    label: str
    rate: float
    min_window: int
    max_window: int
    counters: tuple[int, int, int]  # in the order of COUNTERS
    steps: int

    @property
    def attrs(self) -> Attrs:
        return {
            "average_window": self.rate,
            "min_average_window": self.min_window,
            "max_average_window": self.max_window,
        }


def rounding_runs(src: Source) -> Iterator[Run]:
    """Restarts that move by a step if the window is not computed in float32."""
    for label, widen in (("rate", float), ("product", lambda r: float(np.float32(r)))):
        found = [
            (rate, updates, window)
            for rate in (k / 100 for k in range(1, 100))
            for updates in range(10, 400, 10)
            if (window := int(np.float32(updates) * np.float32(rate))) > 3
            and window != int(updates * widen(rate))
        ]
        for pick in src.rng.choice(len(found), 2, replace=False):
            rate, updates, window = found[pick]
            other = int(updates * widen(rate))
            start = (min(window, other) - 1, 5, updates - 1)
            yield Run(f"float32_{label}", rate, 1, 1000, start, 3)
    big = 2**24 + 4 * src.between(1, 1000) + 1  # rounds down as a float32
    yield Run("float32_counter", 1.0, 1, 2**40, (big - 2, 5, big - 1), 3)


def runs(src: Source) -> Iterator[Run]:
    n, lead, zero = src.between(3, 5), src.between(2, 4), (0, 0, 0)
    near, later = FOLD_PERIOD - lead, FOLD_PERIOD * src.between(2, 9) - lead
    yield Run("no_restart", 0.15, 10000, 10000, zero, 6)
    yield Run("fixed_window", 0.15, n, n, zero, 2 * n + 2)
    yield Run("growing_window", src.between(30, 60) / 100, 2, 100, zero, 24)
    yield Run("capped_window", 0.9, 1, n, (0, 2, 50), 2 * n + 1)
    yield Run("zero_rate", 0.0, n, 100, zero, 2 * n + 1)
    yield Run("restart_every_step", 0.5, 0, 0, zero, 4)
    yield Run("fold", 1.0, 10**5, 10**6, (near, 0, near), lead + 3)
    yield Run("later_fold", 1.0, 10**6, 10**6, (900, 77, later), lead + 3)
    yield Run("fold_with_restart", 0.5, 20, 20, (20 - lead, 20, near), lead + 3)
    yield Run("fold_then_restart", 0.5, 20, 20, (18 - lead, 20, near), lead + 4)
    yield Run("restart_then_fold", 0.5, 20, 20, (19, 20, near), lead + 3)
    yield from rounding_runs(src)


def trajectories(src: Source) -> Iterator[tuple[Run, Tensors]]:
    """Each run with its parameter values (one row a step) and starting state."""
    shapes: list[Shape] = [(width,) for width in sorted(src.widths)[:3]] + [(2, 2)]
    rotating = itertools.cycle(shapes)
    jobs = [(run, dtype, next(rotating)) for run in runs(src) for dtype in FLOATS]
    both = Run("fold_then_restart", 0.5, 9, 9, (6, 9, FOLD_PERIOD - 2), 4)
    jobs += [(both, "float32", (width,)) for width in sorted(src.widths)[3:]]
    jobs += [(both, "float32", ()), (both, "float32", (0,))]
    for run, dtype, shape in jobs:
        inputs = {"params": src.values((run.steps, *shape), dtype)}
        for name in SUMS:
            fresh = run.counters[2] == 0
            start = np.zeros(shape, dtype) if fresh else src.values(shape, dtype)
            inputs[f"in_{name}"] = start
        for name, count in zip(COUNTERS, run.counters, strict=True):
            inputs[f"in_{name}"] = np.array([count], np.int64)
        yield run, inputs


def stack(history: Sequence[Tensors]) -> Tensors:
    return {key: np.stack([step[key] for step in history]) for key in history[0]}


def accumulate_cases(src: Source, name: str) -> Iterator[Case]:
    for run, inputs in trajectories(src):
        state, history = inputs, []
        for param in inputs["params"]:
            outputs = call(name, state | {"param": np.asarray(param)}, run.attrs)
            state = {"in" + key.removeprefix("out"): v for key, v in outputs.items()}
            history.append(outputs)
        label = f"{run.label} {inputs['params'].dtype}"
        yield Case(label, run.attrs, inputs, stack(history))


def model_average_cases(src: Source, _name: str) -> Iterator[Case]:
    for run, inputs in trajectories(src):
        params = inputs["params"]
        if params.ndim == 1 or params.size == 0:
            continue
        param = paddle.create_parameter(params.shape[1:], params.dtype.type)
        average = paddle.incubate.ModelAverage(run.rate, [param], run.min_window, run.max_window)
        param.sum().backward()  # step() passes over parameters with no gradient
        average.step()  # creates the state, which is then overwritten
        state = average.state_dict()
        for key in SUMS + COUNTERS:
            state[f"{param.name}_{key}_0"].set_value(inputs[f"in_{key}"])
        history = []
        for value in params:
            param.set_value(value)
            average.step()
            with average.apply():
                applied = to_numpy(param)
            history.append({"applied": applied, "restored": to_numpy(param)})
        case = Case(f"{run.label} {params.dtype}", run.attrs, inputs, stack(history))
        case.paddle_fault = "F5" if params.dtype == np.float64 else None
        yield case


# ---------------------------------------------------------------- refusals


def bad_calls(src: Source) -> Iterator[tuple[str, str, Tensors, Attrs]]:
    """Valid calls with one thing broken, as (op, label, inputs, attrs)."""
    rows, width = src.between(3, 6), src.between(2, 4)

    def zeros(*shape: int, dtype: str = "float32") -> Array:
        return np.zeros(shape, dtype)

    def ints(value: Any, dtype: str = "int64") -> Array:
        return np.array(value, dtype)

    table, row = zeros(rows, width), zeros(1, width)
    high, low = {"index": ints([rows])}, {"index": ints([-rows - 1])}
    edits: dict[str, dict[str, Any]] = {
        "index_too_high": high,
        "index_too_low": low,
        "index_too_high_adding": high | {"overwrite": False},
        "index_too_low_adding": low | {"overwrite": False},
        "index_too_high_inner_axis": {"index": ints([width]), "axis": 1},
        "index_negative": {"index": ints([-2])},
        "index_int16": {"index": ints([0], "int16")},
        "index_float32": {"index": zeros(1)},
        "index_scalar": {"index": ints(0)},
        "index_column": {"index": ints([[0]])},
        "index_two_columns": {"index": ints([[0, 1]])},
        "index_rank_3": {"index": ints([[[0]]])},
        "tuple_too_high": {"index": ints([[rows]])},
        "tuple_too_low": {"index": ints([[-rows - 1]])},
        "tuple_too_long": {"index": ints([[0, 0, 0]])},
        "too_few_rows": {"index": ints([0, 1])},
        "too_many_rows": {"updates": zeros(2, width)},
        "wrong_width": dict.fromkeys(("updates", "add_value"), zeros(1, width + 1)),
        "wrong_rank": dict.fromkeys(("updates", "add_value"), zeros(width)),
        "mixed_dtypes": dict.fromkeys(
            ("updates", "add_value", "in_sum_1"), zeros(1, width, dtype="float64")
        ),
        "axis_too_high": {"axis": 2},
        "axis_too_low": {"axis": -3},
        "weight_rank_3": {"weight": zeros(rows, width, 2)},
        "min_above_max": {"min_average_window": 11},
        "counter_int32": {"in_num_updates": ints([0], "int32")},
    }
    bounds, shapes = "index_too_high index_too_low", "wrong_width wrong_rank"
    ranks, axes = "index_two_columns index_rank_3", "axis_too_high axis_too_low"
    tuples = "tuple_too_high tuple_too_low"
    chosen = {
        "scatter": f"{bounds} index_too_high_adding index_too_low_adding index_int16 "
        f"index_float32 index_scalar {ranks} too_few_rows {shapes} mixed_dtypes",
        "scatter_grad": f"index_int16 index_float32 {ranks}",
        "gather": f"{bounds} index_too_high_inner_axis index_int16 {ranks} axis_too_high",
        "gather_grad": bounds,
        "index_select": f"{bounds} index_int16 index_scalar {ranks} {axes}",
        "index_add": f"{bounds} index_int16 index_scalar index_column too_few_rows "
        f"{shapes} mixed_dtypes {axes}",
        "gather_nd": f"{tuples} tuple_too_long index_scalar",
        "gather_nd_grad": tuples,
        "scatter_nd_add": f"{tuples} tuple_too_long index_scalar too_many_rows "
        f"{shapes} mixed_dtypes",
        "scatter_nd_add_grad": tuples,
        "embedding": "index_too_high index_negative index_int16 weight_rank_3",
        "embedding_grad": "index_too_high index_negative index_int16",
        "take_along_axis": tuples,
        "put_along_axis": tuples,
        "average_accumulates": "min_above_max counter_int32 mixed_dtypes",
    }
    for name, op in OPS.items():
        scatters = name.startswith(("scatter", "index_add"))
        valid: dict[str, Any] = {
            "index": ints([[0]] if "_nd" in name or "_along_" in name else [0]),
            "out_grad": table if scatters or name.startswith("put") else row,
            **dict.fromkeys(("x", "weight", "out"), table),
            **dict.fromkeys(("updates", "add_value", "param", "values"), row),
            **{f"in_{key}": row for key in SUMS},
            **{f"in_{key}": ints([0]) for key in COUNTERS},
            "overwrite": True,
            "axis": 0,
            "reduce": "add",
            "include_self": True,
            "padding_idx": -1,
            **Run("", 0.5, 2, 10, (0, 0, 0), 0).attrs,
        }
        call(name, valid, valid)  # the unbroken call must pass
        broken = {label: edits[label] for label in chosen.get(name, "").split()}
        for dtype in HALVES:
            if dtype not in op.dtypes and not name.endswith("_axis_grad"):
                broken[f"no_{dtype}_kernel"] = {
                    key: valid[key].astype(dtype)
                    for key in op.inputs
                    if valid[key].dtype == np.float32
                }
        for label, edit in broken.items():
            args = valid | edit
            inputs = {key: args[key] for key in op.inputs}
            yield name, label, inputs, {key: args[key] for key in op.attrs}


def describe(array: Array) -> Attrs:
    entry: Attrs = {"dtype": array.dtype.name, "shape": array.shape}
    if array.dtype.kind == "i":
        entry["values"] = array.ravel().tolist()
    return entry


def refusals(src: Source) -> Iterator[Attrs]:
    for name, label, inputs, attrs in bad_calls(src):
        try:
            call(name, inputs, attrs)
        except (ValueError, IndexError, RuntimeError) as error:
            kind = re.search(r"\(([A-Z][A-Za-z]+)\) ", str(error))
            if kind is None:
                raise
            yield {
                "op": name,
                "label": label,
                "kind": kind.group(1),
                "attrs": attrs,
                "inputs": {key: describe(value) for key, value in inputs.items()},
            }
        else:
            raise AssertionError(f"Paddle accepted {name}: {label}")


# ---------------------------------------------------------------- output

Generator = Callable[[Source, str], Iterator[Case]]
FAMILIES: dict[str, Generator] = {
    "scatter": scatter_cases,
    "gather": axis_cases,
    "index_select": axis_cases,
    "index_add": axis_cases,
    "gather_nd": nd_cases,
    "scatter_nd_add": nd_cases,
    "embedding": embedding_cases,
    "take_along_axis": along_cases,
    "put_along_axis": along_cases,
    "average_accumulates": accumulate_cases,
    "model_average": model_average_cases,
}


def write_cases(path: Path, name: str, seed: int, cases: Sequence[Case]) -> None:
    tensors: Tensors = {}
    entries = []
    for number, case in enumerate(cases):
        key = f"case{number:03}"
        for role, array in (case.inputs | case.outputs).items():
            tensors[f"{key}/{role}"] = np.array(array, order="C")
        entry: Attrs = {"name": key, "label": case.label, "attrs": case.attrs}
        if case.shapes:
            entry["shapes"] = case.shapes
        if case.paddle_fault:
            entry["paddle_fault"] = case.paddle_fault
        entries.append(entry)
    manifest = {
        "format": FORMAT_VERSION,
        "op": name,
        "paddle": paddle.__version__,
        "seed": seed,
        "cases": entries,
    }
    # A single key, because the order of several is not stable between runs.
    save_file(tensors, path, {"manifest": json.dumps(manifest, separators=(",", ":"))})
    path.chmod(0o644)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--seed", type=int, required=True, metavar="N")
    parser.add_argument("--widths", type=int, nargs="+", default=DEFAULT_WIDTHS, help="row widths")
    args = parser.parse_args()

    paddle.set_device("cpu")
    args.out.mkdir(parents=True, exist_ok=True)
    for name in (*OPS, "model_average"):
        generate = FAMILIES[name.removesuffix("_grad")]
        cases = list(generate(Source(args.seed, name, args.widths), name))
        path = args.out / f"{name}.safetensors"
        write_cases(path, name, args.seed, cases)
        print(f"{path.name}: {len(cases)} cases, {path.stat().st_size} bytes")

    refused = list(refusals(Source(args.seed, "refusals", args.widths)))
    lines = ",\n".join(json.dumps(entry) for entry in refused)
    (args.out / "refusals.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")
    print(f"refusals.json: {len(refused)} entries")


if __name__ == "__main__":
    main()
