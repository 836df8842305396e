"""What the storage of one function may point to, at any time in its run."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from regfix.semantic.tree import Node, Symbol


class Cell(NamedTuple):
    """A variable or a temporary, whole.

    With a `depth`, what is that many pointers away from a parameter or a captured variable.
    """

    root: Symbol | Node | str | None
    depth: int = 0


Cells = frozenset[Cell]
NOWHERE: Cells = frozenset()
# Any memory, and any cell whose address has been let go.
ANYWHERE: Cells = frozenset({Cell(None)})
THREAD = Cell("threadIdx")
# It stands for all greater depths too.
DEEPEST = 4


class PointsTo:
    """The facts only grow. `is_stale` says that one grew after use, so the trace must be redone."""

    def __init__(self, declared: Collection[Symbol]) -> None:
        self._declared = declared
        self.held: dict[Cell, Cells] = defaultdict(frozenset)
        # Reachable through a pointer that is not followed.
        self.leaked: set[Cell] = set()
        self.is_stale = False
        self._consulted: set[Cell] = set()

    def held_in(self, cells: Cells) -> Cells:
        """What a pointer that is stored in one of them may point to."""
        found = NOWHERE
        for cell in cells:
            root = cell.root
            if not isinstance(root, Node) and not (isinstance(root, Symbol) and root.is_local):
                found |= ANYWHERE
                continue
            self._consulted.add(cell)
            found |= self.held[cell] | (ANYWHERE if cell in self.leaked else NOWHERE)
            if not isinstance(root, Node) and root not in self._declared:
                found |= {Cell(root, min(cell.depth + 1, DEEPEST))}
        return found

    def reachable_from(self, cells: Cells) -> Cells:
        while not (more := self.held_in(cells)) <= cells:
            cells |= more
        return cells

    def hold(self, cells: Cells, targets: Cells) -> None:
        for cell in cells if targets else ():
            is_own = not cell.depth and (isinstance(cell.root, Node) or cell.root in self._declared)
            is_parameter = not cell.depth and isinstance(cell.root, Symbol) and cell.root.is_local
            if not targets <= self.held[cell]:
                self.held[cell] |= targets
                self.is_stale |= cell in self._consulted
            if cell in self.leaked or not (is_own or is_parameter or cell.depth):
                self.leak(targets)
            elif cell.depth:
                # Another parameter may lead to the same cell, and so to these.
                self.leak(frozenset(each for each in targets if not each.depth))

    def leak(self, cells: Cells) -> None:
        pending = [cell for cell in cells if cell.root]
        while pending:
            if (cell := pending.pop()) not in self.leaked:
                self.leaked.add(cell)
                self.is_stale |= cell in self._consulted
                pending += [each for each in self.held_in(frozenset({cell})) if each.root]

    def begin_pass(self) -> None:
        self.is_stale = False
        self._consulted.clear()
