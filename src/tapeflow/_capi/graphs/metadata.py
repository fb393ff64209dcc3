"""Ready-made options for sessions and runs, and the timings of an eager context."""

from __future__ import annotations

from tapeflow._capi.contexts import Context
from tapeflow._capi.graphs.ports import new_buffer, put
from tapeflow._capi.headers import EAGER, EXPERIMENTAL
from tapeflow._capi.objects import Pointer
from tapeflow._formats.graphs.watching import add_timing
from tapeflow._protos import messages


@EXPERIMENTAL.function(
    """TF_Buffer* TF_CreateConfig(unsigned char enable_xla_compilation,
    unsigned char gpu_memory_allow_growth, unsigned int num_cpu_devices)"""
)
def _create_config(
    enable_xla_compilation: int, gpu_memory_allow_growth: int, num_cpu_devices: int
) -> Pointer:
    """Returns a serialized ConfigProto with these settings, in a buffer that the caller deletes."""
    optimizer = {"global_jit_level": "ON_1" if enable_xla_compilation else "OFF"}
    config = messages.config.ConfigProto(
        device_count={"CPU": num_cpu_devices},
        inter_op_parallelism_threads=1,
        gpu_options={"allow_growth": bool(gpu_memory_allow_growth)},
        graph_options={"optimizer_options": optimizer},
    )
    return new_buffer(config)


@EXPERIMENTAL.function("TF_Buffer* TF_CreateRunOptions(unsigned char enable_full_trace)")
def _create_run_options(enable_full_trace: int) -> Pointer:
    """Returns a serialized RunOptions, in a buffer that the caller deletes."""
    level = "FULL_TRACE" if enable_full_trace else "NO_TRACE"
    return new_buffer(messages.config.RunOptions(trace_level=level))


@EAGER.function("void TFE_ContextEnableRunMetadata(TFE_Context* ctx)")
def _enable(ctx: Context) -> None:
    """Has the context keep the time that each TFE_Execute takes."""
    ctx.timings = ctx.timings or []


@EAGER.function("void TFE_ContextDisableRunMetadata(TFE_Context* ctx)")
def _disable(ctx: Context) -> None:
    """Stops that, and drops the times that were not exported."""
    ctx.timings = None


@EAGER.function(
    "void TFE_ContextExportRunMetadata(TFE_Context* ctx, TF_Buffer* buf, TF_Status* status)"
)
def _export(ctx: Context, buf: Pointer) -> None:
    """Waits for this thread's ops, and moves the times so far into a RunMetadata in the buffer."""
    if failure := ctx.choices.executor.drain():
        raise failure
    metadata, timings = messages.config.RunMetadata(), ctx.timings or []
    taken = timings[:]
    del timings[: len(taken)]
    stats = metadata.step_stats.dev_stats.add(device=ctx.core.host.name) if taken else None
    for name, start, spent, thread in taken:
        add_timing(stats, name, name, start, spent, thread)
    put(buf, metadata)
