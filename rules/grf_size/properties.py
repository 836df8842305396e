"""Gives a SYCL kernel a compile-time property. A lambda is never wrapped: it would lose its own."""

from dataclasses import dataclass

from tree_sitter import Node

from regfix.dialects.sycl.kernels import type_name
from regfix.dialects.sycl.launches import Launch, index_type, launches_of_lambda, written_class
from regfix.rewrite import sycl_attributes
from regfix.rewrite.lines import gap_before
from regfix.semantic.function import CLASSES, Function
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.source.edit import Edit, Span
from regfix.source.syntax import callee_name, compact, enclosing, find, last_name, operator

DEPRECATED = "DPC++ warns that the overload which takes properties is deprecated"
_FREE_FUNCTIONS = {"nd_range": "nd_launch", "range": "parallel_for"}
_RANGE_OF = {"nd_item": "nd_range", "item": "range", "id": "range"}


@dataclass(frozen=True)
class Given:
    edits: tuple[Edit, ...]
    is_deprecated: bool = False


def property_edits(kernel: Function, value: str) -> Given | None:
    oneapi, declared = sycl_attributes.namespace(kernel, sycl_attributes.ONEAPI)
    if kernel.is_lambda:
        launches = launches_of_lambda(kernel) or []
        made = [_Rewriter(kernel, launch, oneapi, value).given() for launch in launches]
    else:
        made = [_in_functor(kernel, oneapi, value)]
    if not made or None in made:
        return None
    edits = (edit for each in made if each for edit in each.edits)
    return Given((*declared, *edits), any(each.is_deprecated for each in made if each))


def _in_functor(kernel: Function, oneapi: str, value: str) -> Given | None:
    file, record = kernel.file, enclosing(kernel.node, CLASSES)
    if record is None:
        return None
    getters = kernel.program.functions_named("get")
    if getter := next((f for f in getters if f.qualifiers == kernel.qualifiers), None):
        return _added_to(kernel, getter.body, value) if getter.file is file else None
    # A new `get` would hide that of a base.
    if any(child.type == "base_class_clause" for child in record.children):
        return None
    start = kernel.span.start
    properties = f"{oneapi}::properties{{{value}}}"
    member = f"auto get({oneapi}::properties_tag) const {{ return {properties}; }}"
    return Given((Edit.insert(file.path, start, member.encode() + gap_before(file, start)),))


def _added_to(kernel: Function, holder: Node, value: str) -> Given | None:
    """To the one list of properties that is written in `holder`."""
    made = find(holder, "compound_literal_expression", "call_expression")
    lists = [node.named_children[-1] for node in made if type_name(node) == "properties"]
    if len(lists) != 1:
        return None
    text = value + ", " * bool(lists[0].named_children)
    return Given((Edit.insert(kernel.file.path, lists[0].start_byte + 1, text.encode()),))


@dataclass
class _Rewriter:
    kernel: Function
    launch: Launch
    oneapi: str
    value: str

    def given(self) -> Given | None:
        launch = self.launch
        written = [node for node in (launch.range, *launch.extras) if node]
        has_reductions = len(self.kernel.parameter_nodes) > 1
        if has_reductions or in_macro_argument(launch.host, launch.call):
            return None
        if callee_name(launch.call) == "parallel_for_work_group":
            return None
        if listed := [node for node in written if "properties" in compact(node)]:
            return _added_to(self.kernel, listed[0], self.value)
        if {written_class(launch.host, node) for node in written} & {"properties", "launch_config"}:
            return None
        if not launch.is_method:
            config = self._configured() if not launch.extras else None
            return Given(config) if config else None
        is_statement = launch.call.parent and launch.call.parent.type == "expression_statement"
        if is_statement and not launch.extras and (config := self._configured()):
            return Given((*self._as_free_function(), *config))
        return Given((self._before_kernel(),), is_deprecated=True)

    @property
    def _properties(self) -> bytes:
        return f"{self.oneapi}::properties{{{self.value}}}".encode()

    @property
    def _kind(self) -> str:
        written = written_class(self.launch.host, self.launch.range) if self.launch.range else ""
        if written in _FREE_FUNCTIONS:
            return written
        return _RANGE_OF.get(index_type(self.kernel)[0], "")

    def _configured(self) -> tuple[Edit, ...] | None:
        """Wraps the range in a `launch_config`, which converts nothing by itself."""
        node, file = self.launch.range, self.kernel.file
        if node is None or not self._kind:
            return None
        own: tuple[bytes | Span, ...] = (file.span(node),)
        if written_class(self.launch.host, node) != self._kind:
            named = f"sycl::{self._kind}<{index_type(self.kernel)[1]}>".encode()
            own = (named, *own) if node.type == "initializer_list" else (named, b"(", *own, b")")
        opening = f"{self.oneapi}::launch_config{{".encode()
        return (Edit.replace(file.span(node), opening, *own, b", ", self._properties, b"}"),)

    def _as_free_function(self) -> tuple[Edit, ...]:
        """`cgh.parallel_for<K>(` becomes `nd_launch<K>(cgh, `."""
        file, call = self.kernel.file, self.launch.call
        callee, listed = call.named_children[0], call.named_children[-1]
        name = last_name(callee) or callee
        receiver = file.data[self.launch.receiver.start_byte : self.launch.receiver.end_byte]
        first = b"*" * (operator(callee) == "->") + receiver + b","
        is_wrapped = file.data[listed.start_byte + 1 : listed.start_byte + 2].isspace()
        function = f"{self.oneapi}::{_FREE_FUNCTIONS[self._kind]}".encode()
        return (
            Edit.replace(Span(file.path, callee.start_byte, name.end_byte), function),
            Edit.replace(file.span(listed.children[0]), b"(" + first + b" " * (not is_wrapped)),
        )

    def _before_kernel(self) -> Edit:
        file, start = self.kernel.file, self.launch.given.start_byte
        return Edit.insert(file.path, start, self._properties + b"," + gap_before(file, start))
