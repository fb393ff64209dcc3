"""Exports: dtypes, shapes, specs, nests, errors, modules, versions and logging."""

from tapeflow._api.export import Export

EXPORTS = [
    Export(
        "_core.dtypes",
        into=("", "dtypes"),
        names="""
            DType as_dtype bfloat16 bool complex64 complex128 double float16 float32 float64 half
            int8 int16 int32 int64 resource string uint8 uint16 uint32 uint64 variant
        """,
    ),
    Export(
        "_core.errors",
        into=("errors",),
        names="""
            OpError AbortedError AlreadyExistsError CancelledError DataLossError
            DeadlineExceededError FailedPreconditionError InternalError InvalidArgumentError
            NotFoundError OutOfRangeError PermissionDeniedError ResourceExhaustedError
            UnauthenticatedError UnavailableError UnimplementedError UnknownError
            OperatorNotAllowedInGraphError
            OK ABORTED ALREADY_EXISTS CANCELLED DATA_LOSS DEADLINE_EXCEEDED FAILED_PRECONDITION
            INTERNAL INVALID_ARGUMENT NOT_FOUND OUT_OF_RANGE PERMISSION_DENIED RESOURCE_EXHAUSTED
            UNAUTHENTICATED UNAVAILABLE UNIMPLEMENTED UNKNOWN
        """,
    ),
    Export("_core.dtypes", into=("dtypes.experimental",), names="float8_e4m3fn float8_e5m2"),
    Export("_core.shapes", into=("",), names="TensorShape"),
    Export("_core.composite", into=("",), names="TypeSpec"),
    Export("_core.specs", into=("",), names="TensorSpec type_spec_from_value"),
    Export(
        "_core.nest",
        into=("nest",),
        names="assert_same_structure flatten is_nested map_structure pack_sequence_as",
    ),
    Export("_core.device_names", into=("",), names="DeviceSpec"),
    Export("_core.names", into=("",), names="get_current_name_scope name_scope"),
    Export("_library.module", into=("",), names="Module"),
    Export("_core.logs", into=("",), names="get_logger"),
    Export(
        "_core.logs",
        into=("compat.v1.logging",),
        names="""
            DEBUG ERROR FATAL INFO WARN get_verbosity set_verbosity
            debug error fatal info log warn=warning warning
        """,
    ),
    Export("_core.version", into=("",), names="__version__=VERSION"),
    Export("_core.version", into=("version",), names="VERSION"),
    Export("_api.aliasing", into=("",), names="alias"),
]
