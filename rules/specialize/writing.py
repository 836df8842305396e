"""Makes a kernel's parameter that of a template, and has each launch choose."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.launch.launches import blocks, launches_of
from regfix.rewrite.hoisting import Pieces
from regfix.rewrite.lines import is_listed, line_break
from regfix.semantic.call_graph import Call, calls_to
from regfix.semantic.declared_names import definitions_behind
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op, Storage, Trait
from regfix.semantic.linkage import is_used_elsewhere
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument, macros_in
from regfix.semantic.prototypes import has_hidden_prototype, prototypes_of
from regfix.semantic.queries import constant_value, type_of
from regfix.semantic.types import BOOL, INT
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import POSITION_MACROS
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.layout import has_comment
from regfix.source.lexing import closing_bracket, identifiers
from regfix.source.macros import Macros
from regfix.source.syntax import (
    arguments,
    callee_name,
    enclosing,
    field,
    find,
    last_name,
    template_parameters,
    text,
)

from .modes import Mode

_LAUNCH_MACRO, _MACRO_ARGUMENTS = "hipLaunchKernelGGL", 5
_KEYS = ("struct", "class", "union", "enum")
_LINKAGE = re.compile(rb"\bextern\b[^;{}()]*\{")
_LITERALS = ("true", "false", "number_literal")
_ATOMS = ("identifier", "field_expression", "subscript_expression", "parenthesized_expression")


def specializing_edits(kernel: Function, mode: Mode) -> tuple[Edit, ...]:
    """Raises Unknown."""
    file, parameter = kernel.file, mode.parameter
    position = kernel.parameter_nodes.index(parameter.declaration)
    earlier = identifiers(file.code[kernel.span.start : parameter.identifier.start_byte])
    if parameter.name in kernel.program.macros.names_behind(earlier):
        raise Unknown("the kernel's head uses that name for something else")
    start, end = parameter.declaration.byte_range
    if file.code[:start].rstrip()[-1] not in b"(," or file.code[end:].lstrip()[0] not in b",)":
        raise Unknown("the parameter has an attribute or a macro")
    launches = {_choice(kernel, mode, position, call) for call in _launches(kernel)}
    return (
        _declaration(kernel, f"{mode.type_name} {parameter.name}".encode()),
        *map(Edit.replace, _with_comma(file, kernel.parameter_nodes, position)),
        *sorted(launches, key=lambda edit: edit.span),
    )


def fixing_edits(kernel: Function, mode: Mode, value: str) -> tuple[Edit, ...]:
    """Only to measure with: the parameter keeps its place, and a constant takes its name."""
    file, name = kernel.file, mode.parameter.name
    constant = f" const {mode.type_name} {name} = {value};"
    return (
        Edit.replace(file.span(mode.parameter.identifier), f"regfix_{name}".encode()),
        Edit.insert(file.path, kernel.body.start_byte + 1, constant.encode()),
    )


def _declaration(kernel: Function, parameter: bytes) -> Edit:
    """It comes first, so that a template's other arguments can still be deduced."""
    file, start = kernel.file, kernel.span.start
    if others := template_parameters(kernel.template):
        return Edit.insert(file.path, others[0][1].start_byte, parameter + b", ")
    return Edit.insert(file.path, start, b"template <%s>" % parameter + line_break(file, start))


def _launches(kernel: Function) -> list[Call]:
    bodies, listed = instances_of(kernel).bodies, field(kernel.declarator, "parameters")
    if bool(kernel.template or kernel.template_parameters) != bool(
        template_parameters(kernel.template)
    ):
        raise Unknown("the kernel is a specialisation, or a template with no head of its own")
    if prototypes_of(kernel) or has_hidden_prototype(kernel):
        raise Unknown("the kernel is declared in another place too")
    if any(Trait.EXPORTED in body.symbol.traits for body in bodies):
        raise Unknown("the kernel is exported")
    head = kernel.file.code[kernel.span.start : (listed or kernel.body).end_byte]
    has_defaults = listed is None or b"=" in kernel.file.code[listed.start_byte : listed.end_byte]
    is_odd = b"#" in head or has_defaults or len(kernel.program.functions_named(kernel.name)) > 1
    if is_odd:
        raise Unknown("the kernel has overloads, default arguments or an `#if` in its head")
    if _has_linkage(kernel):
        raise Unknown("the kernel may have C linkage")
    if _defines_type(kernel):
        raise Unknown("a type or a lambda of the kernel's own would depend on the flag")
    declared = (n.named for body in bodies for n in body.nodes if n.op is Op.DECLARE)
    if any(each.storage is Storage.STATIC for each in declared):
        raise Unknown("each side would have its own static variable")
    if gap := launches_of(kernel, blocks).gap:
        raise Unknown(gap.reason)
    calls = calls_to(kernel)
    if not calls or is_used_elsewhere(kernel) or any(c.node.op is not Op.LAUNCH for c in calls):
        raise Unknown("not every use of the kernel is a launch in this file")
    if len(list(kernel.program.occurrences(kernel.name))) != len({c.node.start for c in calls}) + 1:
        raise Unknown("the kernel's name has other uses")
    return calls


def _has_linkage(kernel: Function) -> bool:
    """The tree lacks an `extern "C" {` that an `#if` or a macro holds."""
    code, start = kernel.file.code, kernel.span.start
    earlier = identifiers(code[: kernel.body.start_byte])
    macros = definitions_behind(kernel.program.macros, *earlier)
    if any(re.search(rb'\bextern\s*"', each.body) for each in macros):
        return True
    ends = (closing_bracket(code, each.end() - 1) for each in _LINKAGE.finditer(code, 0, start))
    is_inside = any(end is None or end > start for end in ends)
    return is_inside or enclosing(kernel.node, ("linkage_specification",)) is not None


def _defines_type(kernel: Function) -> bool:
    """In a template its uses could need `typename`, and each side gets its own static variables."""
    program, written = kernel.program, find(kernel.body, *(f"{key}_specifier" for key in _KEYS))
    is_hidden = not program.macros.names_behind(macros_in(program, kernel.body)).isdisjoint(_KEYS)
    is_declared = any(field(n, "body") or is_listed(n) for n in written)
    return is_hidden or is_declared or bool(instances_of(kernel).nested)


def _choice(kernel: Function, mode: Mode, position: int, launch: Call) -> Edit:
    host, file = launch.caller, launch.caller.file
    call, name, given = _parts(kernel, launch)
    statement, argument = call.parent, given[position]
    if statement is None or statement.type != "expression_statement":
        raise Unknown(f"the launch on line {file.line(call.start_byte)} is no statement of its own")
    first = len(arguments(call)) - len(given)
    gone = _with_comma(file, arguments(call), first + position)

    def launch_of(value: str) -> Pieces:
        ends = [
            name.end_byte,
            *(at for span in gone for at in (span.start, span.end)),
            statement.end_byte,
        ]
        kept = (Span(file.path, *each) for each in zip(ends[::2], ends[1::2], strict=True))
        lead = Span(file.path, statement.start_byte, name.start_byte)
        return *[lead] * (lead.start < lead.end), *_instance(file, call, name, value), *kept

    *cases, other = mode.values
    type_ = type_of(host, argument)
    if not type_ or not (
        type_.is_integer if mode.cases is None else type_.unqualified in (BOOL, INT)
    ):
        raise Unknown(f"the argument on line {file.line(call.start_byte)} has another type")
    # In a template, a constant may be another for the next instantiation.
    may_vary = host.template_parameters and argument.type not in _LITERALS
    if not may_vary and (value := constant_value(host, argument)) is not None:
        known = str(bool(value)).lower() if mode.cases is None else str(value)
        return Edit.replace(file.span(statement), *launch_of(known if known in cases else other))
    effects, rest = effects_of(host, argument), (*arguments(call), *call.named_children[1:-1])
    others = (effects_of(host, each) for each in rest if each not in (name, argument))
    if not effects.is_pure or any(
        each.writes & effects.reads or (effects.loads and each.stores) for each in others
    ):
        raise Unknown(
            f"the argument on line {file.line(call.start_byte)} cannot be evaluated first"
        )
    if not _can_be_repeated(kernel.program.macros, call):
        raise Unknown(f"the launch on line {file.line(call.start_byte)} cannot be written twice")
    gap, pieces = line_break(file, statement.start_byte), list[bytes | Span]()
    for case in cases:
        pieces += [b"if (", *_test(file, argument, case), b") ", *launch_of(case), gap, b"else "]
    pieces += launch_of(other)
    return Edit.replace(
        file.span(statement), *(pieces if is_listed(statement) else (b"{ ", *pieces, b" }"))
    )


def _can_be_repeated(macros: Macros, call: Node) -> bool:
    """A block may hold a static variable, of which each copy would have its own."""
    named = macros.names_behind(identifiers(call.text or b""))
    hides_block = any(b"{" in each.body for each in definitions_behind(macros, *named))
    has_block = hides_block or any(find(call, "compound_statement"))
    return not has_block and named.isdisjoint(POSITION_MACROS)


def _parts(kernel: Function, launch: Call) -> tuple[Node, Node, list[Node]]:
    """The launch as it is written, the kernel's name in it, and the kernel's arguments."""
    file, place = launch.caller.file, launch.node.children[0].uncast
    name = file.root.named_descendant_for_byte_range(place.start, place.end)
    call = name and enclosing(name, ("call_expression",))
    if name and call and text(last_name(name)) == kernel.name:
        is_macro = callee_name(call) == _LAUNCH_MACRO and _LAUNCH_MACRO not in kernel.program.macros
        is_named = name == (arguments(call)[0] if is_macro else field(call, "function"))
        given = arguments(call)[_MACRO_ARGUMENTS * is_macro :]
        is_plain = b"#" not in file.code[call.start_byte : call.end_byte] and len(given) == len(
            kernel.parameters
        )
        is_plain &= not any(has_loose_macro(kernel.program, each) for each in given)
        is_plain &= all(each.type != "parameter_pack_expansion" for each in given)
        if is_named and is_plain and not in_macro_argument(launch.caller, call):
            return call, name, given
    raise Unknown(f"a macro or a pack makes the launch on line {file.line(place.start)}")


def _instance(file: SourceFile, call: Node, name: Node, value: str) -> Pieces:
    """The kernel's name, with `value` for its first template argument."""
    bare = last_name(name) or name
    listed = field(bare.parent, "arguments") if bare != name else None
    head = Span(file.path, name.start_byte, bare.end_byte)
    if listed is None or not listed.named_children:
        return head, f"<{value}>".encode()
    rest = Span(file.path, listed.start_byte + 1, name.end_byte)
    pieces = head, f"<{value}, ".encode(), rest
    # The launch macro would split its argument at the comma.
    return pieces if name == field(call, "function") else (b"(", *pieces, b")")


def _test(file: SourceFile, argument: Node, case: str) -> Iterator[bytes | Span]:
    if case == "true":
        yield file.span(argument)
    else:
        yield from (
            (file.span(argument),) if argument.type in _ATOMS else (b"(", file.span(argument), b")")
        )
        yield f" == {case}".encode()


def _with_comma(file: SourceFile, listed: list[Node], position: int) -> list[Span]:
    """One of a list, and the comma that goes with it. Comments between them stay."""
    own, others = (
        listed[position],
        [*listed[max(position - 1, 0) : position], *listed[position + 1 :]],
    )
    if not others:
        return [file.span(own)]
    gap = (others[0].end_byte, own.start_byte) if position else (own.end_byte, others[0].start_byte)
    comma = file.code.index(b",", *gap)
    gap = (comma, comma + 1) if has_comment(file, *gap) else gap
    return sorted([file.span(own), Span(file.path, *gap)])
