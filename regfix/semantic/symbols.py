"""Which of a function's variables each name means, as clang resolved it."""

from bisect import insort
from collections import defaultdict

from tree_sitter import Node

from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of, standing_doubts
from regfix.semantic.kinds import Op, Sort
from regfix.semantic.scopes import Variable, in_scope
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.tree import Node as Resolved
from regfix.source.lexing import identifiers
from regfix.source.syntax import find, text

# What gives a name a meaning, other than a variable's declaration.
_NAMING = (
    "using_declaration", "alias_declaration", "namespace_alias_definition", "type_definition",
    "enum_specifier", "struct_specifier", "class_specifier", "union_specifier",
    "preproc_def", "preproc_function_def", "preproc_call",
)  # fmt: skip


class Symbols:
    """A variable of the source stands for one symbol in each instance."""

    def __init__(self, function: Function) -> None:
        self._function = function
        written = function.written
        self.variables = written.variables
        # What a lambda can capture.
        outer = function.owner.written.variables if function.is_lambda and function.owner else []
        self._declared = {(v.identifier.start_byte, v.name): v for v in (*outer, *self.variables)}
        self._by_name = {name: [*found] for name, found in written.by_name.items()}
        self._variables: dict[Symbol, Variable] = {}
        self._meanings: dict[Variable, list[Symbol]] = defaultdict(list)
        # By offset and name; None for what is no variable of the function.
        self._named: dict[tuple[int, str], set[Variable | None]] = defaultdict(set)
        self._uses: dict[Variable, list[Node]] = {}
        self._hidden: set[Variable] = set()
        for body in instances_of(function).all:
            self._bind(body)
        self._doubted = frozenset().union(*(doubt.names for doubt in standing_doubts(function)))
        plain = {(n.start_byte, name) for name, nodes in written.identifiers.items() for n in nodes}
        for place, meant in self._named.items():
            if place not in plain or len(meant) > 1:
                self._hidden.update(filter(None, meant))

    def resolve(self, node: Node | None) -> Variable | None:
        """The variable that a plain identifier names in every instance that has it."""
        if node is None or node.type != "identifier":
            return None
        place = node.start_byte, text(node)
        if meant := self._named.get(place):
            return next(iter(meant)) if len(meant) == 1 else None
        return self._declared.get(place)

    def uses(self, variable: Variable) -> list[Node]:
        """Where it is named after its declaration. `has_hidden_use` says if that is all."""
        if variable not in self._uses:
            named = self._function.written.identifiers.get(variable.name, [])
            own = (node for node in named if self.resolve(node) is variable)
            self._uses[variable] = [node for node in own if node != variable.identifier]
        return self._uses[variable]

    def has_hidden_use(self, variable: Variable) -> bool:
        """In a macro, or in text that the two parsers do not both read as its name."""
        if variable in self._hidden or variable.name in self._doubted:
            return True
        written = self._function.written
        unread = (
            node
            for node in written.identifiers.get(variable.name, ())
            if (node.start_byte, variable.name) not in self._named and node != variable.identifier
        )
        return not self._meanings[variable] or any(written.visible(n) is variable for n in unread)

    def lookup(self, name: str, offset: int) -> Variable | None:
        """What a name that is written at `offset` would mean; None for a global or a member."""
        return in_scope(self._by_name.get(name, ()), offset)

    def named(self, name: str) -> list[Variable]:
        return self._by_name.get(name, [])

    def meanings(self, variable: Variable) -> list[Symbol]:
        return self._meanings[variable]

    def variable_of(self, symbol: Symbol) -> Variable | None:
        return self._variables.get(symbol)

    @property
    def captured(self) -> list[Variable]:
        """The variables around a lambda that it names."""
        start = self._function.node.start_byte
        outer = {v for v in self._variables.values() if v.identifier.start_byte < start}
        return sorted(outer, key=lambda variable: (variable.name, variable.identifier.start_byte))

    def _bind(self, body: Body) -> None:
        for symbol in body.parameters:
            self._add(symbol, body.root)
        for node in body.nodes:
            if node.op is Op.DECLARE:
                self._add(node.named, node)
        for offset, symbol in body.mentions:
            if symbol.sort is Sort.VARIABLE and symbol not in self._variables:
                self._add(symbol, None)
            self._named[offset, symbol.name].add(self._variables.get(symbol))
        # The project has no declaration of a library's variable, which may share a local's name.
        for node in body.nodes:
            if node.op is Op.NAME and node.named.is_library and node.named.name != "this":
                self._named[node.end - len(node.named.name), node.named.name].add(None)

    def _add(self, symbol: Symbol, declaration: Resolved | None) -> None:
        place = symbol.offset, symbol.name
        if symbol.path != self._function.file.path or symbol in self._variables:
            return
        if place not in self._declared and declaration and symbol.name:
            self._declared[place] = made = self._made_by_macro(symbol, declaration)
            namesakes = self._by_name.setdefault(symbol.name, [])
            insort(namesakes, made, key=lambda variable: variable.identifier.start_byte)
        if variable := self._declared.get(place):
            self._variables[symbol] = variable
            self._meanings[variable].append(symbol)

    def _made_by_macro(self, symbol: Symbol, declaration: Resolved) -> Variable:
        scope = declaration
        while scope.parent and scope.op is not Op.BLOCK:
            scope = scope.parent
        root = self._function.node
        name = root.named_descendant_for_byte_range(symbol.offset, symbol.offset + 1) or root
        start = min(scope.start, symbol.offset)
        around = root.named_descendant_for_byte_range(start, scope.end) or root
        return Variable(symbol.name, name, name, name, around, conditional=True)


@derived
def symbols_of(function: Function) -> Symbols:
    return Symbols(function)


def means_the_same(function: Function, written: str, here: int, there: int) -> bool:
    """Whether text that is valid at one offset of the function may be copied to another."""
    symbols, (start, end) = symbols_of(function), sorted((here, there))
    names = function.program.macros.names_behind(identifiers(written.encode()))
    if any(symbols.lookup(name, here) is not symbols.lookup(name, there) for name in names):
        return False
    between = (words for offset, words in _naming(function) if start <= offset < end)
    return not any("namespace" in words or not words.isdisjoint(names) for words in between)


@derived
def _naming(function: Function) -> list[tuple[int, set[str]]]:
    return [(n.start_byte, identifiers(text(n).encode())) for n in find(function.body, *_NAMING)]
