"""Code lenses and hovers."""

from collections.abc import Iterator

from lsprotocol import types

from regfix.registry import rule_named
from regfix.server import wording
from regfix.server.actions import OPTIMISE_COMMAND
from regfix.server.checking import Findings
from regfix.server.measuring import Figures
from regfix.server.outline import Kernel
from regfix.source.edit import Span


def lenses(findings: Findings, figures: Figures | None) -> Iterator[types.CodeLens]:
    """Figures stay over their kernel as lines move, and say when the text is no longer theirs."""
    document = findings.document
    for kernel in findings.outline.kernels:
        title = _lens_title(kernel, figures)
        if figures and figures.of(kernel) and figures.document.data != document.data:
            title += " (before your edits)"
        yield types.CodeLens(
            document.positions.range(kernel.span.start, kernel.span.start),
            types.Command(title, OPTIMISE_COMMAND, arguments=[document.uri, kernel.name]),
        )


def hover(findings: Findings, figures: Figures | None, offset: int) -> types.Hover | None:
    def shown(span: Span, markdown: str) -> types.Hover:
        return types.Hover(
            types.MarkupContent(types.MarkupKind.Markdown, markdown),
            findings.document.positions.range(span.start, span.end),
        )

    for kernel in findings.outline.kernels:
        if figures and kernel.name_span.start <= offset < kernel.name_span.end:
            edited = figures.document.data != findings.document.data
            text = wording.kernel_hover(figures.of(kernel), figures.outcome, edited=edited)
            return shown(kernel.name_span, text) if text else None
    under = [d for d in findings.diagnostics if d.span.start <= offset < d.span.end]
    if not under:
        return None
    innermost = min(under, key=lambda each: each.span.end - each.span.start)
    rule = rule_named(innermost.change.rule)
    return shown(innermost.span, f"**regfix: {rule.name}**\n\n{rule.doc}")


def _lens_title(kernel: Kernel, figures: Figures | None) -> str:
    if figures and (measurements := figures.of(kernel)):
        return wording.lens(measurements)
    if figures and figures.outcome.errors:
        return "Not measured: " + wording.first_error(figures.outcome)
    return "Optimise this kernel"
