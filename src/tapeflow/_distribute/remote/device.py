"""The device that stands for a task's CPU."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from tapeflow._autodiff.closures import identity_n_op
from tapeflow._core import dtypes, errors, seeds
from tapeflow._core.context import Context, Placement
from tapeflow._core.device import Device, DeviceTensor, HostDevice
from tapeflow._core.op import Attrs, Op
from tapeflow._core.outline import Outline
from tapeflow._core.shapes import as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import executing_on, on_host
from tapeflow._core.tensor import EagerTensor, Tensor, wrap
from tapeflow._devices.executor import _launching_line, _Outline
from tapeflow._distribute.remote import splitting, tensors, wire
from tapeflow._distribute.remote.stream import Slot, Stream
from tapeflow._distribute.remote.tensors import RemoteConstant, RemoteTensor
from tapeflow._function.call import call_op
from tapeflow._graph.graph import Body
from tapeflow._graph.passes import has_effects, replay
from tapeflow._ops import reshaping, resources

_OPAQUE = dtypes.TypeSet(dtypes.resource, dtypes.variant).mask
_SMALL = 256  # bytes; a constant of no more travels with each op that reads it

_splits: weakref.WeakKeyDictionary[Any, dict[Any, tuple[Body | None, bool]]]
_splits = weakref.WeakKeyDictionary()


class RemoteDevice(Device):
    """Queues ops for a task. Replacing the task changes `stream`, and tensors keep their own."""

    is_remote = is_hardware = True

    def __init__(self, context: Context, stream: Stream) -> None:
        super().__init__(context, f"{stream.name}/device:CPU:0")
        self.stream, self._seeding = stream, _seeding()

    def constant(self, value: EagerTensor) -> Tensor:
        if value.dtype._bit & _OPAQUE:
            return value
        return RemoteConstant(self, Slot(self.stream), value)

    def copy_in(self, tensor: Tensor) -> Tensor:
        return self.run(reshaping.identity_op, [tensor], {})[0]

    def copy_out(self, tensor: DeviceTensor) -> EagerTensor:
        if type(tensor) is RemoteConstant:
            tensor._data.stream.check()
            return wrap(tensor._value, tensor.dtype)
        return tensors.read([tensor])[0]

    def wait(self, tensor: DeviceTensor | None = None) -> None:
        if tensor is None:
            self.stream.wait()
        elif type(tensor) is RemoteTensor:
            tensor.describe()
        else:
            tensor._data.stream.check()

    def run(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        if op is call_op:
            return self._call(inputs, attrs)
        owners = {
            self._owner(x) for x in inputs if x.dtype._bit & _OPAQUE and splitting.is_immovable(x)
        }
        if splitting.needs_client(op):
            owners.add(self.context.host)
        if len(owners) > 1:
            names = " and ".join(sorted(owner.name for owner in owners))
            raise errors.invalid(f"{op.name} would have to run on {names} at once.")
        if owners and self not in owners:
            return owners.pop().run(op, inputs, attrs)
        # A custom gradient's closures are for tapes, which are here.
        sent = wire.dumps(attrs, op.name) if attrs and op is not identity_n_op else None
        return self._launch(("run", wire.reference(op), sent), op, inputs, attrs, op.stateful)

    def initialize(self, handle: Tensor, value: Tensor) -> None:
        """Assigns a variable unless it has a value, in one step."""
        self._launch(("initialize",), resources.assign_op, [handle, value], {}, True)

    def _owner(self, tensor: Tensor) -> Device:
        device = getattr(tensor, "_device", None)
        return self.context.host if device is None or isinstance(device, HostDevice) else device

    def _call(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        function, stream = attrs["f"], self.stream
        body, jit_compile = function.executable._body, function._jit_compile
        elsewhere = tuple(splitting.is_immovable(x) and self._owner(x) is not self for x in inputs)
        known = _splits.setdefault(function, {})
        if elsewhere not in known:
            pieces = splitting.split(body, elsewhere, jit_compile)
            known[elsewhere] = pieces, any(map(has_effects, body.nodes))
        pieces, has_effect = known[elsewhere]
        if pieces is not None:
            with executing_on(Placement(self.context, self)):
                results = replay(pieces, inputs)
            # Tapes must tell each output from the inputs, and from the other outputs.
            return [self._owner(y).run(reshaping.identity_op, [y], {})[0] for y in results]
        slot = stream.functions.get(function)
        if slot is None:
            slot = Slot(stream)
            stream.send(("define", slot.number, wire.dumps((body, jit_compile), "The function")))
            stream.functions[function] = slot
        # Reading a variable is no effect, but must not overtake an assignment that failed.
        is_stateful = has_effect or any(x.dtype is dtypes.resource for x in inputs)
        return self._launch(("call",), call_op, inputs, attrs, is_stateful, slot)

    def _launch(
        self,
        head: tuple[Any, ...],
        op: Op,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        is_stateful: bool,
        function: Slot | None = None,
    ) -> list[RemoteTensor]:
        stream = self.stream if function is None else function.stream
        stream.check()
        operands = _operands(stream, inputs)
        if function is not None:
            operands.insert(0, function.number)
        outputs = [
            RemoteTensor(self, Slot(stream), t, None) for t in op.output_dtypes(inputs, attrs)
        ]
        is_doubtful = not _foresee(op, inputs, attrs, outputs)
        if is_stateful and self._seeding is not (seeding := _seeding()):
            self._seeding = seeding
            stream.send(("rewind",))
        numbers = [y._data.number for y in outputs]
        stream.send((*head, operands, numbers, is_stateful, _launching_line()))
        stream.has_unconfirmed_effects |= is_stateful
        if is_doubtful:  # the kernel has the last word, and the error comes from the op's own line
            outputs[0].describe() if outputs else stream.ask("wait")
        return outputs


def _seeding() -> object:
    """Returns an object that `tf.random.set_seed` replaces."""
    return seeds.stream_of(0, 1, "remote")


def _operands(stream: Stream, inputs: Sequence[Any]) -> list[Any]:
    """Returns the inputs as a session takes them. Those on other tasks come through the client."""
    fetched: dict[int, EagerTensor] = {}
    others = [x for x in inputs if type(x) is RemoteTensor and x._data.stream is not stream]
    for source in dict.fromkeys(x._data.stream for x in others) if others else ():
        group = [x for x in others if x._data.stream is source]
        fetched.update(zip(map(id, group), tensors.read(group)))
    operands, size = [], 0
    for x in inputs:
        kind = type(x)
        is_own = (kind is RemoteTensor or kind is RemoteConstant) and x._data.stream is stream
        if is_own and (kind is RemoteTensor or x.is_sent):
            operands.append(x._data.number)
            continue
        value = x.local if is_own else fetched[id(x)] if id(x) in fetched else on_host(x)
        operand = wire.packed_tensor(value)
        length = len(operand) if type(operand) is bytes else value._array.nbytes
        if is_own and length > _SMALL:
            stream.send(("put", x._data.number, operand))
            x.is_sent, operand = True, x._data.number
        operands.append(operand)
        size += length
    stream.make_room(size)
    return operands


def _foresee(op: Op, inputs: Sequence[Any], attrs: Attrs, outputs: Sequence[RemoteTensor]) -> bool:
    """Gives the outputs what the shape rule can tell. Returns False if it refuses the inputs."""
    known = [_Outline(x) if type(x) is RemoteTensor and not x.is_described else x for x in inputs]
    try:
        shapes = op.shape_rule(*op.schema.group(known, attrs), **attrs)
    except errors.OpError:
        return False
    except Exception:  # it needs to know what a list holds, or the like
        return True
    for output, shape in zip(outputs, [shapes] if op.schema.single else shapes or ()):
        if type(shape) is Outline:
            output._known_dims, output._known_held = shape.dims, shape.held
        else:
            output._known_dims = shape if type(shape) is tuple else as_shape(shape)._dims
    if op is resources.handle_op:
        outputs[0]._known_held = TensorSpec(attrs["shape"], attrs["dtype"])
    return True
