"""Keeps `torch.compile` out of the Python that the dispatcher and autograd call.

Inside a compiled function some calls run eagerly, `backward()` among them, and Dynamo compiles each
frame of Python that they reach. It would cut a kernel into graphs, and warn of every native call.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])
_frames = torch._C._dynamo.eval_frame


def untraced(function: _Function) -> _Function:
    """Dynamo starts no trace at this function, nor at any that it calls.

    Unlike `torch.compiler.disable`, it adds nothing to a call, and needs no import of Dynamo.
    """
    skip = _frames._FrameAction.SKIP
    _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, skip))
    return function
