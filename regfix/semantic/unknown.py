"""The one way to say that a question has no answer, and the budget that ends long searches."""

from collections.abc import Hashable

from regfix.system.cancel import checkpoint

_STEPS_BETWEEN_CHECKPOINTS = 512


class Unknown(Exception):
    """Returned in place of an answer, or raised to get out of an analysis."""

    def __init__(self, reason: str, *, needs: Hashable = None) -> None:
        super().__init__(reason)
        # A clause that can follow "because".
        self.reason = reason
        # What a closer look would have to take in, if one could help.
        self.needs = needs


class Budget:
    """Counted in steps, so that an answer does not depend on the machine."""

    def __init__(self, steps: int, work: str) -> None:
        self.spent = 0
        self._steps = steps
        self._work = work

    def leave_at_most(self, steps: int) -> None:
        self._steps = min(self._steps, self.spent + steps)

    def spend(self, steps: int = 1) -> None:
        self.spent += steps
        if self.spent > self._steps:
            raise Unknown(f"{self._work} takes too many steps")
        if self.spent % _STEPS_BETWEEN_CHECKPOINTS < steps:
            checkpoint()
