"""Python's DLPack protocol over the probe library, whose path is the script's first argument."""

from __future__ import annotations

import ctypes
import sys
import unittest
from ctypes import byref, c_bool, c_char_p, c_float, c_int32, c_size_t, c_ssize_t, c_void_p
from typing import Any

NO_STREAM = -sys.maxsize - 1
# A capsule keeps the address of its name, so the names live here. The key is `is_legacy`.
FRESH = {False: b"dltensor_versioned", True: b"dltensor"}
USED = {False: b"used_dltensor_versioned", True: b"used_dltensor"}

# `CDLL` lets go of the GIL for each call, so a deleter has to take it.
library = ctypes.CDLL(sys.argv[1])


def capsule_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = capsule_function("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, c_void_p)
open_capsule = capsule_function("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)
rename_capsule = capsule_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, c_char_p)


class ScullError(Exception):
    pass


def call(name: str, *arguments: Any) -> None:
    function = getattr(library, f"probe_{name}")
    function.restype = c_char_p
    if error := function(*arguments):
        raise ScullError(error.decode())


def fetch(kind: Any, name: str, *arguments: Any) -> Any:
    result = kind()
    call(name, *arguments, byref(result))
    return result


def as_stream(stream: int | None) -> c_ssize_t:
    return c_ssize_t(NO_STREAM if stream is None else stream)


class Tensor:
    """One of Scull's. An export gives it up."""

    def __init__(self, box: c_void_p) -> None:
        self.box: c_void_p | None = box
        self.exports_legacy = False

    def __del__(self) -> None:
        if self.box:
            call("drop_tensor", self.box)

    def address(self) -> int:
        return int(fetch(ctypes.c_uint64, "address", self.box).value)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = fetch(c_int32 * 2, "device", self.box)
        return kind, number

    def __dlpack__(self, *, stream: int | None = None, max_version: Any = None, **_: Any) -> Any:
        is_legacy = self.exports_legacy or max_version is None
        box, self.box = self.box, None
        assert box, "the tensor was exported already"
        managed = fetch(c_void_p, "export", box, as_stream(stream), c_bool(is_legacy))
        # It has no destructor, since every test consumes it.
        return new_capsule(managed, FRESH[is_legacy], None)


class Capsule:
    """A tensor that has been exported already."""

    def __init__(self, managed: c_void_p, device: tuple[int, int]) -> None:
        self.managed, self.device = managed, device

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, **_: Any) -> Any:
        return new_capsule(self.managed, FRESH[False], None)


class Context:
    def __init__(self, box: c_void_p) -> None:
        self.box = box

    def __del__(self) -> None:
        call("drop_context", self.box)

    @staticmethod
    def cpu() -> Context:
        return Context(fetch(c_void_p, "cpu"))

    @staticmethod
    def gpu(stream: int | None = None) -> Context:
        return Context(fetch(c_void_p, "gpu", as_stream(stream)))

    def stream_argument(self) -> int | None:
        stream = int(fetch(c_ssize_t, "stream_argument", self.box).value)
        return None if stream == NO_STREAM else stream

    def synchronize(self) -> None:
        call("synchronize", self.box)

    def consume(self, array: Any, is_legacy: bool) -> c_void_p:
        version = None if is_legacy else (1, 0)
        capsule = array.__dlpack__(stream=self.stream_argument(), max_version=version)
        managed = c_void_p(open_capsule(capsule, FRESH[is_legacy]))
        rename_capsule(capsule, USED[is_legacy])
        return managed

    def increment_and_transpose(self, array: Any) -> Capsule:
        managed = fetch(c_void_p, "increment_and_transpose", self.box, self.consume(array, False))
        return Capsule(managed, array.__dlpack_device__())

    def take(self, array: Any, is_legacy: bool = False) -> Tensor:
        managed = self.consume(array, is_legacy)
        tensor = Tensor(fetch(c_void_p, "import", self.box, managed, c_bool(is_legacy)))
        tensor.exports_legacy = is_legacy
        return tensor

    def fill(self, tensor: Tensor, value: float) -> Tensor:
        call("fill", self.box, tensor.box, c_float(value))
        return tensor

    def full(self, length: int, value: float) -> Tensor:
        return self.fill(Tensor(fetch(c_void_p, "empty", self.box, c_size_t(length))), value)

    def pin(self, tensor: Tensor) -> Tensor:
        return Tensor(fetch(c_void_p, "pin", self.box, tensor.box))

    def embedding(self, weight: Tensor, index: Tensor) -> Tensor:
        return Tensor(fetch(c_void_p, "embedding", self.box, weight.box, index.box))


def main() -> None:
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]], verbosity=2)
