"""Keeping the garbage collector out of a command's start."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting() -> Iterator[None]:
    """For imports. Modules last as long as the process, so what they are made of is not searched
    for garbage: not meanwhile, not later, and not on the way out."""
    gc.disable()
    modules = len(sys.modules)
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()
