"""Exports: checkpoints, and the protocol by which libraries take part in them."""

from tapeflow._api.export import Export

_BOTH = ("train", "compat.v1.train")

EXPORTS = [
    Export("_formats.checkpoints.checkpoint", into=_BOTH, names="Checkpoint CheckpointOptions"),
    Export("_formats.checkpoints.checkpoint", into=("train.experimental",), names="PythonState"),
    Export("_formats.checkpoints.manager", into=_BOTH, names="CheckpointManager"),
    Export(
        "_formats.checkpoints.sharding",
        into=("train.experimental",),
        names="MaxShardSizePolicy ShardByTaskPolicy ShardableTensor ShardingCallback",
    ),
    Export(
        "_formats.checkpoints.folders",
        into=_BOTH,
        names="checkpoints_iterator get_checkpoint_state latest_checkpoint",
    ),
    Export(
        "_formats.checkpoints.folders",
        into=("compat.v1.train",),
        names="""
            checkpoint_exists generate_checkpoint_state_proto get_checkpoint_mtimes
            remove_checkpoint update_checkpoint_state
        """,
    ),
    Export(
        "_formats.checkpoints.inspecting",
        into=_BOTH,
        names="list_variables load_checkpoint load_variable",
    ),
    Export(
        "_formats.checkpoints.inspecting", into=("train",), names="CheckpointView TrackableView"
    ),
    Export(
        "_formats.checkpoints.inspecting",
        into=("compat.v1.train",),
        names="NewCheckpointReader=CheckpointReader",
    ),
    Export(
        "_core.trackable",
        into=("__internal__.tracking",),
        names="""
            AutoTrackable Trackable TrackableDataStructure TrackableReference
            no_automatic_dependency_tracking sticky_attribute_assignment wrap
        """,
    ),
    Export(
        "_core.trackable",
        into=("python.trackable.data_structures",),
        names="ListWrapper NoDependency _DictWrapper",
    ),
]
