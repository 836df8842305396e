"""Puts includes, aliases and macros at the top of a file."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import count

from tree_sitter import Node

from regfix.rewrite.attributes import Guard, guarded
from regfix.semantic.program import Program
from regfix.source import layout
from regfix.source.edit import Edit
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors, field, text


def at_top(file: SourceFile, user: Node, lines: Sequence[bytes], after: str = "") -> Edit:
    """After the last include that is sure to precede `user`; one that names `after` comes first."""
    before = global_nodes_before(user)
    includes = [node for node in before if node.type == "preproc_include"]
    anchors = [node for node in includes if after in text(node).lower()] or includes
    if anchors:
        at = layout.line_end(file, (field(anchors[-1], "path") or anchors[-1]).end_byte - 1)
    else:
        first = next((n for n in before if not n.type.startswith("preproc_")), _outermost(user))
        owned = layout.whole_lines(file, first)
        at = owned.start if owned else layout.line_start(file, file.start_of(first))
        at = max(at, len(BOM_UTF8) * file.data.startswith(BOM_UTF8))
    return Edit.insert(file.path, at, b"".join(line + layout.newline(file, at) for line in lines))


def projects_macro(
    program: Program, file: SourceFile, user: Node, body: str, otherwise: str = ""
) -> str | None:
    """One that is already named above, and that is defined as `guarded_macro` would."""
    macros, wanted = program.macros, {body.encode(), otherwise.encode()}
    above = sorted(filter(macros.__contains__, identifiers(file.code[: user.start_byte])))
    return next((n for n in above if {each.body for each in macros.definitions(n)} == wanted), None)


def fresh_macro(program: Program, wanted: str) -> str:
    names = (f"{'REGFIX_' * times}{wanted}" for times in count())
    return next(each for each in names if not program.paths_naming(each))


def guarded_macro(
    file: SourceFile, user: Node, guard: Guard, head: str, body: str, otherwise: str = ""
) -> Edit:
    *defined, end = guarded(guard, f"#define {head} {body}")
    plain = f"#define {head} {otherwise}".rstrip().encode()
    return at_top(file, user, [b"", *defined, b"#else", plain, end])


def global_nodes_before(user: Node) -> list[Node]:
    """Those that every build of `user` holds, in order."""
    found: list[Node] = []
    node = _outermost(user)
    for holder in ancestors(node):
        if node != field(holder, "alternative"):
            tests = (field(holder, "name"), field(holder, "condition"))
            earlier = (n for n in holder.named_children if n.end_byte <= node.start_byte)
            found[:0] = [each for each in earlier if each not in tests]
        node = holder
    return found


def _outermost(node: Node) -> Node:
    around = (node, *ancestors(node))
    return next(n for n in around[::-1] if n.parent and n.type not in CONDITIONAL_DIRECTIVES)
