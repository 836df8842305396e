"""Finds the source function behind each kernel of a compiler's report."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from regfix.dialects.sycl.kernels import kernel_name, launch_around, takes_group_item
from regfix.gpu.resources import Resources
from regfix.semantic.call_graph import function_of
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.instances import home_model
from regfix.semantic.kinds import Trait
from regfix.semantic.layers import LayerKernel, layer_kernels
from regfix.semantic.program import Program
from regfix.semantic.unknown import Unknown
from regfix.source.layout import line_start
from regfix.source.syntax import compact, enclosing, field
from regfix.toolchains.signature import Signature, parse_signature
from regfix.toolchains.symbols import demangle

_LAMBDA = re.compile(r"\{lambda\((?P<parameters>[^{}]*)\)#(?P<number>\d+)\}")
_BUILT_IN_TYPES = ("primitive_type", "sized_type_specifier")
_WORD = re.compile(r"\w+")


def owners(program: Program, compiled: Sequence[Resources]) -> dict[str, Function]:
    """By demangled name. A library's kernel belongs to the lambda or functor that it runs."""
    layered = layered_functions(program, compiled)
    compiled = [each for each in compiled if each.name not in layered]
    names = list(dict.fromkeys(resources.name for resources in compiled))
    found = {r.name: owner for r in compiled if r.file and (owner := _at_place(program, r))}
    found |= _by_symbol(program, compiled)
    found |= _lambda_owners(program, [name for name in names if name not in found])
    for name in (name for name in names if name not in found):
        owner = _reducing(program, name) or _kernel(program, parse_signature(name))
        if owner := owner or next(iter(functors(program, name)), None):
            found[name] = owner
    return found | {name: functions[0] for name, functions in layered.items() if functions}


def layered_functions(program: Program, compiled: Sequence[Resources]) -> dict[str, list[Function]]:
    """By demangled name: the body that clang sees a layer's kernel run, then all else in it."""
    found = {}
    with suppress(Unknown):
        model = program.model()
        kernels = layer_kernels(model) if compiled else []
        # nvcc mangles internal linkage in its own way, and some C++ is new to the demangler.
        names = demangle(each.symbol.mangled for each in kernels)
        known: dict[object, LayerKernel] = {each.symbol.mangled: each for each in kernels}
        known |= {_identity(names[each.symbol.mangled]): each for each in kernels}
        for resources in compiled:
            if kernel := known.get(resources.symbol) or known.get(_identity(resources.name)):
                reached = model.reached_from([kernel.symbol, *kernel.entries])
                parts = (*kernel.bodies[::-1], *reached)
                functions = (function_of(program, model, each) for each in parts if kernel.bodies)
                found[resources.name] = [f for f in functions if f and f.role is not Role.HOST]
    return found


def _identity(demangled: str) -> tuple[tuple[str, ...], str]:
    signature = parse_signature(demangled)
    return signature.qualified, signature.template_arguments


def place_of_stray(program: Program, name: str) -> tuple[Path, int]:
    """Where a kernel with no function is first named, else the first macro that makes kernels."""
    macros = program.macros
    makers = [macro for macro in macros if "__global__" in macros.names_behind([macro])]
    for word in (name, *makers):
        for file in map(program.file, program.paths_naming(word)):
            for use in re.finditer(rb"\b%s\b" % re.escape(word.encode()), file.code):
                if not any(start <= use.start() < end for start, end in file.lexed.directives):
                    return file.path, file.line(use.start())
    return program.unit.path, 1


def functors(program: Program, name: str) -> list[Function]:
    """The device call operators of the classes in a kernel's template arguments, by their tags.

    Clang may not show which it runs: only nvcc instantiates a class that is `extern template`.
    """
    signature = parse_signature(name)
    # In SYCL a functor's type is itself the kernel's name.
    own = signature.name if signature.parameters is None else ""
    words = set(_WORD.findall(f"{own} {signature.template_arguments}"))
    operators = program.functions_named("operator()") if words else []
    on_device = (f for f in operators if f.role is not Role.HOST)
    found = [f for f in on_device if f.qualifiers and f.qualifiers[-1] in words]
    return sorted(found, key=lambda each: _first_class(each) not in words)


def _first_class(operator: Function) -> str:
    """The name of its first parameter's type, unless that is built in."""
    types = (field(each, "type") for each in operator.parameter_nodes[:1])
    named = (each for each in types if each and each.type not in _BUILT_IN_TYPES)
    return "".join(compact(each).partition("<")[0].rpartition("::")[2] for each in named)


def _by_symbol(program: Program, compiled: Sequence[Resources]) -> dict[str, Function]:
    """Where clang mangles a kernel's name as the compiler did."""
    found = {}
    with suppress(Unknown):
        model = program.model()
        symbols = map(model.symbol, model.definitions if compiled else ())
        kernels = {each.mangled: each for each in symbols if Trait.KERNEL in each.traits}
        for resources in (each for each in compiled if each.symbol in kernels):
            if owner := function_of(program, model, kernels[resources.symbol]):
                found[resources.name] = owner
    # A kernel that runs a lambda is listed under the lambda.
    return {name: owner for name, owner in found.items() if not _LAMBDA.search(name)}


def _at_place(program: Program, compiled: Resources) -> Function | None:
    """SYCL's compiler says where a kernel's lambda starts, or where its functor is named."""
    near = []
    for kernel in (k for k in program.kernels if str(k.file.path) == compiled.file):
        named = kernel.node if kernel.is_lambda else field(enclosing(kernel.node, CLASSES), "name")
        if named and kernel.file.line(named.start_byte) == compiled.line:
            column = named.start_byte - line_start(kernel.file, named.start_byte) + 1
            near.append((abs(column - compiled.column), kernel))
    return min(near, key=lambda each: each[0])[1] if near else _behind_macro(program, compiled)


def _behind_macro(program: Program, compiled: Resources) -> Function | None:
    """A lambda in a macro's body stands for the one function that it hands its work-item to."""
    path, called = Path(compiled.file), set()
    with suppress(Unknown):
        model = program.model()
        for definition in (d for d in model.definitions.values() if d.span.path == path):
            span, symbol = definition.span, model.symbol(definition.number)
            first, last = map(program.file(path).line, (span.start, span.end))
            if Trait.LAMBDA in symbol.traits and first <= compiled.line <= last:
                called |= {function_of(program, model, each) for each in model.uses.get(symbol, ())}
    found = [function for function in called if function and takes_group_item(function.declarator)]
    return found[0] if len(found) == 1 else None


def _reducing(program: Program, name: str) -> Function | None:
    """SYCL runs a lambda with a reduction in kernels of its own, which bear the launch's name."""
    words = set(_WORD.findall(name)) if "::reduction::" in name else set()
    launched = ((k, launch_around(k.node)) for k in program.kernels if words and k.is_lambda)
    found = [kernel for kernel, call in launched if call and kernel_name(call) in words]
    return found[0] if len(found) == 1 else None


def _kernel(program: Program, signature: Signature) -> Function | None:
    kernels = [f for f in program.functions_named(signature.name) if f.role is Role.KERNEL]
    return max(kernels, key=lambda kernel: _likeness(kernel, signature), default=None)


def _likeness(kernel: Function, signature: Signature) -> tuple[int, ...]:
    """Tells overloads, specializations and `#if` alternatives apart."""
    compiled = signature.parameters or ()
    written = [set(_WORD.findall(compact(node))) for node in kernel.parameter_nodes]
    agreeing = sum(
        len(words & set(_WORD.findall(parameter))) - len(words & _missing_types(parameter))
        for words, parameter in zip(written, compiled, strict=False)
    )
    specialized = compact(field(field(kernel.declarator, "declarator"), "arguments"))
    is_this_one = specialized.replace(" ", "") == signature.template_arguments.replace(" ", "")
    return (
        kernel.qualifiers == signature.scopes,
        bool(kernel.template) == bool(signature.template_arguments),
        len(written) == len(compiled),
        is_this_one - bool(specialized and not is_this_one),
        agreeing,
        _is_compiled(kernel),
    )


def _missing_types(parameter: str) -> set[str]:
    built_in = {"float", "double", "char", "short", "long", "unsigned", "bool"}
    return built_in - set(_WORD.findall(parameter))


def _lambda_owners(program: Program, names: Sequence[str]) -> dict[str, Function]:
    """A function's lambdas are numbered in source order, among those with the same parameters."""
    hosts = {kernel.owner for kernel in program.kernels if kernel.is_lambda}
    groups: dict[tuple[Function, int], dict[str, int]] = {}
    for name in names:
        mark = _LAMBDA.search(name)
        before = _WORD.findall(name[: mark.start()]) if mark else []
        named = [host for host in hosts if host and host.name in before]
        if mark and named:
            host = min(named, key=lambda host: (before[::-1].index(host.name), host.span))
            arity = mark["parameters"].count(",") + bool(mark["parameters"])
            groups.setdefault((host, arity), {})[name] = int(mark["number"])
    found = {}
    for (host, arity), numbers in groups.items():
        own = [k for k in program.kernels if k.is_lambda and k.owner is host]
        lambdas = [kernel for kernel in own if len(kernel.parameter_nodes) == arity] or own
        order = sorted(set(numbers.values()))
        for name, number in numbers.items():
            found[name] = lambdas[min(order.index(number), len(lambdas) - 1)]
    return found


def _is_compiled(kernel: Function) -> bool:
    with suppress(Unknown):
        return home_model(kernel) is kernel.program.model()
    return True
