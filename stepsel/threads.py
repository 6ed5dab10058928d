"""Keeps BLAS from competing with stepsel's own threads and processes."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Once woken, BLAS threads spin for a tenth of a second, and their count can change a result's last digits."""
    return _controller().limit(limits=1, user_api="blas")
