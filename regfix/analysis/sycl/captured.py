"""What a SYCL lambda's captured variable leads to: a pointer's data, a buffer or local memory."""

import re
from enum import Enum, auto

from tree_sitter import Node

from regfix.semantic.scopes import Variable
from regfix.source.syntax import callee_name, field, find, last_name, text

USM_ALLOCATORS = frozenset(
    f"{way}_{kind}" for way in ("malloc", "aligned_alloc") for kind in ("device", "shared", "host")
)
_LOCAL = re.compile(r"\blocal_accessor\b|\btarget\s*::\s*local\b")


class Handle(Enum):
    # An `auto` variable that holds a new allocation.
    POINTER = auto()
    BUFFER_ACCESSOR = auto()
    LOCAL_ACCESSOR = auto()


def handle_of(variable: Variable) -> Handle | None:
    maker = _maker(variable)
    named = last_name(maker)
    name = text(field(named, "name") or named)
    if set(variable.shape) - {"function", "reference"}:
        return None
    if name in ("accessor", "local_accessor", "get_access"):
        return Handle.LOCAL_ACCESSOR if _LOCAL.search(text(maker)) else Handle.BUFFER_ACCESSOR
    is_new = variable.initializer and callee_name(variable.initializer) in USM_ALLOCATORS
    return Handle.POINTER if is_new and variable.base_type == "auto" else None


def flat_element(variable: Variable) -> Node | None:
    """The type that one subscript of a handle gives, where that is written."""
    maker = _maker(variable)
    listed = next(find(maker, "template_argument_list"), None) if maker else None
    if listed is None or "get_access" in text(maker) or "atomic" in text(listed):
        return None
    element, *rest = listed.named_children or [listed]
    is_flat = not rest or text(rest[0]) == "1"
    return element if is_flat and element.type == "type_descriptor" else None


def _maker(variable: Variable) -> Node | None:
    if variable.base_type != "auto":
        return field(variable.declaration, "type")
    return field(variable.initializer, "function") or field(variable.initializer, "type")
