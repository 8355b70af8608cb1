import logging
import resource
from contextlib import contextmanager


@contextmanager
def card_without_space():
    """The kernel refuses every write to a file."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    logging.disable()  # pytest keeps standard error in a file.
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        logging.disable(logging.NOTSET)
