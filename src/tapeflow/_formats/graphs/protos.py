"""The message classes that TensorFlow 1's API names. Each file of them loads on first use."""

from typing import Any

from tapeflow._protos import messages

_FILES = {
    "attribute": "AttrValue NameAttrList",
    "config": "ConfigProto GPUOptions GraphOptions OptimizerOptions RewriterConfig RunMetadata "
    "RunOptions",
    "graph": "GraphDef NodeDef",
    "meta_graph": "MetaGraphDef SavedModel SaverDef SignatureDef TensorInfo",
    "tensor": "TensorProto TensorShapeProto",
}


def __getattr__(name: str) -> Any:
    for stem, members in _FILES.items():
        if name in members.split():
            return getattr(getattr(messages, stem), name)
    raise AttributeError(name)
