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
__global__ void apply(const GRID_CONSTANT Table table, float *out)
```

The macro is defined at the top of the file, unless the project has one. It is empty for other
compilers, older toolkits and cards below sm_70.

**Safe** when the parameter is never changed and `const` selects no other overload. For a device
function, its type must also be copied plainly, the function must store to nothing but its own
variables or else be given only locals that it cannot reach, and every declaration must be in sight.
The rule is silent otherwise.
"""

import itertools
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, escapes
from regfix.analysis.effects.uses import Access, accesses
from regfix.analysis.flow.variables import is_unaliased, object_of
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.attributes import guarded
from regfix.rewrite.context import has_scratch, vendors
from regfix.rewrite.headings import at_top
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.call_graph import calls_to
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.kinds import Sort, Storage, Trait
from regfix.semantic.linkage import is_redeclared_elsewhere, is_used_elsewhere
from regfix.semantic.program import Program
from regfix.semantic.prototypes import has_hidden_prototype, is_specialised, prototypes_of
from regfix.semantic.queries import declared_types, has_kind, lies_in_object, possible_types
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Symbol
from regfix.semantic.types import Kind
from regfix.source.edit import Edit
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import arguments, enclosing, field, operator, text, with_parentheses

_SMALLEST_BYTES = 32
_GRID_CONSTANT = "__grid_constant__"
_HAS_GRID_CONSTANT = (
    *("defined(__NVCC__)", f"defined({_GRID_CONSTANT})"),
    *("defined(__CUDA_ARCH__)", "__CUDA_ARCH__ >= 700"),
)


@rule("large-argument", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if (context.measurements and not has_scratch(context)) or is_specialised(function):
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
    node, types = parameter.declaration, declared_types(function, parameter)
    if not has_kind(function, parameter, Kind.RECORD) or parameter.shape or "..." in text(node):
        return False
    layouts = (None if each.volatile else each.layout for each in types)
    if not all(each and each.is_copied_bitwise and not each.destructors for each in layouts):
        return False
    if _GRID_CONSTANT in function.program.macros.names_behind(_words(function.file, node)):
        return False
    uses = symbols_of(function).uses(parameter)
    if function.role is Role.KERNEL and not any(_may_need_address(function, use) for use in uses):
        return False
    return bool(uses) and parameter not in effects_of(function, function.body).writes


def _words(file: SourceFile, parameter: Node) -> set[str]:
    return identifiers(file.code[file.start_of(parameter) : parameter.end_byte])


def _may_need_address(kernel: Function, use: Node) -> bool:
    while use.parent and use.parent.type == "field_expression":
        use = use.parent
    kinds = {each.kind for each in possible_types(kernel, use) or ()}
    if operator(use.parent or use) != "&" and kinds.isdisjoint((Kind.RECORD, Kind.ARRAY)):
        return False
    takers = ("argument_list", "subscript_expression", "pointer_expression", "call_expression")
    return use.parent is not None and use.parent.type in (*takers, "init_declarator")


def _size(function: Function, parameter: Variable) -> int:
    return max((each.size or 0 for each in possible_types(function, parameter) or ()), default=0)


def _fix(function: Function, parameter: Variable) -> Fix | None:
    if "const" not in parameter.specifiers and not _can_be_const(function, parameter):
        return None
    position = function.parameter_nodes.index(parameter.declaration)
    if has_hidden_prototype(function):
        return None
    prototypes = prototypes_of(function)
    if any(is_redeclared_elsewhere(function, each.file.path) for each in prototypes):
        return None
    declared = [(function.file, parameter.declaration)]
    if function.role is Role.KERNEL:
        declared += [(p.file, p.parameters[position]) for p in prototypes if not p.is_instantiation]
        edits = [edit for each in declared for edit in _grid_constant(function.program, *each)]
        summary = f"make `{parameter.name}` a `const __grid_constant__`"
    elif _can_be_reference(function, position):
        declared += [(p.file, p.parameters[position]) for p in prototypes]
        edits = [edit for file, node in declared for edit in _const_reference(file, node)]
        summary = f"pass `{parameter.name}` by `const` reference"
    else:
        return None
    # A second `const` is an error, and a macro may have one in some builds only.
    macros = function.program.macros
    if any("const" in macros.names_behind(_words(*each) - {"const"}) for each in declared):
        return None
    # An inlined function's copy is nearly always optimised away.
    is_copied = function.role is Role.KERNEL or any("noinline" in w for w in function.specifiers)
    return Fix(summary, tuple(edits), promise=0.55 if is_copied else 0.1, bundles=("all",))


def _can_be_const(function: Function, parameter: Variable) -> bool:
    """Whether it still compiles, and no call picks another overload."""
    if symbols_of(function).has_hidden_use(parameter) or "decltype" in function.names_used:
        return False
    uses = accesses(function, parameter)
    # One that is returned is moved from, and its type may have no way to be copied.
    parents = (with_parentheses(use).parent for use in uses)
    is_returned = any(parent and parent.type == "return_statement" for parent in parents)
    return not is_returned and set(uses.values()) == {Access.READS}


def _can_be_reference(function: Function, position: int) -> bool:
    # Another overload could come to fit a call as well.
    is_overloaded = len(function.program.functions_named(function.name)) > 1
    if is_overloaded or enclosing(function.node, CLASSES) or "decltype" in function.names_used:
        return False
    if not function.name.isidentifier() or "__host__" in function.specifiers:
        return False
    calls, parameter = calls_to(function), function.parameters[position]
    if calls is None or is_used_elsewhere(function):
        return False
    if not parameter or escapes(function, parameter):
        return False
    # Device code may copy a constant of the host, but not refer to it.
    named = (node.symbol for call in calls for node in call.node.children[position].walk())
    if any(s and s.sort is Sort.VARIABLE and _is_host_object(s) for s in named):
        return False
    effects = effects_of(function, function.body)
    if not effects.stores and not effects.synchronizes:
        return True
    return all(c.written and _is_out_of_reach(c.caller, c.written, position) for c in calls)


def _is_host_object(variable: Symbol) -> bool:
    is_constant = variable.storage is Storage.CONSTANT and Trait.ON_DEVICE not in variable.traits
    return is_constant and variable.type.innermost.record is not None


def _is_out_of_reach(caller: Function, call: Node, position: int) -> bool:
    """Whether the argument is a local that the callee has no other way to."""
    given = arguments(call)
    variable = object_of(caller, given[position]) if position < len(given) else None
    if not variable or variable.shape or not is_unaliased(caller, variable):
        return False
    is_inside = lies_in_object(caller, given[position])
    return is_inside and variable not in effects_of(caller, call).writes


def _grid_constant(program: Program, file: SourceFile, parameter: Node) -> Iterator[Edit]:
    """Behind a macro, since it fails below sm_70 and other compilers warn of it."""
    name = _projects_macro(program, file, parameter)
    if not name:
        names = (f"{'REGFIX_' * count}GRID_CONSTANT" for count in itertools.count())
        name = next(each for each in names if not program.paths_naming(each))
        defined = guarded(_HAS_GRID_CONSTANT, f"#define {name} {_GRID_CONSTANT}")
        lines = [b"", *defined[:-1], b"#else", f"#define {name}".encode(), b"#endif"]
        yield at_top(file, parameter, lines)
    const = "" if _is_const(parameter) else "const "
    yield Edit.insert(file.path, _after_attributes(parameter), f"{const}{name} ".encode())


def _projects_macro(program: Program, file: SourceFile, parameter: Node) -> str | None:
    """One that is already named above, and is empty where the attribute is lacking."""
    macros = program.macros
    for name in sorted(filter(macros.__contains__, identifiers(file.code[: parameter.start_byte]))):
        if {macro.body for macro in macros.definitions(name)} == {b"", _GRID_CONSTANT.encode()}:
            return name
    return None


def _const_reference(file: SourceFile, parameter: Node) -> Iterator[Edit]:
    if not _is_const(parameter):
        yield Edit.insert(file.path, _after_attributes(parameter), b"const ")
    if name := field(parameter, "declarator"):
        yield Edit.insert(file.path, name.start_byte, b"&")
    else:
        *_, last = itertools.takewhile(lambda child: child.type != "=", parameter.children)
        yield Edit.insert(file.path, last.end_byte, b" &")


def _after_attributes(parameter: Node) -> int:
    return next(n for n in parameter.children if n.type != "attribute_declaration").start_byte


def _is_const(parameter: Node) -> bool:
    return any(text(child) == "const" for child in parameter.children)
