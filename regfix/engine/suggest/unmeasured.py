"""The fixes that are worth making with no compiler to judge them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from regfix.engine.candidates import Inspector, candidates_of, device_functions, unmeasured_context
from regfix.engine.describe import advice_of, changes_of, kernel_result
from regfix.engine.results import Advice, KernelResult
from regfix.engine.scope import Scope
from regfix.project.project import Project
from regfix.registry import selected_rules
from regfix.search.candidate import Candidate, compatible
from regfix.search.verdict import Verdict
from regfix.semantic.call_graph import reach
from regfix.semantic.function import Function
from regfix.semantic.program import Program
from regfix.source.edit import Span


def blind_choice(project: Project, candidates: Iterable[Candidate]) -> list[Candidate]:
    """As many of the blind fixes as go together, the safest and likeliest first."""
    unsafe = project.settings.unsafe_fixes
    allowed = [c for c in candidates if c.fix.blind and (unsafe or not c.fix.assumption)]
    allowed.sort(key=lambda c: (bool(c.fix.assumption), c.rank, -c.fix.promise, c.order))
    return compatible(allowed, project.read)


class Unmeasured:
    """Gathers the results of units one by one. A header's function is looked at once."""

    def __init__(self, scope: Scope, inspector: Inspector) -> None:
        self._project = project = scope.project
        self._scope = scope
        self._inspector = inspector
        self._rules = [rule for rule in selected_rules(project.settings) if not rule.measured_only]
        self._seen: dict[Span, tuple[list[Candidate], list[Advice]]] = {}
        self.results: dict[Span, KernelResult] = {}

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for chosen, _ in self._seen.values() for candidate in chosen]

    def add(self, program: Program) -> None:
        for root in self._roots(program):
            if root.span not in self.results:
                self.results[root.span] = self._result(root, reach(root))

    def _roots(self, program: Program) -> Iterable[Function]:
        """The kernels, then the named files' device functions that none of them is seen to call."""
        scope = self._scope
        yield from (k for k in program.kernels if scope.covers(k, reach(k)))
        reached = {function for kernel in program.kernels for function in reach(kernel)}
        for path in filter(scope.names, program.paths):
            for function in device_functions(program, path):
                is_new = function not in reached and function.span not in self._seen
                if is_new and scope.covers(function, [function]) and self._look_at(function)[0]:
                    yield function

    def _result(self, root: Function, reached: Sequence[Function]) -> KernelResult:
        looked = [self._look_at(function) for function in reached]
        changes = changes_of(candidate for chosen, _ in looked for candidate in chosen)
        return replace(
            kernel_result(root),
            verdict=Verdict.UNMEASURED if changes else None,
            changes=changes,
            advice=tuple(each for _, advice in looked for each in advice),
            skipped=self._inspector.obstacle(root),
        )

    def _look_at(self, function: Function) -> tuple[list[Candidate], list[Advice]]:
        if function.span not in self._seen:
            context = unmeasured_context(function.program)
            found = self._inspector.findings(function, self._rules, context)
            blind = (c for c in candidates_of(function, found) if c.fix.blind)
            chosen = blind_choice(self._project, self._inspector.holding_in_every_unit(blind))
            self._seen[function.span] = chosen, advice_of(function, found)
        return self._seen[function.span]
