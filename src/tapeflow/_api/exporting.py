"""Exports: writing SavedModels and graphs."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_formats.saving.save", into=("saved_model",), names="save"),
    Export("_formats.saving.assets", into=("saved_model",), names="Asset"),
    Export("_formats.saving.options", into=("saved_model",), names="SaveOptions"),
    Export("_formats.saving.options", into=("saved_model.experimental",), names="VariablePolicy"),
    Export(
        "_library.trackable_resource",
        into=("saved_model.experimental",),
        names="TrackableResource",
    ),
    Export("_formats.exporting.graphs", into=("io",), names="write_graph"),
    Export(
        "_formats.exporting.freezing",
        into=("python.framework.convert_to_constants",),
        names="convert_variables_to_constants_v2 convert_variables_to_constants_v2_as_graph",
    ),
]
