"""Kernel fusion for the simulators, whose elementwise operations are otherwise bound by GPU memory bandwidth."""

from collections.abc import Callable
from functools import cache, wraps
from importlib.util import find_spec
from typing import Concatenate

import torch
from torch import Tensor

_HAS_TRITON = find_spec("triton") is not None  # PyTorch for Windows comes without it


def compile_on_gpu[**P, R](function: Callable[Concatenate[Tensor, P], R]) -> Callable[Concatenate[Tensor, P], R]:
    """Run `function` through `torch.compile` when its first argument is on a GPU."""
    get_compiled = cache(lambda: torch.compile(function, dynamic=False))

    @wraps(function)
    def dispatch(first: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return (get_compiled() if first.is_cuda and _HAS_TRITON else function)(first, *args, **kwargs)

    return dispatch
