"""Each kernel's resources as the code stands."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from regfix.engine.describe import kernel_result
from regfix.engine.kernel_map import place_of_stray
from regfix.engine.results import KernelResult, Outcome, Progress
from regfix.engine.scope import Scope, wants_kernel
from regfix.engine.spills import with_scratch_lines
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.project.libraries import NAMESPACES
from regfix.project.project import Project
from regfix.semantic.function import Function
from regfix.source.edit import Span
from regfix.toolchains.signature import parse_signature

_MOST_NAMED = 5
_STRAY = "it is defined by a macro or in a system header"
_LIBRARY = "it is a library's, and what it runs was not found in the project"


def report(
    project: Project,
    paths: Iterable[Path],
    progress: Progress | None = None,
    *,
    locate_spills: bool = False,
) -> Outcome:
    scope, surveyor = Scope(project, paths), Surveyor(project)
    workers = Workers(project.settings.jobs, progress)
    surveyed = workers.map("Compiling", surveyor.survey, scope.units)
    surveys = [survey for survey in surveyed if isinstance(survey, Survey)]
    errors = [str(error) for error in surveyed if not isinstance(error, Survey)]
    results = [*as_they_stand(scope, surveys).values(), *stray_results(scope, surveys)]
    if locate_spills:
        results = with_scratch_lines(
            results, lambda each: each.spill_bytes > 0, surveys, surveyor.toolbox, workers
        )
    return finished(Outcome(results, notes=scope.notes, errors=[*scope.errors, *errors]), surveyor)


def as_they_stand(scope: Scope, surveys: Sequence[Survey]) -> dict[Span, KernelResult]:
    """The kernels in scope, by their place. A header's have the figures from all of its units."""
    results: dict[Span, KernelResult] = {}
    kernels = (kernel for survey in surveys for kernel in survey.kernels)
    # A unit that shows a body's launch also shows its name.
    for kernel in sorted(kernels, key=lambda kernel: not kernel.is_layered):
        function = kernel.function
        if scope.covers(function, kernel.functions):
            result = results.get(function.span) or kernel_result(function)
            before = tuple(dict.fromkeys((*result.before, *kernel.before)))
            results[function.span] = replace(result, before=before)
    for function in (function for survey in surveys for function in _not_compiled(survey)):
        is_wanted = scope.names(function.file.path) and scope.covers(function, [function])
        if is_wanted and function.span not in results:
            why = "it is not instantiated" if function.template else "it is unused, or under an #if"
            skipped = f"the compiler made no code for it: {why}"
            results[function.span] = replace(kernel_result(function), skipped=skipped)
    return results


def _not_compiled(survey: Survey) -> list[Function]:
    """A kernel that only runs lambdas was compiled, though its figures are listed under those."""
    compiled = {function for kernel in survey.kernels for function in kernel.functions}
    lambdas = (kernel for kernel in survey.kernels if kernel.function.is_lambda)
    runners = {parse_signature(m.resources.name).name for k in lambdas for m in k.before}
    return [k for k in survey.program.kernels if k not in compiled and k.name not in runners]


def stray_results(scope: Scope, surveys: Sequence[Survey]) -> list[KernelResult]:
    results: dict[tuple[Path, str], KernelResult] = {}
    for survey in surveys:
        path = survey.program.unit.path
        for stray in survey.strays if scope.names(path) else ():
            signature = parse_signature(stray.resources.name)
            if wants_kernel(survey.program.project, signature.qualified):
                name = "::".join(signature.qualified)
                file, line = place_of_stray(survey.program, signature.name)
                is_library = not survey.is_users(stray)
                why = _LIBRARY if is_library else _STRAY
                new = KernelResult(name, file, line, skipped=why, is_library=is_library)
                if is_library and not survey.program.project.settings.kernel:
                    new = replace(new, counted_as=_library_of(signature.qualified, survey))
                result = results.get((file, name), new)
                before = tuple(dict.fromkeys((*result.before, stray)))
                results[file, name] = replace(result, before=before)
    return list(results.values())


def _library_of(name: tuple[str, ...], survey: Survey) -> str | None:
    """They include CUB, which adds an empty kernel to every file."""
    names = [name]
    if name[-1] == "EmptyKernel":
        compiled = (*survey.strays, *(kernel.before[0] for kernel in survey.kernels))
        names = [parse_signature(each.resources.name).qualified for each in compiled]
    return next((NAMESPACES[each[0]] for each in names if each[0] in NAMESPACES), None)


def finished(outcome: Outcome, surveyor: Surveyor) -> Outcome:
    """Adds what the compilers had to say, and puts everything in a repeatable order."""
    patterns = surveyor.project.settings.kernel
    if patterns and not outcome.kernels and not outcome.errors:
        outcome.errors.append(f"no kernel matches {', '.join(patterns)}")
    return replace(
        outcome,
        kernels=sorted(outcome.kernels, key=lambda kernel: kernel.key),
        compilers=dict(sorted(surveyor.compilers.items())),
        notes=sorted({*surveyor.toolbox.notes, *outcome.notes, *_unknown_shared(outcome.kernels)}),
        errors=list(dict.fromkeys(outcome.errors)),
    )


def _unknown_shared(kernels: Sequence[KernelResult]) -> Iterator[str]:
    unknown = (
        k for k in kernels if any(m.resources.dynamic_shared_bytes is None for m in k.before)
    )
    if names := sorted({kernel.name for kernel in unknown}):
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        yield (
            f"The dynamic shared memory of {', '.join(names[:_MOST_NAMED])}{more} is unknown and "
            "not counted, so the real occupancy may be lower."
        )
