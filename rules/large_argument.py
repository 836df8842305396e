"""A struct that is passed by value is copied to each thread's stack.

A kernel's parameters arrive in constant memory. Once one has its address taken, by a call that
takes a reference or by an index that is only known at run time, nvcc gives every thread a copy.
`__grid_constant__` (CUDA 11.7 and later) lets the kernel use the one in constant memory. A device
function that is not inlined avoids its copy with a `const` reference.

```cuda
__device__ float weigh(Table table, int i);
__global__ void apply(Table table, float *out)
```

becomes

```cuda
__device__ float weigh(const Table &table, int i);
__global__ void apply(const __grid_constant__ Table table, float *out)
```

**Safe** when the parameter is never changed and `const` selects no other overload. For a device
function, its type must also be copied plainly, the function must store to nothing but its own
variables or else be given only locals that it cannot reach, and every declaration must be in sight.
The rule is silent otherwise.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, escapes, form_of
from regfix.analysis.host.declarations import declared_function, full_name
from regfix.analysis.prototypes import prototypes_of
from regfix.analysis.tracing.forms import GENERIC, Base, forms_of
from regfix.analysis.types import possible_types
from regfix.analysis.usage import is_behind_macro
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.context import has_scratch, vendors
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.scopes import Variable
from regfix.source.edit import Edit
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import (
    CONDITIONAL_DIRECTIVES,
    ancestors,
    arguments,
    callee_name,
    enclosing,
    field,
    holds,
    operator,
    text,
    walk,
)

_SMALLEST_BYTES = 32
_GRID_CONSTANT = b"__grid_constant__"


@rule("large-argument", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if context.measurements and not has_scratch(context):
        return
    if function.role is Role.KERNEL:
        is_cuda = function.program.dialect is Dialect.CUDA and b"__HIP" not in function.file.code
        if not is_cuda or vendors(context, function) != [Vendor.NVIDIA]:
            return
    elif function.role is not Role.DEVICE or function.is_lambda:
        return
    for parameter in function.parameters:
        if not parameter or not _is_candidate(function, parameter):
            continue
        size = _size(function, parameter)
        if size >= _SMALLEST_BYTES and (fix := _fix(function, parameter)):
            message = f"`{parameter.name}` is passed by value, so each thread may copy {size} bytes"
            yield Finding(function.file.span(parameter.identifier), message, (fix,))


def _is_candidate(function: Function, parameter: Variable) -> bool:
    form, node = form_of(function, parameter), parameter.declaration
    is_struct = form.base in (Base.RECORD, Base.GENERIC) and not (form.levels or form.reference)
    if not is_struct or form.volatile or parameter.shape or "..." in text(node):
        return False
    if _GRID_CONSTANT in function.file.code[function.file.start_of(node) : node.end_byte]:
        return False
    uses = function.scopes.uses(parameter)
    if function.role is Role.KERNEL and not any(_may_need_address(function, use) for use in uses):
        return False
    return bool(uses) and parameter not in effects_of(function, function.body).writes


def _may_need_address(kernel: Function, use: Node) -> bool:
    while use.parent and use.parent.type == "field_expression":
        use = use.parent
    member = forms_of(kernel.program).member(GENERIC, text(field(use, "field")))
    if operator(use.parent or use) != "&" and (
        member.is_number or member.levels[:1] == ("pointer",)
    ):
        return False
    kinds = ("argument_list", "subscript_expression", "pointer_expression", "call_expression")
    return use.parent is not None and use.parent.type in (*kinds, "init_declarator")


def _size(function: Function, parameter: Variable) -> int:
    return max((each.size or 0 for each in possible_types(function, parameter) or ()), default=0)


def _fix(function: Function, parameter: Variable) -> Fix | None:
    if "const" not in parameter.specifiers and not _can_be_const(function, parameter):
        return None
    position = function.parameter_nodes.index(parameter.declaration)
    prototypes = prototypes_of(function)
    declared = [(function.file, parameter.declaration)]
    if function.role is Role.KERNEL:
        declared += [(p.file, p.parameters[position]) for p in prototypes if not p.is_instantiation]
        edits = [_grid_constant(file, node) for file, node in declared]
        summary = f"make `{parameter.name}` a `const __grid_constant__`"
    elif _can_be_reference(function, position):
        declared += [(p.file, p.parameters[position]) for p in prototypes]
        edits = [edit for file, node in declared for edit in _const_reference(file, node)]
        summary = f"pass `{parameter.name}` by `const` reference"
    else:
        return None
    # An inlined function's copy is nearly always optimised away.
    is_copied = function.role is Role.KERNEL or any("noinline" in w for w in function.specifiers)
    return Fix(summary, tuple(edits), promise=0.55 if is_copied else 0.1, bundles=("all",))


def _can_be_const(function: Function, parameter: Variable) -> bool:
    """Whether no call could pick another overload. What `const` forbids fails to compile."""
    if is_behind_macro(function, parameter.name) or "decltype" in function.names_used:
        return False
    program, uses = function.program, function.scopes.uses(parameter)
    calls = {a for use in uses for a in ancestors(use) if a.type == "call_expression"}
    optional = (use for use in uses if _is_in_some_builds(function, use))
    if any(_may_need_address(function, use) and not _is_element(use) for use in optional):
        return False
    names = {callee_name(call) for call in calls}
    names |= {"operator()", "operator[]"}
    return all(len(program.functions_named(name)) <= 1 for name in names if name)


def _is_in_some_builds(function: Function, use: Node) -> bool:
    """There, the compiler may never get to say what `const` forbids."""
    directive = enclosing(use, CONDITIONAL_DIRECTIVES)
    return directive is not None and holds(function.body, directive)


def _is_element(use: Node) -> bool:
    """Whether it only takes part in arithmetic, as in `table.weights[i] * x`."""
    while use.parent and use.parent.type in ("field_expression", "subscript_expression"):
        use = use.parent
    return use.parent is not None and use.parent.type == "binary_expression"


def _can_be_reference(function: Function, position: int) -> bool:
    program = function.program
    if len(program.functions_named(function.name)) > 1 or enclosing(function.node, CLASSES):
        return False
    if (
        not function.name.isidentifier()
        or "__host__" in function.specifiers
        or _has_own_copying(function)
    ):
        return False
    includers = {function.file.path, *program.project.includers(function.file.path)}
    elsewhere = set(program.project.mentions(function.name)) - set(program.paths)
    if elsewhere and ("static" not in function.specifiers or elsewhere & includers):
        return False
    calls = _calls(function)
    if calls is None:
        return False
    effects = effects_of(function, function.body)
    if not effects.stores and not effects.synchronizes:
        return True
    return all(_is_out_of_reach(caller, call, position) for caller, call in calls)


def _has_own_copying(function: Function) -> bool:
    """Whether any class of the unit has a destructor or a copy constructor."""
    special = re.compile(
        rb"~\s*\w+\s*\(\s*\)\s*\{|\b(\w+)\s*\(\s*(?:const\s+)?\1\b[^,()]*&[^,()]*\)\s*[:{;]"
    )
    program = function.program
    return any(special.search(program.file(path).code) for path in program.paths)


def _calls(function: Function) -> list[tuple[Function, Node]] | None:
    """None if it is named in any other way, such as for its address or by a macro."""
    program, name, calls = function.program, function.name, []
    macros = program.macros
    if any(name in identifiers(m.body) for word in macros for m in macros.definitions(word)):
        return None
    for file in map(program.file, program.paths_naming(name)):
        named = (
            node for node in walk(file.root) if node.type == "identifier" and text(node) == name
        )
        for node in (node for node in named if not declared_function(node)):
            call, caller = full_name(node).parent, program.function_at(file, node.start_byte)
            if not caller or not call or field(call, "function") != full_name(node):
                return None
            calls.append((caller, call))
    return calls


def _is_out_of_reach(caller: Function, call: Node, position: int) -> bool:
    """Whether the argument is a local that the callee has no other way to."""
    given = arguments(call)
    root = given[position] if position < len(given) else None
    while root and root.type == "field_expression" and "->" not in text(root):
        root = field(root, "argument")
    variable = caller.scopes.resolve(root)
    if not variable or variable.shape or not variable.is_automatic or escapes(caller, variable):
        return False
    is_reference = form_of(caller, variable).reference
    return not is_reference and variable not in effects_of(caller, call).writes


def _grid_constant(file: SourceFile, parameter: Node) -> Edit:
    const = b"" if _is_const(parameter) else b"const "
    return Edit.insert(file.path, parameter.start_byte, const + _GRID_CONSTANT + b" ")


def _const_reference(file: SourceFile, parameter: Node) -> Iterator[Edit]:
    if not _is_const(parameter):
        yield Edit.insert(file.path, parameter.start_byte, b"const ")
    if name := field(parameter, "declarator"):
        yield Edit.insert(file.path, name.start_byte, b"&")
    else:
        yield Edit.insert(file.path, (field(parameter, "type") or parameter).end_byte, b" &")


def _is_const(parameter: Node) -> bool:
    return any(text(child) == "const" for child in parameter.children)
