"""The header files, at TensorFlow's include paths."""

from tapeflow._capi.declarations import Header

MACROS = Header("tensorflow/c/c_api_macros.h", "What every other header needs.")
STATUS = Header("tensorflow/c/tf_status.h", "Statuses, which report failures.", MACROS)
BUFFER = Header("tensorflow/c/tf_buffer.h", "Blocks of bytes that know how to be freed.", MACROS)
DATATYPE = Header("tensorflow/c/tf_datatype.h", "The types of tensors' elements.", MACROS)
ATTRTYPE = Header("tensorflow/c/tf_attrtype.h", "The types of ops' attributes.", MACROS)
TENSOR = Header("tensorflow/c/tf_tensor.h", "Tensors in host memory.", DATATYPE, STATUS)
TSTRING = Header("tensorflow/c/tf_tstring.h", "The elements of string tensors.", TENSOR)
C_API = Header("tensorflow/c/c_api.h", "Graphs and sessions.", ATTRTYPE, BUFFER, TENSOR, TSTRING)
EAGER = Header("tensorflow/c/eager/c_api.h", "Contexts, tensor handles and ops.", C_API)
EAGER_EXPERIMENTAL = Header(
    "tensorflow/c/eager/c_api_experimental.h",
    "Executors, cancellation, custom devices, monitoring, and more on ops and handles.",
    EAGER,
)
EXPERIMENTAL = Header("tensorflow/c/c_api_experimental.h", "Assorted helpers.", EAGER)

MACROS.define(
    """
    #include <stdbool.h>
    #include <stddef.h>
    #include <stdint.h>

    // Tells these headers from TensorFlow's, for code that uses tapeflow's additions.
    #define TAPEFLOW 1

    #define TF_CAPI_EXPORT __attribute__((visibility("default")))
    #define TF_Bool unsigned char

    // The size of a struct up to the end of a member, which serves as the struct's version.
    #define TF_OFFSET_OF_END(TYPE, MEMBER) (offsetof(TYPE, MEMBER) + sizeof(((TYPE*)0)->MEMBER))
    """,
    for_cffi="typedef unsigned char TF_Bool;",
)
