"""Clones a lambda or a functor by launching a copy of it beside each of its launches."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.dialects.kokkos.launches import pattern_sites
from regfix.search.clones.copies import CALL_OPERATOR, Copier, is_copyable_method
from regfix.semantic.function import Function
from regfix.semantic.launch_sites import LaunchSite, launch_sites
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import ancestors, enclosing, holds

_DECLARATIONS = ("declaration", "type_definition", "alias_declaration")
_SCOPES = ("translation_unit", "declaration_list", "preproc_if", "preproc_ifdef", "preproc_else")
# It is the functor in all but its call operator, which is the copy.
_FUNCTOR = """#ifndef guard_{wrapper}
#define guard_{wrapper}
template <class F> struct {wrapper} : F {{
  {wrapper}(const F &f) : F(f) {{}}
  template <class... A> {space} __forceinline__ auto operator()(A &&...a) const
      -> decltype(static_cast<const F *>(nullptr)->{method}(static_cast<A &&>(a)...)) {{
    return F::{method}(static_cast<A &&>(a)...);
  }}
}};
template <class F> {wrapper}<F> make_{wrapper}(const F &f) {{ return f; }}
#endif"""


def sites_to_copy(body: Function) -> list[LaunchSite]:
    """Empty where a copy of the launches would not run a copy of the body."""
    sites = [site for site in launch_sites(body) if site.is_outermost]
    if body.is_lambda:
        is_declared = enclosing(body.node, _DECLARATIONS) is not None
        is_seen = all(
            site.host is body.owner and (is_declared or holds(site.call, body.node))
            for site in sites
        )
    else:
        # Kokkos reads a scan's type off the call operator, which the copy's is not.
        scans = (h.callee.name.endswith("scan") for s in pattern_sites(body) for h in s.handovers)
        is_written = all(site.written(site.handovers[0].given) for site in sites)
        is_seen = is_written and is_copyable_method(body) and not any(scans)
    return sites if is_seen else []


def declarations_to_copy(body: Function, edits: list[Edit]) -> dict[Span, SourceFile]:
    """Of the lambda's variable, or of an edited policy. Their copies hide them at the launch."""
    launches = [site.host.file.span(site.call) for site in sites_to_copy(body)]
    spans = [*[body.span] * body.is_lambda, *(edit.span for edit in edits)]
    found = {}
    for span in (each for each in spans if not any(call.contains(each) for call in launches)):
        file = body.program.file(span.path)
        holder = body.node if body.span.contains(span) else _node_at(file, span)
        node = holder and enclosing(holder, _DECLARATIONS)
        user = body.program.function_at(file, span.start)
        if node and (
            user is None or user is body.owner or user in _hosts(body) or holder == body.node
        ):
            found[file.span(node)] = file
    return dict(sorted(found.items(), key=lambda each: each[0]))


def launch_copies(body: Function, copier: Copier) -> Iterator[Edit]:
    declarations = declarations_to_copy(body, copier.edits)
    yield from () if body.is_lambda else copier.beside(body)
    for site in sites_to_copy(body):
        file, span = site.host.file, site.host.file.span(site.call)
        own = copier
        if not body.is_lambda:
            own, definition = _with_functor(body, site, copier)
            yield definition
        # A variable is copied only where it is in scope.
        visible = (d for d in declarations if _is_visible(declarations[d], d, site))
        text = b"".join([*(own.text(declarations[d], d) for d in visible), own.text(file, span)])
        # A macro may be a whole statement.
        statement = site.call.parent if body.macro_use else None
        opening, closing = (b"{%s; ", b"}") if statement else (b"(%s, ", b")")
        end = statement.end_byte if statement else span.end
        yield Edit.insert(span.path, span.start, opening % copier.in_marker(text))
        yield Edit.insert(span.path, end, b"%s/*%d*/" % (closing, copier.number))


def _with_functor(body: Function, site: LaunchSite, copier: Copier) -> tuple[Copier, Edit]:
    """A copier that wraps the launch's functor, and the definition of the wrapper."""
    file, wrapper = site.host.file, copier.name("functor")
    given = file.span(site.written(site.handovers[0].given) or site.call)
    wrapping = Edit.replace(given, f"make_{wrapper}(".encode(), given, b")")
    space = " ".join(sorted(body.specifiers & {"__host__", "__device__"}))
    text = _FUNCTOR.format(wrapper=wrapper, method=copier.name(CALL_OPERATOR), space=space)
    around = (site.host.node, *ancestors(site.host.node))
    top = [node for node in around if node.parent and node.parent.type in _SCOPES]
    outside = next(node for node in top if not enclosing(node, ("field_declaration_list",)))
    definition = Edit.insert(file.path, file.start_of(outside), copier.marked(text.encode()))
    return Copier(copier.number, [*copier.edits, wrapping], copier.renamed), definition


def _hosts(body: Function) -> list[Function]:
    return [site.host for site in sites_to_copy(body)]


def _node_at(file: SourceFile, span: Span) -> Node | None:
    return file.root.descendant_for_byte_range(span.start, span.end)


def _is_visible(file: SourceFile, declaration: Span, site: LaunchSite) -> bool:
    node = _node_at(file, declaration)
    block = node and enclosing(node, ("compound_statement",))
    return block is None or (file is site.host.file and holds(block, site.call))
