"""The native runtime, in LLVM IR: a driver that walks a table of steps, and the thread pool.

    run(table, arrays, pool, start)
                     walks `table` from the word `start`, and returns 0 at its end, -1 on a fault,
                     or where to go on from when a loop has run long enough for Python to look at
                     its signals. The table holds the thread count, its own length, and for each
                     step its kernel, tasks, work and count of buffers, and for each of those an
                     index into `arrays` and an offset. A step with no kernel jumps to the word
                     `tasks`, unless it has a buffer that is true. `arrays` is a Python tuple of
                     NumPy arrays, the first of which begins with scratch memory.
    serve(seat)      the life of a worker thread.

A step's tasks are dealt out in ranges, one to each thread's seat, so that a thread tends to meet
the same data in step after step. A thread that has finished takes from the far end of the others'
ranges, so nobody waits for a worker that is asleep or has lost its CPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tapeflow._compiler.host import Host
from tapeflow._compiler.llvm_text import INDEX, POINTER, Code, Local, Value, module_text
from tapeflow._compiler.memory_access import Address, Index
from tapeflow._core import dtypes

# The pool is an array of 64-bit words. Those that different threads write are 128 bytes apart.
LINE = 16
BUSY = 0
ACQUIRE, RELEASE, YIELD = 3 * LINE, 3 * LINE + 1, 3 * LINE + 2  # addresses of functions
KERNEL, BUFFERS, THREADS = LINE, LINE + 1, LINE + 2
PENDING, STATUS = 2 * LINE, 2 * LINE + 1
SEATS = 4 * LINE
# In a seat. A range is its first task in the low half of the word and its end in the high half.
RANGE, ASLEEP, LOCK, SCRATCH, POOL, NUMBER = range(6)

FIRST_STEP, STEP_WORDS, FAULT = 2, 4, -1
_WORK_PER_PAUSE = 1 << 24
MOST_BUFFERS = 1024
_SPINS = 1 << 15  # pauses before a worker sleeps: a millisecond or two, as between eager batches
_SPINS_PER_YIELD = 256
_FLUSH_SUBNORMALS = 0x8040

_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__


class _Words:
    """64-bit words that threads share."""

    def __init__(self, pointer: Value) -> None:
        self.code, self.address = pointer.code, Address(pointer, INDEX)

    def at(self, index: Index) -> _Words:
        return _Words(self.address.plus(index).pointer)

    def get(self, index: int) -> Value:
        return self.code.emit(f"load atomic i64, {self._at(index)} seq_cst, align 8", INDEX)

    def pointer(self, index: int) -> Value:
        return self.get(index).convert("inttoptr", POINTER)

    def put(self, index: int, value: Index, order: str = "release") -> None:
        value = self.code.value(value, INDEX)
        self.code.do(f"store atomic {value}, {self._at(index)} {order}, align 8")

    def change(self, index: int, how: str, value: Index) -> Value:
        """Returns the old value."""
        operand = self.code.value(value, INDEX)
        return self.code.emit(f"atomicrmw {how} {self._at(index)}, {operand} seq_cst", INDEX)

    def replace(self, index: int, old: Value, new: Value) -> Value:
        pair = self.code.emit(f"cmpxchg {self._at(index)}, {old}, {new} seq_cst seq_cst", INDEX)
        return self.code.emit(f"extractvalue {{i64, i1}} {pair.text}, 1", dtypes.bool)

    def _at(self, index: int) -> Value:
        return self.address.plus(index).pointer


def _has_tasks(word: Value) -> Value:
    return (word & 0xFFFFFFFF) < (word >> 32)


def _pause(pool: _Words, spins: Local, host: Host) -> None:
    """Waits a moment. Now and then it offers the CPU, which the awaited thread may need."""
    code = pool.code
    spins.set(spins.get() + 1)
    with code.when((spins.get() & _SPINS_PER_YIELD - 1).compare("==", 0)):
        code.call(pool.pointer(YIELD), [], dtypes.int32)
    if host.is_x86:
        code.call("llvm.x86.sse2.pause", [], None)
    elif host.triple.startswith(("aarch64", "arm64")):
        code.call("llvm.aarch64.isb", [code.constant(15, dtypes.int32)], None)


@contextlib.contextmanager
def _flushing_subnormals(code: Code, host: Host) -> Iterator[None]:
    """As TensorFlow does: on x86, arithmetic on them is a hundred times slower."""
    if not host.is_x86:
        yield
        return
    saved, changed = (Address(code.at_entry("alloca i32"), dtypes.int32) for _ in range(2))
    code.call("llvm.x86.sse.stmxcsr", [saved.pointer], None)
    changed.store(saved.load() | _FLUSH_SUBNORMALS)
    code.call("llvm.x86.sse.ldmxcsr", [changed.pointer], None)
    yield
    code.call("llvm.x86.sse.ldmxcsr", [saved.pointer], None)


def _work() -> Code:
    """Runs tasks until none is left. The job is read after a claim, which keeps it fixed."""
    code = Code("work", "void", [POINTER, INDEX, POINTER])
    pointer, me, scratch = code.parameters
    pool, done = _Words(pointer), Local(code, INDEX).set(0)
    threads = pool.get(THREADS)
    with code.loop(0, threads) as turn:
        seat = pool.at((me + turn) % threads * LINE + SEATS)
        own, again = turn.compare("==", 0), code.label()
        code.begin(again)
        word = seat.get(RANGE)
        with code.when(_has_tasks(word)):
            claimed = seat.replace(RANGE, word, own.select(word + 1, word - (1 << 32)))
            with code.when(claimed):
                task = own.select(word & 0xFFFFFFFF, (word >> 32) - 1)
                status = code.call(
                    pool.pointer(KERNEL), [pool.pointer(BUFFERS), task, scratch], INDEX
                )
                with code.when(status.compare("!=", 0)):
                    pool.put(STATUS, status)
                done.set(done.get() + 1)
        code.jump_if(_has_tasks(word), again)
        with code.when(done.get() > 0):
            pool.change(PENDING, "sub", done.get())
            done.set(0)
    code.do("ret void")
    return code


def _serve(host: Host) -> Code:
    code = Code("serve", "void", [POINTER])
    seat, spins, top = _Words(code.parameters[0]), Local(code, INDEX).set(0), code.label()
    pool, number, scratch = _Words(seat.pointer(POOL)), seat.get(NUMBER), seat.pointer(SCRATCH)
    with _flushing_subnormals(code, host):
        code.begin(top)
        with code.when(_has_tasks(seat.get(RANGE))):
            code.call("work", [pool.address.pointer, number, scratch], None)
            spins.set(0)
        _pause(pool, spins, host)
        code.jump_if(spins.get() < _SPINS, top)
        spins.set(0)
        # Whoever clears ASLEEP decides: if that is the caller, it releases the lock exactly once.
        seat.put(ASLEEP, 1, "seq_cst")
        with code.when(_has_tasks(seat.get(RANGE))):
            code.jump_if(seat.change(ASLEEP, "xchg", 0).compare("==", 1), top)
        wait = code.constant(1, dtypes.int32)
        code.call(pool.pointer(ACQUIRE), [seat.pointer(LOCK), wait], dtypes.int32)
        code.jump_if(code.constant(True, dtypes.bool), top)
    code.do("ret void")
    return code


def _share(host: Host) -> Code:
    """Runs one step on all threads, for a caller that holds the pool."""
    code = Code("share", "i64", [POINTER, INDEX, POINTER, INDEX, INDEX, POINTER])
    pointer, kernel, buffers, tasks, threads, scratch = code.parameters
    pool, spins, waiting = _Words(pointer), Local(code, INDEX).set(0), code.label()
    pool.put(KERNEL, kernel)
    pool.put(BUFFERS, buffers.convert("ptrtoint", INDEX))
    pool.put(THREADS, threads)
    pool.put(PENDING, tasks)
    pool.put(STATUS, 0)
    with code.loop(0, threads) as number:
        seat = pool.at(number * LINE + SEATS)
        first, end = (((number + i) * tasks + threads - 1) / threads for i in range(2))
        seat.put(RANGE, end << 32 | first, "seq_cst")
        with (
            code.when(seat.get(ASLEEP).compare("==", 1) & (first < end)),
            code.when(seat.change(ASLEEP, "xchg", 0).compare("==", 1)),
        ):
            code.call(pool.pointer(RELEASE), [seat.pointer(LOCK)], None)
    code.call("work", [pointer, code.constant(0, INDEX), scratch], None)
    code.begin(waiting)
    unfinished = pool.get(PENDING) > 0
    with code.when(unfinished):
        _pause(pool, spins, host)
    code.jump_if(unfinished, waiting)
    code.do(f"ret {pool.get(STATUS)}")
    return code


def _run(host: Host) -> Code:
    code = Code("run", "i64", [POINTER, POINTER, POINTER, INDEX])
    table, pool = Address(code.parameters[0], INDEX), _Words(code.parameters[2])
    items = Address(code.parameters[1], dtypes.uint8).plus(_TUPLE_ITEMS).pointer
    buffers = Address(code.at_entry(f"alloca [{MOST_BUFFERS} x ptr]"), POINTER)

    def data_of(index: Index) -> Address:
        array = Address(Address(items, POINTER).plus(index).load(), dtypes.uint8)
        return Address(Address(array.plus(_ARRAY_DATA).pointer, POINTER).load(), dtypes.uint8)

    def run_kernel(kernel: Value, tasks: Value) -> Value:
        status, alone = Local(code, INDEX).set(0), Local(code, dtypes.bool).set(True)
        with (
            code.when((tasks > 1) & (threads > 1)),
            code.when(pool.change(BUSY, "xchg", 1).compare("==", 0)),
        ):
            job = [pool.address.pointer, kernel, buffers.pointer, tasks, threads, scratch]
            status.set(code.call("share", job, INDEX))
            pool.put(BUSY, 0)
            alone.set(False)
        with code.when(alone.get()), code.loop(0, tasks) as task:
            function = kernel.convert("inttoptr", POINTER)
            status.set(status.get() | code.call(function, [buffers.pointer, task, scratch], INDEX))
        return status.get()

    threads, scratch, top, end = table.load(), data_of(0).pointer, code.label(), code.label()
    cursor, result = Local(code, INDEX).set(code.parameters[3]), Local(code, INDEX)
    worked = Local(code, INDEX).set(0)
    with _flushing_subnormals(code, host):
        code.begin(top)
        result.set(0)
        code.jump_if(cursor.get().compare("==", table.plus(1).load()), end)
        here = cursor.get()
        step = table.plus(here)
        kernel, tasks, work, count = (step.plus(i).load() for i in range(STEP_WORDS))
        cursor.set(here + count * 2 + STEP_WORDS)
        worked.set(worked.get() + work)
        with code.loop(0, count) as i:
            array, offset = (step.plus(i * 2 + STEP_WORDS + part).load() for part in range(2))
            buffers.plus(i).store(data_of(array).plus(offset).pointer)
        with code.when(kernel.compare("!=", 0)):
            result.set(FAULT)
            code.jump_if(run_kernel(kernel, tasks).compare("==", 0), top)
            code.jump_if(code.constant(True, dtypes.bool), end)
        with code.when(count > 0):
            code.jump_if(Address(buffers.load(), dtypes.bool).load(), top)
        cursor.set(tasks)
        result.set(tasks)
        code.jump_if((tasks > here) | (worked.get() < _WORK_PER_PAUSE), top)
        code.begin(end)
    code.do(f"ret {result.get()}")
    return code


def runtime_text(host: Host) -> str:
    return module_text([_work(), _serve(host), _share(host), _run(host)], 128)
