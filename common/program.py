"""What every pulsegate process does first and last."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pulsegate.common.errors import InputError


@contextmanager
def as_program(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Enter it before numpy is imported. An `InputError` becomes its message and exit status 2."""
    # Our matrices are small, so further threads would only spin. Several cores are used by processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects come from imports and live to the end, so there is little garbage to search for.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        yield
    except InputError as error:
        print(f"pulsegate: {reword(str(error))}", file=sys.stderr)
        sys.exit(2)
