"""SYCL. Libclang reads its headers as the host does, so the device's library is listed here."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.dialects import library
from regfix.dialects.library import BARRIER, FENCE, PLAIN, WARP, class_of, names, scope_of, table
from regfix.dialects.sycl import kernels
from regfix.semantic.call_graph import called_by
from regfix.semantic.derived import derived
from regfix.semantic.function import Function, Role
from regfix.semantic.kinds import Trait
from regfix.semantic.program import Program
from regfix.semantic.programming_model import (
    Behaviour,
    LaunchPart,
    ProgrammingModel,
    Result,
    Runtime,
)
from regfix.semantic.tree import Symbol
from regfix.semantic.types import DOUBLE, FLOAT, OTHER, Kind, Type

SYCL = "sycl::"
RESTRICT_ALL = "kernel_args_restrict"
_MATH = names(library.MATH + " pown powr rsqrt sinpi cospi mad rootn min max clamp", "- f")
_POINTER = "sycl::multi_ptr"
_LOCAL = names(SYCL, "local_accessor local_accessor_base")
_HANDLES = [*_LOCAL, *names(SYCL, "accessor multi_ptr detail::accessor_common::AccessorSubscript")]
_VALUES = [
    *names(SYCL, "id range nd_range detail::array vec marray"),
    *names("sycl::detail::half_impl::", "half RawHostHalfToken"),
]
_SWIZZLES = names("sycl::detail::NamedSwizzlesMixin", "Both Const")
_ITEMS, _QUEUES = "nd_item item group h_item", "handler queue"
_EXTENSION = "sycl::ext::oneapi::experimental::"
_INDEXING = "operator[] operator* operator-> get get_raw get_pointer get_multi_ptr"
_SIZES = "group group_id group_linear_id group_range global_range local_range range nd_range"
_COMMON = """dot cross length distance normalize fast_length fast_distance fast_normalize mix step
    smoothstep sign degrees radians select bitselect popcount clz ctz rotate mul24 mad24 mul_hi
    mad_hi abs_diff native::recip native::divide bit_cast"""
_FIRST, _ELEMENT = Behaviour(result=Result.FIRST), Behaviour(result=Result.ELEMENT)
_ATOMICS = names("sycl::detail::atomic_ref", "_base _impl")
_UPDATE = Behaviour(library.ATOMIC.flags, updates_element=True)
_BEHAVIOURS = library.BEHAVIOURS | table({
    PLAIN: [
        *names("sycl:: sycl::native:: sycl::half_precision::", " ".join(_MATH)), "dpct::pow",
        *names(SYCL, _COMMON),
        *names(SYCL, _ITEMS, "::get_", _SIZES),
        *names(" ".join(_HANDLES), "::", "size get_range get_count"),
        *names(SYCL, "vec::vec vec::vec_base vec::convert vec::as detail::VecOperators::apply"),
        *names(SYCL, "detail::float2Half detail::half2Float"),
        f"{_EXTENSION}cuda::ldg",
        # It throws only on the host.
        "sycl::detail::array::check_dimension",
    ],
    Behaviour(is_thread_index=True): [
        *names(SYCL, _ITEMS, "::get_", "- global_ local_", "id linear_id"),
        *names(SYCL, "item::operator[] group::operator[] group::leader"),
        "sycl::ext::oneapi::this_work_item::get_nd_item", "sycl::item::operator unsigned long",
    ],
    _ELEMENT: names(" ".join(_HANDLES), "::", _INDEXING),
    _FIRST: names("sycl::atomic_ref::atomic_ref", "- _base _impl"),
    BARRIER: names(SYCL, "group_barrier nd_item::barrier"),
    FENCE: names(SYCL, "atomic_fence nd_item::mem_fence"),
    WARP: [
        *names(SYCL, "reduce inclusive_scan exclusive_scan", "_over_group"),
        *names(SYCL, "any_of all_of none_of select_from permute", "_group"),
        *names(SYCL, "group_broadcast shift_group_left shift_group_right permute_group_by_xor"),
        *names(SYCL, "nd_item::get_sub_group sub_group::barrier"),
    ],
    Behaviour(WARP.flags, is_thread_index=True): [
        *names("sycl::sub_group::get_", "local group", "_id _linear_id _range _linear_range"),
        *names("sycl::sub_group::", "get_max_local_range leader"),
    ],
})  # fmt: skip
_RUNTIME = library.RUNTIME | table({
    Runtime.INSPECTS: [
        *names(SYCL, "free range::size detail::array::get buffer::set_final_data buffer::size"),
        *names(SYCL, "handler::depends_on host_accessor::host_accessor buffer::get_host_access"),
    ],
    Runtime.COPIES: names(SYCL, _QUEUES, "::memcpy"),
    Runtime.RETURNS_ALLOCATION: names(SYCL, "malloc aligned_alloc", "_device _shared _host"),
    Runtime.OWNS_ALLOCATION: ["sycl::buffer::buffer"],
    Runtime.SHARES_ALLOCATION: names(SYCL, "accessor::accessor buffer::get_access"),
    Runtime.HOLDS_ARGUMENTS: [
        *names(SYCL, "range::range nd_range::nd_range"),
        f"{_EXTENSION}launch_config::launch_config",
    ],
    Runtime.ASKS_LOCAL_MEMORY: names("sycl::local_accessor::local_accessor", "- _base"),
    Runtime.SUBMITS: ["sycl::queue::submit", f"{_EXTENSION}submit"],
    Runtime.LAUNCHES_OBJECT: [
        *names(SYCL, _QUEUES, "::", "parallel_for single_task"),
        *names(_EXTENSION, "nd_launch parallel_for single_task"),
    ],
})  # fmt: skip
_CONFIGURATION, _PROPERTIES = names(_EXTENSION, "launch_config properties")
_LAUNCH_PARTS = table({
    LaunchPart.GROUPS: ["sycl::nd_range"],
    LaunchPart.HANDLER: ["sycl::handler"],
    LaunchPart.PLAIN: names(SYCL, "queue range id event detail::code_location"),
})  # fmt: skip


class Sycl(ProgrammingModel):
    launched_role = Role.KERNEL_BODY
    has_work_groups = True
    _math = frozenset(_MATH)

    def is_kernel(self, function: Function) -> bool:
        if function.name != "operator()" or not function.qualifiers:
            return function.is_lambda
        is_launched = function.qualifiers[-1] in _launched_classes(function.program)
        return is_launched or kernels.takes_work_item(function.declarator, of_a_group=True)

    def role_of(self, function: Function) -> Role:
        """A device function is any that a kernel calls. The host may call it too."""
        if self.is_kernel(function):
            return Role.KERNEL_BODY
        if "SYCL_EXTERNAL" in function.specifiers or kernels.takes_group_item(function.declarator):
            return Role.DEVICE
        return Role.DEVICE if function in _device_code(function.program) else Role.HOST

    def may_be_device_code(self, function: Function) -> bool:
        of_the_host = {*kernels.LAUNCHERS, "queue", "main"}
        return self.is_kernel(function) or function.names_used.isdisjoint(of_the_host)

    def device_lambdas(self, host: Function) -> Iterator[Node]:
        code = host.file.code[host.body.start_byte : host.body.end_byte]
        if kernels.MAY_HOLD_KERNEL.search(code) and not kernels.takes_group_item(host.declarator):
            yield from kernels.kernel_lambdas(host.body, host.written)

    def is_stray_kernel(self, node: Node) -> bool:
        return kernels.launch_around(node) is not None

    def labels(self, kernel: Function) -> list[str]:
        if not (kernel.is_lambda and (host := kernel.owner)):
            return []
        calls = kernels.launch_calls(host.body)
        own = (call for call in calls if kernel.node in kernels.launched_values(call, host.written))
        return list(dict.fromkeys(filter(None, map(kernels.kernel_name, own))))

    def behaviour(self, callee: Symbol) -> Behaviour | None:
        found = library.entry_for(callee, _BEHAVIOURS)
        # A `multi_ptr` or a swizzle leads to more than an entry speaks of.
        if found == PLAIN and not _classes_taken(callee) <= set(_VALUES):
            return None
        if not found and _is_pointer_arithmetic(callee):
            return _ELEMENT
        return found or (_method_behaviour(callee) if callee.is_library else None)

    def runtime(self, callee: Symbol) -> Runtime | None:
        return library.entry_for(callee, _RUNTIME)

    def runs_as_written(self, callee: Symbol) -> bool:
        """Indices and vectors are the same on both sides."""
        if not (callee.is_library and callee.qualified.startswith(SYCL)):
            return True
        classes = _classes_taken(callee)
        is_operator = callee.name.startswith("operator") and bool(classes)
        return scope_of(callee) in _VALUES or (is_operator and classes <= set(_VALUES))

    def math_function(self, callee: Symbol) -> tuple[str, str] | None:
        return library.math_function(callee, self._math, ("", "std::", SYCL, "dpct::"))

    def math_result(self, namespace: str, name: str, *arguments: Type) -> Type | None:
        """There are no global overloads, and SYCL has none for two different real types."""
        if namespace == "std::":
            return library.overloaded_result(name, *arguments)
        reals = {argument.unqualified for argument in arguments if not argument.is_integer}
        if namespace and not arguments[0].is_integer:
            is_matched = namespace == SYCL or len(reals) == 1
            return arguments[0].unqualified if is_matched and reals <= {FLOAT, DOUBLE} else None
        return DOUBLE if reals == {DOUBLE} else None

    def launch_part(self, given: Type) -> LaunchPart | None:
        if given.record and class_of(given) == _CONFIGURATION:
            has_groups = self.launch_part(given.record.arguments[0]) is LaunchPart.GROUPS
            return LaunchPart.CONFIGURED_GROUPS if has_groups else LaunchPart.PLAIN
        return _LAUNCH_PARTS.get(class_of(given))

    def may_ask_local_memory(self, given: Type) -> bool:
        """A reduction does, and so does a property."""
        if class_of(given) in (_CONFIGURATION, _PROPERTIES):
            return "work_group_scratch_size" in given.spelling
        if given.record and class_of(given) == "std::vector":
            return self.may_ask_local_memory(given.record.arguments[0])
        return not given.is_integer and self.launch_part(given) is None

    def lends_memory(self, given: Type) -> bool:
        return class_of(given) in ("sycl::buffer", "sycl::property_list")

    def is_local_memory(self, handle: Type) -> bool:
        # A template's values are shown only in its spelling.
        is_old_form = self.is_data_handle(handle) and "target::local" in handle.spelling
        return is_old_form or class_of(handle) in _LOCAL

    def is_plain_handle(self, held: Type) -> bool:
        return True

    def is_data_handle(self, handle: Type) -> bool:
        return class_of(handle) in _HANDLES


def _method_behaviour(callee: Symbol) -> Behaviour | None:
    """Of those that are known by their class and their result."""
    scope, result = scope_of(callee), callee.type
    if Trait.METHOD not in callee.traits:
        return None
    if scope in _ATOMICS:
        # Of an atomic pointer, the address that it holds would have to be followed too.
        is_of_numbers = not any(each.holds_addresses for each in (result, *callee.parameters))
        return _UPDATE if is_of_numbers else None
    if scope in _SWIZZLES or callee.qualified == "sycl::vec::operator[]":
        return _FIRST if result.reference else None
    gives_address = result.reference or result.kind is Kind.POINTER
    is_conversion = callee.name.startswith("operator ") and gives_address
    return _ELEMENT if is_conversion and scope in _HANDLES else None


def _is_pointer_arithmetic(callee: Symbol) -> bool:
    """A `multi_ptr` plus or minus a number, which leads to the same data."""
    if not callee.is_library or callee.name not in ("operator+", "operator-"):
        return False
    *pointer, offset = callee.parameters or (OTHER,)
    operands = {class_of(callee.type), *map(class_of, pointer)}
    is_own = bool(pointer) or scope_of(callee) == _POINTER
    return is_own and operands == {_POINTER} and offset.is_integer


def _classes_taken(callee: Symbol) -> set[str]:
    return {class_of(each) for each in callee.parameters if each.record}


@derived
def _launched_classes(program: Program) -> set[str]:
    return {
        kernels.type_name(value)
        for host in program.functions
        if host.names_used & kernels.LAUNCHERS
        for call in kernels.launch_calls(host.body)
        for value in kernels.launched_values(call, host.written)
    }


@derived
def _device_code(program: Program) -> set[Function]:
    return {function for kernel in program.kernels for function in called_by(kernel)}
