"""Exports: distribution strategies."""

from tapeflow._api.export import Export

_MAIN, _EXPERIMENTAL = ("distribute",), ("distribute.experimental",)

EXPORTS = [
    Export("_ops.variables", into=("",), names="variable_creator_scope"),
    Export(
        "_distribute.roles",
        into=_MAIN,
        names="""
            experimental_set_strategy get_replica_context get_strategy has_strategy
            in_cross_replica_context
        """,
    ),
    Export(
        "_distribute.roles",
        into=("__internal__.distribute",),
        names="strategy_supports_no_merge_call",
    ),
    Export(
        "_distribute.roles", into=("__internal__.distribute.interim",), names="maybe_merge_call"
    ),
    Export("_distribute.strategy", into=_MAIN, names="Strategy"),
    Export("_distribute.extended", into=_MAIN, names="StrategyExtended"),
    Export("_distribute.replica_context", into=_MAIN, names="ReplicaContext"),
    Export("_distribute.local", into=_MAIN, names="MirroredStrategy OneDeviceStrategy"),
    Export("_distribute.local", into=_MAIN + _EXPERIMENTAL, names="TPUStrategy"),
    Export("_distribute.workers", into=_MAIN, names="MultiWorkerMirroredStrategy"),
    Export(
        "_distribute.workers",
        into=_EXPERIMENTAL,
        names="MultiWorkerMirroredStrategy=OlderMultiWorkerMirroredStrategy",
    ),
    Export("_distribute.inputs", into=_MAIN, names="DistributedDataset DistributedIterator"),
    Export("_distribute.values", into=_MAIN, names="DistributedValues"),
    Export(
        "_distribute.values",
        into=("types.experimental.distributed", "python.distribute.values"),
        names="Mirrored PerReplica",
    ),
    Export(
        "_distribute.options",
        into=_MAIN,
        names="""
            CrossDeviceOps HierarchicalCopyAllReduce InputContext InputOptions InputReplicationMode
            NcclAllReduce ReduceOp ReductionToOneDevice RunOptions
        """,
    ),
    Export(
        "_distribute.options",
        into=_EXPERIMENTAL,
        names="""
            CommunicationImplementation CommunicationOptions ValueContext
            CollectiveCommunication=CommunicationImplementation CollectiveHints=CommunicationOptions
        """,
    ),
    Export("_distribute.resolvers", into=("train",), names="ClusterSpec"),
    Export(
        "_distribute.resolvers",
        into=("distribute.cluster_resolver",),
        names="ClusterResolver SimpleClusterResolver TFConfigClusterResolver",
    ),
]
