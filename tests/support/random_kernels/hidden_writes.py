"""The idioms, put where a rule that overlooks one makes a wrong edit."""

from string import Template

from support.random_kernels.body import LENGTH
from support.random_kernels.idioms import IDIOMS
from support.random_kernels.statements import statement, write_statements


def _begin(body, idiom, place):
    """Writes the setup. Gives the write, and an expression that it changes."""
    body.declare(idiom.declarations)
    names = {"it": body.fresh("it"), "place": place, "other": body.place()}
    names["value"] = f"R({body.value(1)})"
    setup, write, changed = (
        body.spell(Template(text).substitute(names))
        for text in (idiom.setup, idiom.write, idiom.changed)
    )
    _emit(body, setup)
    return write, changed


def _emit(body, text):
    for line in text.splitlines():
        body.emit(line)


@statement(2)
def hidden_write(body):
    write, changed = _begin(body, body.pick(*IDIOMS), body.place())
    _emit(body, write)
    body.define(changed)


def _value_held_over(body, idiom):
    write, changed = _begin(body, idiom, body.place())
    held, work = body.fresh("held"), body.fresh("work")
    # Now and then the write has nothing to do with the value, which may then move.
    source = changed if body.chance(0.8) else body.element(("a", "b"))
    body.emit(f"{body.real} {held} = {source}{body.pick('', ' * 3', ' * p.scale + 1')};")
    body.emit(f"{body.real} {work} = 0;")
    body.emit(f"for (int k = 1; k <= n; ++k) {work} += {body.literal()} * k;")
    write_statements(body, 0, body.pick(0, 0, 1))
    _emit(body, write)
    body.emit(f"total += {work} - {held};")


def _angle_changed(body, idiom):
    write, angle = _begin(body, idiom, body.place())
    sine = body.fresh("sine")
    body.emit(f"{body.real} {sine} = sin({angle});")
    _emit(body, write)
    body.emit(f"total += cos({angle}) - {sine};")


def _table_changed(body, idiom):
    name, values = body.fresh("table"), ", ".join(body.literal() for _ in range(LENGTH))
    body.emit(f"{body.real} {name}[{LENGTH}] = {{{values}}};")
    write, _ = _begin(body, idiom, f"{name}[{body.index()}]")
    _emit(body, write)
    body.emit(f"total += {name}[t & {LENGTH - 1}];")


def write_trap(body, idiom):
    body.pick(*[_value_held_over] * 4, _angle_changed, _table_changed)(body, idiom)
