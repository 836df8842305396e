"""As much of a type as decides what an access touches, true in every build and instantiation."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from tree_sitter import Node

from regfix.analysis.sycl.names import is_sycl
from regfix.analysis.tracing.library import (
    COMPONENTS,
    INDEX,
    SYCL_INDICES,
    is_class,
    plain_type_words,
)
from regfix.analysis.tracing.names import Declared, Sort, class_name, names_of
from regfix.semantic.function import CLASSES
from regfix.semantic.program import Program, per_program
from regfix.source.file import parse_fragment
from regfix.source.syntax import field, last_name, text, walk


class Base(IntEnum):
    """From the best known to the least."""

    # Arithmetic, an enumeration, or a library's vector of numbers.
    NUMBER = 0
    # A class of the program.
    RECORD = 1
    # A template parameter, or what several declarations disagree on.
    GENERIC = 2
    # A class that the program does not define: it may be an atomic or a proxy.
    FOREIGN = 3


class Form(NamedTuple):
    base: Base
    # "pointer" or "array", from the name outwards; "either" where that is not known.
    levels: tuple[str, ...] = ()
    # These two hold if they do in any build, at any level.
    reference: bool = False
    volatile: bool = False
    # The 32-bit registers that the base takes, as an estimate.
    base_words: int = 1
    name: str = ""

    @property
    def is_number(self) -> bool:
        return self.base is Base.NUMBER and not self.levels

    @property
    def is_object(self) -> bool:
        """Whether operators and constructors of the program may apply to it."""
        return self.base is not Base.NUMBER and self.levels[:1] in ((), ("either",))

    @property
    def words(self) -> int:
        return 2 if "pointer" in self.levels else self.base_words

    @property
    def element(self) -> "Form":
        if not self.levels:
            return Form(max(self.base, Base.GENERIC), volatile=self.volatile)
        levels = self.levels if self.levels == ("either",) else self.levels[1:]
        return Form(self.base, levels, False, self.volatile, self.base_words, self.name)

    @property
    def pointer(self) -> "Form":
        return self._replace(levels=("pointer", *self.levels), reference=False)


NUMBER = Form(Base.NUMBER)
GENERIC = Form(Base.GENERIC)
FOREIGN = Form(Base.FOREIGN)
UNSURE = Form(Base.GENERIC, ("either",))


def merged(forms: Iterable[Form]) -> Form:
    first, *others = dict.fromkeys(forms)
    for other in others:
        base, levels = max(first.base, other.base), first.levels
        if levels != other.levels:
            base, levels = max(base, Base.GENERIC), UNSURE.levels
        first = Form(
            base,
            levels,
            first.reference or other.reference,
            first.volatile or other.volatile,
            max(first.base_words, other.base_words),
            first.name if first.name == other.name else "",
        )
    return first


class Forms:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._names = names_of(program)
        self._named: dict[str, Form | None] = {}
        self._members: dict[tuple[str, str], Form] = {}

    def declared(self, holder: Node, declarator: Node | None) -> Form:
        """Of one declarator of a declaration, or of a type descriptor."""
        form = self._specified(field(holder, "type"))
        levels: list[str] = []
        reference = form.reference
        volatile = form.volatile or _says_volatile(holder)
        while declarator:
            kind = declarator.type.removeprefix("abstract_").removesuffix("_declarator")
            if kind in ("pointer", "array"):
                levels.insert(0, kind)
            reference = reference or kind == "reference"
            volatile = volatile or _says_volatile(declarator)
            wraps = kind in ("reference", "parenthesized", "variadic", "attributed")
            inner = declarator.named_children[:1] if wraps else []
            declarator = inner[0] if inner else field(declarator, "declarator")
        return Form(form.base, (*levels, *form.levels), reference, volatile, *form[4:])

    def of(self, declarations: Iterable[Declared]) -> Form:
        return merged(self.declared(d.node, d.declarator) for d in declarations)

    def named(self, name: str) -> Form | None:
        """Of the type with this name; None if no type is known to have it."""
        if name not in self._named:
            # What a definition in terms of itself sees.
            self._named[name] = Form(Base.RECORD, name=name)
            forms = self._meanings(name)
            self._named[name] = merged(forms) if forms else None
        return self._named[name]

    def member(self, owner: Form, name: str) -> Form:
        if owner.base is Base.NUMBER and name in COMPONENTS:
            return Form(Base.NUMBER, base_words=2 if "double" in owner.name.lower() else 1)
        if (owner.name, name) not in self._members:
            members = self._names.lookup(name, Sort.MEMBER)
            own = [m for m in members if owner.name and class_name(m.owner) == owner.name]
            unseen = NUMBER if name in COMPONENTS else UNSURE
            self._members[owner.name, name] = self.of(own or members) if members else unseen
        return self._members[owner.name, name]

    def has_own_storage(self, member: str) -> bool:
        """Whether a member of this name overlaps none of its siblings."""
        members = self._names.lookup(member, Sort.MEMBER)
        if not members:
            return member in COMPONENTS
        return not any(m.owner and _in_union(m.owner) for m in members)

    def _meanings(self, name: str) -> list[Form]:
        lookup = self._names.lookup
        forms = [self.declared(d.node, d.declarator) for d in lookup(name, Sort.ALIAS)]
        forms += [self._record(d.node) for d in lookup(name, Sort.CLASS)]
        forms += [NUMBER._replace(name=name) for _ in lookup(name, Sort.ENUM)]
        forms += [GENERIC for _ in lookup(name, Sort.TYPE_PARAMETER)]
        if words := plain_type_words(name):
            forms.append(Form(Base.NUMBER, base_words=words, name=name if is_class(name) else ""))
        for macro in self._program.macros.definitions(name):
            if macro.parameters is None and (form := self._spelled(macro.body)):
                forms.append(form)
        return forms

    def _spelled(self, body: bytes) -> Form | None:
        block = parse_fragment(b"using alias = " + body, self._program.dialect)
        written = field(block.named_children[0], "type") if block else None
        if not written:
            return None
        specifier = field(written, "type")
        if specifier and specifier.type == "type_identifier" and not self.named(text(specifier)):
            return None
        return self.declared(written, field(written, "declarator"))

    def _specified(self, specifier: Node | None) -> Form:
        if specifier is None:
            return GENERIC
        kind, spelling = specifier.type, text(specifier)
        if kind in ("primitive_type", "sized_type_specifier", "enum_specifier"):
            words = 2 if "long" in spelling else plain_type_words(spelling) or 1
            return Form(Base.NUMBER, base_words=words)
        if kind in ("placeholder_type_specifier", "decltype"):
            return GENERIC._replace(reference="decltype" in spelling, name="auto")
        if kind in CLASSES and field(specifier, "body"):
            return self._record(specifier)
        name = specifier.named_children[-1] if kind == "dependent_type" else specifier
        while inner := field(name, "name"):
            name = inner
        is_index = is_sycl(self._program) and SYCL_INDICES.fullmatch(spelling)
        if is_index and not self.named(text(name)):
            return Form(Base.NUMBER, name=INDEX)
        form = self.named(text(last_name(name))) or FOREIGN
        if name != specifier and form.base is not Base.NUMBER:
            # Template arguments can bring what the named type does not show.
            volatile = form.volatile or "volatile" in spelling
            return form._replace(volatile=volatile, reference=form.reference or "&" in spelling)
        return form

    def _record(self, node: Node) -> Form:
        body = field(node, "body") or node
        members = (
            self.declared(member, declarator)
            for member in walk(body, skip=("function_definition", "field_declaration"))
            if member.type == "field_declaration"
            for declarator in member.children_by_field_name("declarator")
            if declarator.type != "function_declarator"
        )
        words = sum(form.words for form in members)
        return Form(Base.RECORD, base_words=max(words, 1), name=class_name(node))


@per_program
def forms_of(program: Program) -> Forms:
    return Forms(program)


def _says_volatile(node: Node) -> bool:
    return any(c.type == "type_qualifier" and c.text == b"volatile" for c in node.named_children)


def _in_union(owner: Node | None) -> bool:
    """Also for a class nested in one, as its members may be the union's own."""
    while owner and owner.type != "union_specifier":
        owner = owner.parent
    return owner is not None
