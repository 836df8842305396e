"""What users call a kernel, and what they have stated under those names."""

from contextlib import suppress

from regfix.project.settings import KernelFacts
from regfix.semantic.call_graph import function_of
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import definitions_of
from regfix.semantic.launch_sites import launch_sites
from regfix.semantic.layers import kernels_running
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import arguments

# With its namespaces and classes.
Name = tuple[str, ...]


def full_name(kernel: Function) -> Name:
    """Where a macro names it, what that expands to in this build."""
    name = kernel.name
    if name in kernel.program.macros:
        with suppress(Unknown):
            name = next((d.name for d in definitions_of(kernel, kernel.program.model())), name)
    return *kernel.qualifiers, name


def names_of(kernel: Function) -> list[Name]:
    """Its labels, its own name, and those of the project's kernels that it is handed to."""
    labels = (tuple(label.split("::")) for label in kernel.program.language.labels(kernel))
    return [*labels, full_name(kernel), *map(full_name, own_runners(kernel))]


@derived
def own_runners(body: Function) -> list[Function]:
    """The project's `__global__` templates that a lambda or a functor is handed to."""
    program = body.program
    found = (function_of(program, program.model(), each.symbol) for each in kernels_running(body))
    return list(dict.fromkeys(filter(None, found)))


@derived
def stated_facts(kernel: Function) -> KernelFacts:
    """From `regfix.toml`, where the name with the most qualifiers wins, and `--block-size`."""
    settings = kernel.program.project.settings
    labels = _sole_label(kernel) if settings.kernels else []
    parts = (*kernel.qualifiers, kernel.name)
    names = (*labels, *("::".join(parts[first:]) for first in range(len(parts))))
    facts = next((settings.kernels[n] for n in names if n in settings.kernels), KernelFacts())
    return KernelFacts(facts.block_size or settings.block_size, facts.no_overlap)


def _sole_label(kernel: Function) -> list[str]:
    """What is stated of one launch says nothing of the others."""
    labels = kernel.program.language.labels(kernel)
    given = (arguments(site.call)[:1] for site in launch_sites(kernel) if site.is_outermost)
    are_labelled = all(first and first[0].type == "string_literal" for first in given)
    return labels if are_labelled and len(labels) == 1 else []
