"""The options of tf.saved_model.save, and the changes that they make to a finished graph."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

from tapeflow._protos.messages import Message


class VariablePolicy(enum.Enum):
    """What a SavedModel says of where its variables are."""

    NONE = None
    SAVE_VARIABLE_DEVICES = "save_variable_devices"
    EXPAND_DISTRIBUTED_VARIABLES = "expand_distributed_variables"


@dataclasses.dataclass
class SaveOptions:
    """Options for `tf.saved_model.save`.

    Attributes:
        namespace_whitelist: if given, an op named "Space>Name" needs its space to be listed.
        function_aliases: names by which tools find functions.
        experimental_debug_stripper: drop assertions, prints and checks of numbers.
        experimental_custom_gradients: trace and save the gradients of `tf.custom_gradient`.
        experimental_skip_saver: leave out the saver, which only a Session needs.
        extra_tags: tags beside "serve".

    `save_debug_info`, `experimental_io_device` and `experimental_sharding_callback` are hints.
    """

    namespace_whitelist: list[str] | None = None
    save_debug_info: bool = False
    function_aliases: Any = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    extra_tags: list[str] | None = None

    def __post_init__(self) -> None:
        spaces, policy = self.namespace_whitelist, self.experimental_variable_policy
        if not isinstance(spaces, list | None):
            raise TypeError(f"`namespace_whitelist` must be a list of strings, not {spaces!r}.")
        if not all(isinstance(space, str) for space in spaces or ()):
            raise ValueError(f"`namespace_whitelist` must hold only strings, but is {spaces!r}.")
        if self.experimental_image_format:
            raise ValueError("`experimental_image_format` is not supported, as in TensorFlow.")
        self.function_aliases = self.function_aliases or {}
        self.experimental_variable_policy = VariablePolicy(
            policy.lower() if isinstance(policy, str) else policy
        )


def check_namespaces(nodes: list[Message], allowed: list[str]) -> None:
    names = {node.op for node in nodes if ">" in node.op}
    if foreign := sorted(name for name in names if name.partition(">")[0] not in allowed):
        raise ValueError(f"The ops {foreign} are in none of the namespaces {allowed}.")


def strip_debugging(nodes: list[Message]) -> None:
    for node in nodes:
        if node.op in ("Assert", "PrintV2"):
            node.op = "NoOp"
            node.input[:] = [name for name in node.input if name.startswith("^")]
            node.ClearField("attr")
        elif node.op == "CheckNumerics":
            node.op = "Identity"
            del node.attr["message"]
