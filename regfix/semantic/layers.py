"""The kernels of launch layers, and the project's lambdas and functors that they are handed."""

from contextlib import suppress
from dataclasses import dataclass

from regfix.gpu.targets import Dialect
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kinds import Trait
from regfix.semantic.model import Model
from regfix.semantic.tree import Symbol
from regfix.semantic.types import Kind
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Span


@dataclass(frozen=True)
class LayerKernel:
    """One instantiation of a `__global__` template."""

    symbol: Symbol
    # Call operators. Each but the last is a wrapper of the project's around the next.
    bodies: tuple[Symbol, ...]
    # All that it calls in the project by way of libraries alone, such as a reducer's `join`.
    entries: tuple[Symbol, ...]


@derived
def layer_kernels(model: Model) -> list[LayerKernel]:
    """With the libraries' kernels that take one of the project's classes, but run no body."""
    found = (
        LayerKernel(kernel, _bodies(model, kernel, entries), tuple(entries))
        for kernel, entries in model.kernel_entries.items()
    )
    return [each for each in found if each.bodies or each.symbol.is_library]


@derived
def kernels_running(function: Function) -> list[LayerKernel]:
    """Those that a lambda or call operator is handed to, in this build."""
    is_operator = function.name == "operator()" and "__device__" in function.specifiers
    if (function.is_lambda or is_operator) and function.program.dialect is not Dialect.SYCL:
        with suppress(Unknown):
            model = function.program.model()
            own = set(model.defined_at(*function.end))
            return [each for each in layer_kernels(model) if not own.isdisjoint(each.bodies)]
    return []


def is_innermost(body: Function) -> bool:
    """Whether layers run it, and it is no wrapper around another body."""
    running = kernels_running(body)
    own = body.program.model().defined_at(*body.end) if running else []
    return bool(own) and all(each.bodies[-1] in own for each in running)


def _bodies(model: Model, kernel: Symbol, entries: list[Symbol]) -> tuple[Symbol, ...]:
    chain, reached = [kernel], model.reached_from(entries)
    while Trait.INSTANCE in chain[-1].traits:
        written = [d.span for s in (*chain, *reached) if (d := model.definitions.get(s.number))]
        operators = (each for each in reached if each.name == "operator()" and each not in chain)
        handed = [each for each in operators if _is_handed(model, each, kernel, written)]
        runs = {each: model.reached_from([each]) for each in handed}
        sizes = {each: sum(model.sizes[s.number] for s in runs[each]) for each in handed}
        body = max(handed, key=sizes.__getitem__, default=None)
        if body is None or not _is_whole_work(body, chain[-1]):
            break
        chain.append(body)
        reached = runs[body]
    return tuple(chain[1:])


def _is_handed(model: Model, operator: Symbol, kernel: Symbol, running: list[Span]) -> bool:
    """Whether it comes from the host, and is not made by the code that is `running`."""
    if (definition := model.definitions.get(operator.number)) is None:
        return False
    if Trait.LAMBDA in operator.traits:
        return not any(s != definition.span and s.contains(definition.span) for s in running)
    owner = operator.qualified.split("::")[-2]
    return f"{len(owner)}{owner}" in kernel.mangled


def _is_whole_work(body: Symbol, caller: Symbol) -> bool:
    """A functor such as a sum's `plus` is only a helper of the project's own kernel."""
    is_lambda = Trait.LAMBDA in body.traits
    if caller.is_library or (is_lambda and Trait.KERNEL in caller.traits):
        return True
    is_wrapper = is_lambda or bool(caller.traits & (Trait.KERNEL | Trait.LAMBDA))
    return is_wrapper and body.type.kind is Kind.VOID
