"""A struct that is passed by value is copied to each thread's stack.

A kernel's parameters arrive in constant memory. Once one has its address taken, by a call that
takes a reference, a choice between two members or an index that is only known at run time, nvcc
gives every thread a copy.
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
compilers, older toolkits and cards below sm_70. A local reference or pointer into the parameter,
as in `Field &f = near ? args.a : args.b`, becomes `const` with it.

**Safe** when the parameter is never changed and `const` selects no other overload. For a device
function, its type must also be copied plainly, the function must store to nothing but its own
variables or else be given only locals that it cannot reach, and every declaration must be in sight.
The rule is silent otherwise.
"""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, escapes
from regfix.analysis.effects.uses import Access, accesses
from regfix.analysis.flow.variables import declared_by, is_unaliased, object_of
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.context import has_scratch, vendors
from regfix.rewrite.headings import fresh_macro, guarded_macro, projects_macro
from regfix.rewrite.hoisting import disturbs
from regfix.rewrite.references import (
    compares_addresses,
    const_edits,
    const_reference,
    may_be_bound,
    type_start,
)
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.call_graph import Call, calls_to
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.kinds import Op
from regfix.semantic.linkage import is_redeclared_elsewhere, is_used_elsewhere
from regfix.semantic.prototypes import (
    has_hidden_prototype,
    is_overloaded,
    is_specialised,
    prototypes_of,
)
from regfix.semantic.queries import (
    declared_types,
    has_bare_base_type,
    has_kind,
    is_private,
    lies_in_object,
    possible_types,
    resolved,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source.edit import Edit
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import (
    arguments,
    enclosing,
    field,
    holds,
    operator,
    text,
    with_parentheses,
)

_SMALLEST_BYTES = 32
_GRID_CONSTANT = "__grid_constant__"
_SELECTING = (
    *("field_expression", "subscript_expression", "pointer_expression"),
    *("conditional_expression", "parenthesized_expression"),
)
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
    takers = (*_SELECTING, "argument_list", "call_expression", "init_declarator")
    return use.parent is not None and use.parent.type in takers


def _size(function: Function, parameter: Variable) -> int:
    return max((each.size or 0 for each in possible_types(function, parameter) or ()), default=0)


def _fix(function: Function, parameter: Variable) -> Fix | None:
    is_const = "const" in parameter.specifiers
    aliases = () if is_const else _for_const(function, parameter)
    if aliases is None or has_hidden_prototype(function):
        return None
    position, prototypes = (
        function.parameter_nodes.index(parameter.declaration),
        prototypes_of(function),
    )
    if any(is_redeclared_elsewhere(function, each.file.path) for each in prototypes):
        return None
    declared = [(function.file, parameter.declaration)]
    if function.role is Role.KERNEL:
        declared += [(p.file, p.parameters[position]) for p in prototypes if not p.is_instantiation]
        parts = [_grid_constant(function, *each) for each in declared]
        summary = f"make `{parameter.name}` a `const __grid_constant__`"
    elif _can_be_reference(function, position):
        declared += [(p.file, p.parameters[position]) for p in prototypes]
        parts = [const_reference(function, file, n, field(n, "declarator")) for file, n in declared]
        summary = f"pass `{parameter.name}` by `const` reference"
    else:
        return None
    if None in parts:
        return None
    edits = (*(edit for part in parts for edit in part or ()), *aliases)
    # An inlined function's copy is nearly always optimised away.
    is_copied = function.role is Role.KERNEL or any("noinline" in w for w in function.specifiers)
    return Fix(summary, edits, promise=0.55 if is_copied else 0.1, bundles=("all",))


def _for_const(function: Function, variable: Variable) -> tuple[Edit, ...] | None:
    """The `const` that local references and pointers into it then need too.

    None unless it still compiles, and no call picks another overload.
    """
    if symbols_of(function).has_hidden_use(variable) or "decltype" in function.names_used:
        return None
    edits: list[Edit] = []
    for use, access in accesses(function, variable, of_pointee=variable.is_pointer).items():
        # One that is returned is moved from, and its type may have no way to be copied.
        parent = with_parentheses(use).parent
        if access is Access.WRITES or (parent and parent.type == "return_statement"):
            return None
        if access is Access.BORROWS:
            alias = _alias_made_of(function, use)
            own = alias and const_edits(function, function.file, alias.declaration)
            further = _for_const(function, alias) if alias and own is not None else None
            if further is None:
                return None
            edits += [*(own or ()), *further]
    return tuple(dict.fromkeys(edits))


def _alias_made_of(function: Function, use: Node) -> Variable | None:
    """The `r` of `T &r = c ? use.a : other;`, or of the same with a pointer."""
    node = use
    while (parent := node.parent) and parent.type in _SELECTING:
        is_operand = node in (field(parent, "argument"), *parent.named_children[-2:])
        if not is_operand or any(n.uncast.op is Op.CALL for _, n in resolved(function, parent)):
            return None
        arms = parent.named_children[1:] if parent.type == "conditional_expression" else []
        if len({each.spelling for arm in arms for each in possible_types(function, arm) or ()}) > 1:
            return None
        node = parent
    is_value = parent is not None and parent.type == "init_declarator" and parent.parent
    declared = declared_by(function, parent.parent) if parent and parent.parent and is_value else []
    if len(declared) != 1 or declared[0].shape not in (("reference",), ("pointer",)):
        return None
    alias = declared[0]
    is_forwarded = b"&&" in (alias.declarator.text or b"").partition(b"=")[0]
    is_plain = is_private(function, alias) and has_bare_base_type(function, alias)
    is_circular = any(holds(node, each) for each in symbols_of(function).uses(alias))
    return alias if is_plain and not (is_forwarded or is_circular) else None


def _can_be_reference(function: Function, position: int) -> bool:
    # Another overload could come to fit a call as well.
    has_rival = is_overloaded(function, function.name)
    if has_rival or enclosing(function.node, CLASSES) or "decltype" in function.names_used:
        return False
    if not function.name.isidentifier() or "__host__" in function.specifiers:
        return False
    calls, parameter = calls_to(function), function.parameters[position]
    if calls is None or is_used_elsewhere(function):
        return False
    if not parameter or escapes(function, parameter) or compares_addresses(function):
        return False
    if not all(may_be_bound(function.program, call.node.children[position]) for call in calls):
        return False
    if not all(_is_undisturbed(call, position) for call in calls):
        return False
    effects = effects_of(function, function.body)
    if not effects.stores and not effects.synchronizes:
        return True
    return all(c.written and _is_out_of_reach(c.caller, c.written, position) for c in calls)


def _is_undisturbed(call: Call, position: int) -> bool:
    """By the other arguments, which may be evaluated after the copy is made."""
    if not call.written:
        return False
    effects = [effects_of(call.caller, each) for each in arguments(call.written)]
    defaults = (each.uncast for each in call.node.children[len(effects) :])
    if any(each.op is not Op.CONSTANT and each.value is None for each in defaults):
        return False
    own, others = effects[position : position + 1], effects[:position] + effects[position + 1 :]
    return not any(disturbs(other, each) for each in own for other in others)


def _is_out_of_reach(caller: Function, call: Node, position: int) -> bool:
    """Whether the argument is a local that the callee has no other way to."""
    given = arguments(call)
    variable = object_of(caller, given[position]) if position < len(given) else None
    if not variable or variable.shape or not is_unaliased(caller, variable):
        return False
    is_inside = lies_in_object(caller, given[position])
    return is_inside and variable not in effects_of(caller, call).writes


def _grid_constant(
    function: Function, file: SourceFile, parameter: Node
) -> tuple[Edit, ...] | None:
    """Behind a macro, since it fails below sm_70 and other compilers warn of it."""
    program, const = function.program, const_edits(function, file, parameter)
    name, definitions = projects_macro(program, file, parameter, _GRID_CONSTANT), []
    if not name:
        name = fresh_macro(program, "GRID_CONSTANT")
        definitions.append(guarded_macro(file, parameter, _HAS_GRID_CONSTANT, name, _GRID_CONSTANT))
    words = f"{'const ' * bool(const)}{name} ".encode()
    return (
        None
        if const is None
        else (*definitions, Edit.insert(file.path, type_start(parameter), words))
    )
