"""Builds the C library and its headers, once for each state of the sources and each Python."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tapeflow._capi import sources
from tapeflow._capi.declarations import HEADERS
from tapeflow._compiler import cache
from tapeflow._core.version import VERSION

_PACKAGE = Path(__file__).parent
_IS_MAC = sys.platform == "darwin"
_LINK_NAME = "libtensorflow.dylib" if _IS_MAC else "libtensorflow.so"
_SONAME = "libtensorflow.2.dylib" if _IS_MAC else "libtensorflow.so.2"


class BuildError(Exception):
    """The library cannot be built here. The message says what is missing."""


def compiler() -> list[str] | None:
    """Returns the command of the C compiler, if there is one."""
    command = shlex.split(os.environ.get("CC") or "cc")
    return command if shutil.which(command[0]) else None


def compile_flags(prefix: Path) -> list[str]:
    return [f"-I{prefix / 'include'}"]


def link_flags(prefix: Path) -> list[str]:
    return [f"-L{prefix / 'lib'}", f"-Wl,-rpath,{prefix / 'lib'}", "-ltensorflow"]


def library_path(prefix: Path) -> Path:
    return prefix / "lib" / _SONAME


def built() -> Path:
    """Returns the cache's folder with `include` and `lib`, after building it if need be."""
    try:
        import cffi
    except ImportError:
        raise BuildError("The C library needs cffi: pip install cffi") from None
    declarations, source = sources.cffi_declarations(), _source()
    headers = {header.path: sources.header_text(header) for header in HEADERS}
    inputs = [declarations, source, headers, sys.version, cffi.__version__]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    prefix = cache.directory().absolute() / f"capi-{digest[:16]}"
    if library_path(prefix).exists():
        return prefix

    prefix.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", dir=prefix.parent) as scratch:
        draft, c_file = Path(scratch, "prefix"), Path(scratch, "library.c")
        for path, text in headers.items():
            _write(draft / "include" / path, text)
        builder = cffi.FFI()
        builder.cdef(declarations)
        builder.set_source("_tapeflow_c", source)
        with contextlib.redirect_stdout(io.StringIO()):
            builder.emit_c_code(str(c_file))
        _compile(c_file, draft)
        if not library_path(prefix).exists():
            shutil.rmtree(prefix, ignore_errors=True)
        try:
            draft.rename(prefix)
        except OSError:
            if not library_path(prefix).exists():  # otherwise another process was quicker
                raise
    return prefix


def install(prefix: Path) -> None:
    """Copies the library and its headers under `prefix`, with a file for pkg-config."""
    origin, prefix = built(), prefix.absolute()
    shutil.copytree(origin / "include", prefix / "include", dirs_exist_ok=True)
    variable = Path("${prefix}")
    _write(
        prefix / "lib" / "pkgconfig" / "tensorflow.pc",
        f"prefix={shlex.quote(str(prefix))}\n\n"
        "Name: TensorFlow\nDescription: TensorFlow's C API, on tapeflow\n"
        f"Version: {VERSION}\n"
        f"Cflags: {' '.join(compile_flags(variable))}\nLibs: {' '.join(link_flags(variable))}\n",
    )
    # Writing into a library would crash the programs that are running on it.
    library_path(prefix).unlink(missing_ok=True)
    shutil.copy(library_path(origin), library_path(prefix))
    _link_name(prefix)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _link_name(prefix: Path) -> None:
    link = prefix / "lib" / _LINK_NAME
    link.unlink(missing_ok=True)
    link.symlink_to(_SONAME)


def _libpython() -> Path:
    folder = "PYTHONFRAMEWORKPREFIX" if sysconfig.get_config_var("PYTHONFRAMEWORK") else "LIBDIR"
    name = sysconfig.get_config_var("INSTSONAME") or ""
    path = Path(sysconfig.get_config_var(folder) or "", name)
    if not path.is_file() or path.suffix == ".a":
        raise BuildError(
            f"The C library embeds Python, but {sys.executable} has no shared libpython. "
            "Use a Python on Linux or macOS that was configured with --enable-shared."
        )
    return path


def _source() -> str:
    places = {"PYTHON": sys.executable, "LIBPYTHON": _libpython(), "ROOT": _PACKAGE.parents[1]}
    lines = [f"#define TAPEFLOW_{name} {_literal(str(path))}" for name, path in places.items()]
    lines += [f'#include "{header.path}"' for header in HEADERS]
    lines += [path.read_text("utf-8") for path in sorted(_PACKAGE.glob("native/*.c"))]
    return "\n".join([*lines, sources.stubs()])


def _literal(path: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _compile(c_file: Path, prefix: Path) -> None:
    command = compiler()
    if command is None:
        raise BuildError("Building the C library needs a C compiler. Install one, or set CC.")
    libpython = _libpython()
    naming = f"-install_name,@rpath/{_SONAME}" if _IS_MAC else f"-soname,{_SONAME},-z,nodelete"
    command += ["-shared", "-fPIC", "-O1", "-pthread", "-fvisibility=hidden"]
    command += ["-D_CFFI_NO_LIMITED_API", f"-I{sysconfig.get_path('include')}"]
    command += [*compile_flags(prefix), str(c_file), "-o", str(library_path(prefix))]
    command += [f"-Wl,{naming}", str(libpython), f"-Wl,-rpath,{libpython.parent}", "-ldl"]
    (prefix / "lib").mkdir()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise BuildError(f"The C compiler failed:\n{shlex.join(command)}\n{result.stderr}")
    _link_name(prefix)
