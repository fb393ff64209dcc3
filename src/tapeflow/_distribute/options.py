"""The plain settings and descriptions that programs exchange with a strategy."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any


class ReduceOp(enum.Enum):
    """How the replicas' values are combined."""

    SUM = "SUM"
    MEAN = "MEAN"


def as_reduce_op(value: Any) -> ReduceOp:
    return ReduceOp(value.upper() if isinstance(value, str) else value)


class CommunicationImplementation(enum.Enum):
    """A hint about the algorithm of collectives, which MPI chooses for itself."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


@dataclasses.dataclass
class CommunicationOptions:
    """The most bytes in one message, and how long to wait for the other workers.

    0 and None stand for the strategy's setting, or else for the default.
    """

    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO

    def __post_init__(self) -> None:
        for name in ("bytes_per_pack", "timeout_seconds"):
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"`{name}` must not be negative, but is {getattr(self, name)}.")
        self.implementation = CommunicationImplementation(self.implementation)

    def merge(self, options: CommunicationOptions | None) -> CommunicationOptions:
        """Returns these options with the others, which win where both are set."""
        if options is None:
            return self
        is_chosen = options.implementation is not CommunicationImplementation.AUTO
        return CommunicationOptions(
            options.bytes_per_pack or self.bytes_per_pack,
            options.timeout_seconds or self.timeout_seconds,
            options.implementation if is_chosen else self.implementation,
        )


class CrossDeviceOps:
    """A hint about the route of a sum between devices. Every route gives the same sum."""


@dataclasses.dataclass
class ReductionToOneDevice(CrossDeviceOps):
    """Asks for sums on one device. `accumulation_fn` adds a list of tensors."""

    reduce_to_device: Any = None
    accumulation_fn: Any = None


@dataclasses.dataclass
class _Packing(CrossDeviceOps):
    num_packs: int = 1

    def __post_init__(self) -> None:
        if self.num_packs < 0:
            raise ValueError(f"`num_packs` must not be negative, but is {self.num_packs}.")


class NcclAllReduce(_Packing):
    """Asks for NVIDIA's collectives."""


class HierarchicalCopyAllReduce(_Packing):
    """Asks for sums along a tree of devices."""


class InputReplicationMode(enum.Enum):
    """Whether a dataset function is called for each worker, or for each replica."""

    PER_WORKER = "PER_WORKER"
    PER_REPLICA = "PER_REPLICA"


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """Settings for a distributed dataset. All but the replication mode are hints."""

    experimental_fetch_to_device: bool | None = None
    experimental_replication_mode: InputReplicationMode = InputReplicationMode.PER_WORKER
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """Hints for TPUs."""

    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


@dataclasses.dataclass(frozen=True)
class InputContext:
    """Tells a dataset function which of the pipelines it is making."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        if global_batch_size % self.num_replicas_in_sync:
            raise ValueError(
                f"A `global_batch_size` of {global_batch_size} cannot be divided evenly among "
                f"{self.num_replicas_in_sync} replicas."
            )
        return global_batch_size // self.num_replicas_in_sync


@dataclasses.dataclass(frozen=True)
class ValueContext:
    """Tells a value function which replica it is making a value for."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1
