"""Exports: loading SavedModels."""

from tapeflow._api.export import Export

_BOTH = ("saved_model", "compat.v1.saved_model")

EXPORTS = [
    Export("_formats.loading.load", into=("saved_model",), names="LoadOptions load"),
    Export("_formats.loading.load", into=("compat.v1.saved_model",), names="load_v2=load"),
    Export("_formats.loading.files", into=("saved_model",), names="contains_saved_model"),
    Export(
        "_formats.loading.constants",
        into=_BOTH,
        names="""
            ASSETS_DIRECTORY ASSETS_KEY CLASSIFY_INPUTS CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES
            CLASSIFY_OUTPUT_SCORES DEBUG_DIRECTORY DEBUG_INFO_FILENAME_PB
            DEFAULT_SERVING_SIGNATURE_DEF_KEY GPU PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS
            REGRESS_INPUTS REGRESS_METHOD_NAME REGRESS_OUTPUTS SAVED_MODEL_FILENAME_PB
            SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION SERVING TPU TRAINING
            VARIABLES_DIRECTORY VARIABLES_FILENAME
        """,
    ),
]
