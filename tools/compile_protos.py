"""Compiles each .proto file in src/tapeflow/_protos/definitions to the descriptor beside it.

    python tools/compile_protos.py

Descriptors are committed, so installing tapeflow needs no protoc. Unlike generated Python code,
they load under any version of protobuf.
"""

import sys
from pathlib import Path

from grpc_tools import protoc

DEFINITIONS = Path(__file__).resolve().parents[1] / "src/tapeflow/_protos/definitions"


def compile_all(destination):
    for source in sorted(DEFINITIONS.glob("*.proto")):
        output = Path(destination, source.stem + ".binpb")
        if protoc.main(["protoc", f"-I{DEFINITIONS}", f"-o{output}", str(source)]):
            sys.exit(f"{source.name} does not compile.")


if __name__ == "__main__":
    compile_all(sys.argv[1] if len(sys.argv) > 1 else DEFINITIONS)
