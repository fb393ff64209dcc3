"""Turns LLVM text into code that is loaded and ready to call, compiling each module only once."""

from __future__ import annotations

import functools
import hashlib
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from tapeflow._compiler import cache
from tapeflow._compiler.host import Host
from tapeflow._compiler.locks import compile_lock
from tapeflow._core import metrics

_FORMAT = 2  # changes when the same text would compile to something else


class Library:
    """A loaded module, which is unloaded when the last reference to it goes."""

    def __init__(self, tracker: Any, names: Sequence[str]) -> None:
        self.addresses: dict[str, int] = {name: tracker[name] for name in names}
        weakref.finalize(self, _unload, tracker).atexit = False


def _unload(tracker: Any) -> None:
    with compile_lock:
        tracker.close()


_loaded: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_library_numbers = itertools.count()


def _key(text: str, host: Host) -> str:
    setting = (_FORMAT, llvm.llvm_version_info, host.triple, host.cpu, host.features)
    return hashlib.sha256(f"{setting}{text}".encode()).hexdigest()


def is_compiled(text: str, host: Host) -> bool:
    key = _key(text, host)
    return key in _loaded or cache.load(key) is not None


def load(text: str, host: Host, names: Sequence[str]) -> Library:
    """Returns the module for `text`, with the addresses of the functions in `names`."""
    key = _key(text, host)
    with compile_lock:
        library = _loaded.get(key)
        if library is None:
            image = cache.load(key)
            if image is None:
                image = _compile(text, host)
                cache.store(key, image)
                metrics.compiles.get_cell().increase_by(1)
            else:
                metrics.cache_hits.get_cell("disk").increase_by(1)
            builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
            for name in names:
                builder.export_symbol(name)
            tracker = builder.link(_linker(), f"library{next(_library_numbers)}")
            library = _loaded[key] = Library(tracker, names)
        else:
            metrics.cache_hits.get_cell("memory").increase_by(1)
        return library


def _compile(text: str, host: Host) -> bytes:
    machine = _target_machine(host)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = host.triple, str(machine.target_data)
        module.verify()
        # The text is vectorised and tiled already, so these few passes do what -O2 would.
        passes = llvm.create_new_module_pass_manager()  # one that has run cannot run again
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        return machine.emit_object(module)


@functools.cache
def _target_machine(host: Host) -> Any:
    _initialise()
    target = llvm.Target.from_triple(host.triple)
    options = {"opt": 2, "reloc": "pic", "codemodel": "small"}
    return target.create_target_machine(host.cpu, host.features, **options)


@functools.cache
def _linker() -> Any:
    _initialise()
    linker = llvm.create_lljit_compiler(use_jit_link=True)
    linker.detach = linker.close = lambda: None  # threads may run its code until the process ends
    return linker


@functools.cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
