"""A kernel's body as it is being written: its scopes, and random expressions over them.

Bodies have no undefined behaviour and no races. Each thread keeps to its own row of every buffer,
from `base`, except between two barriers.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass

# Of a row, and of every local array.
LENGTH = 4
READABLE = ("a", "b", "out", "aux")
WRITABLE = ("out", "aux")


def spell(text, real, suffix):
    """Fills in R, the real type, and @, the kernel's suffix."""
    return re.sub(r"\bR\b", real, text).replace("@", suffix)


@dataclass
class Variable:
    name: str
    # "real", "int", or "array" for anything that can be subscripted.
    kind: str
    writable: bool = True
    used: bool = False


class Body:
    def __init__(self, rng, real, suffix, hip):
        self.rng = rng
        self.real = real
        self.suffix = suffix
        self.hip = hip
        self.lines = []
        self.scopes = [[]]
        self.helpers = set()
        # Further text for file scope, in order and each once.
        self.declarations = {}
        # Buffers through which threads pass data.
        self.exchanged = set()
        # A kernel has either barriers or early returns.
        self.cooperative = self.chance(0.35)
        self.spills = False
        self.divergent = False
        self.in_loop = False
        self._names = 0

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def emit(self, line):
        indent = "" if line.startswith(("#if", "#e")) else "  " * len(self.scopes)
        remark = "  // sin(v1) = pow(v2, 2);" if line.endswith(";") and self.chance(0.03) else ""
        self.lines.append(indent + line + remark)

    def helper(self, name):
        self.helpers.add(name)
        return name + self.suffix

    def declare(self, text):
        if text:
            self.declarations[text.strip() + "\n"] = None

    def spell(self, text):
        return spell(text, self.real, self.suffix)

    def fresh(self, prefix="v"):
        self._names += 1
        return f"{prefix}{self._names}"

    def add(self, name, kind, writable=True):
        self.scopes[-1].append(Variable(name, kind, writable))
        return name

    def define(self, value, kind="real", spelling=None):
        """Declares a variable, which now and then shadows an outer one."""
        outer = [v.name for v in self.visible(kind) if v not in self.scopes[-1]]
        free = [name for name in outer if name not in value and name.startswith("v")]
        name = self.pick(*free) if free and self.chance(0.15) else self.fresh()
        const = "const " if name not in free and self.chance(0.25) else ""
        self.emit(f"{const}{spelling or (self.real if kind == 'real' else kind)} {name} = {value};")
        return self.add(name, kind, writable=not const)

    @contextmanager
    def block(self, opening, closing="}", *, divergent=True, loop=False):
        outside = self.divergent, self.in_loop
        self.divergent, self.in_loop = self.divergent or divergent, self.in_loop or loop
        self.emit(opening)
        self.scopes.append([])
        yield
        self.use_up()
        self.scopes.pop()
        self.divergent, self.in_loop = outside
        self.emit(closing)

    def use_up(self):
        """Lets the innermost scope's values reach the output, so that a wrong one shows."""
        for variable in self.scopes[-1]:
            if not variable.used or self.chance(0.3):
                index = f"[{self.index()}]" if variable.kind == "array" else ""
                target = "total" if self.chance(0.6) else self.element(WRITABLE)
                self.emit(f"{target} += {variable.name}{index};")

    def visible(self, kind):
        by_name = {variable.name: variable for scope in self.scopes for variable in scope}
        return [variable for variable in by_name.values() if variable.kind == kind]

    def read(self, kind, otherwise):
        if not (variables := self.visible(kind)):
            return otherwise
        variable = self.pick(*variables)
        variable.used = True
        return variable.name

    def target(self, kind="real", otherwise="total"):
        """A variable to write, whose new value is then still to be used."""
        if not (variables := [variable for variable in self.visible(kind) if variable.writable]):
            return otherwise
        variable = self.pick(*variables)
        variable.used = False
        return variable.name

    def place(self):
        """Anything real that can be assigned to."""
        if self.chance(0.3) and (array := self.target("array", None)):
            return f"{array}[{self.index()}]"
        return self.element(WRITABLE) if self.chance(0.4) else self.target()

    def index(self):
        if self.chance(0.6):
            return str(self.rng.randrange(LENGTH))
        return f"({self.read('int', 't')} & {LENGTH - 1})"

    def element(self, buffers=READABLE):
        return f"{self.pick(*buffers)}[base + {self.index()}]"

    def literal(self):
        return self.pick("0.5", "0.25f", "1.5", "0.75f", "0.1", "0.3f", "2", "1.25")

    def atom(self):
        roll = self.rng.random()
        if roll < 0.5:
            return self.read("real", self.element())
        if roll < 0.6 and (array := self.read("array", None)):
            return f"{array}[{self.index()}]"
        if roll < 0.85:
            return self.element()
        return self.pick(self.literal(), self.literal(), "p.scale", "total", "TOTAL_SO_FAR")

    def value(self, depth=2):
        """A real expression with no side effect."""
        roll = self.rng.random()
        if depth == 0 or roll < 0.15:
            return self.atom()
        left = self.value(depth - 1)
        if roll < 0.65:
            return f"{left} {self.pick('+', '-')} {self.value(depth - 1)}"
        if roll < 0.85:
            return f"({left}) * {self.atom() if self.chance(0.4) else self.literal()}"
        if roll < 0.89:
            return f"({self.condition()} ? {left} : {self.atom()})"
        if roll < 0.93:
            return f"HALF({left})"
        if roll < 0.96:
            return f"{self.helper('peek')}({self.pick(*READABLE)}, base + {self.index()})"
        return f"{self.helper('blend')}({left}, {self.atom()})"

    def integer(self):
        left = self.read("int", "t")
        return self.pick(
            f"{left} + {self.rng.randrange(1, 5)}",
            f"({left} * 3 + t) % 7",
            f"{left} ^ n",
            f"({self.condition()}) + {left}",
            "counts[base]",
        )

    def condition(self):
        if self.chance(0.5):
            return f"{self.atom()} {self.pick('<', '>')} {self.atom()}"
        return f"(({self.read('int', 'n')} + t) & {self.pick(1, 2, 3)}) {self.pick('==', '!=')} 0"
