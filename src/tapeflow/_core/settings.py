"""Process-wide switches, and the `tf.config` functions that set them."""

from __future__ import annotations

import operator
import os


class _Settings:
    run_functions_eagerly = False
    op_determinism = False
    shares_memory = False  # whether other libraries hold some tensors' memory, and might reuse it
    filters_tracebacks = True
    has_started = False  # whether a tensor has been made or a device used
    intra_op_threads = 0  # 0 means one for each CPU that the process may use
    inter_op_threads = 0


settings = _Settings()


def jit_mode() -> str:
    mode = os.environ.get("TAPEFLOW_JIT") or "auto"
    if mode not in ("auto", "always", "never"):
        raise ValueError(f"TAPEFLOW_JIT must be auto, always or never, not {mode!r}.")
    return mode


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `tf.function` call its Python function directly, which helps in debugging."""
    settings.run_functions_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return settings.run_functions_eagerly


def enable_op_determinism() -> None:
    """Makes a program give the same bits on each run on one machine.

    Kernels are always reproducible, but NumPy's and the compiled ones round differently. This makes
    the call at which a function changes over independent of what the disk cache holds, and keeps
    eager ops on NumPy.
    """
    settings.op_determinism = True


def enable_traceback_filtering() -> None:
    """Permits tracebacks without the runtime's own frames. Ours are few, and are always shown."""
    settings.filters_tracebacks = True


def disable_traceback_filtering() -> None:
    settings.filters_tracebacks = False


def is_traceback_filtering_enabled() -> bool:
    return settings.filters_tracebacks


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Limits the threads that share one compiled kernel. 0 means one for each CPU."""
    settings.intra_op_threads = _thread_count(num_threads)


def get_intra_op_parallelism_threads() -> int:
    return settings.intra_op_threads


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Limits how many of a function's ops run at once. They run one at a time, within any limit."""
    settings.inter_op_threads = _thread_count(num_threads)


def get_inter_op_parallelism_threads() -> int:
    return settings.inter_op_threads


def _thread_count(value: int) -> int:
    if operator.index(value) < 0:
        raise ValueError(f"A number of threads cannot be negative, but got {value}.")
    return operator.index(value)
