"""What a run of the user's program showed of a kernel. It can refute a claim, and proves none."""

from dataclasses import dataclass

# The positions of two parameters.
Positions = frozenset[int]


@dataclass(frozen=True)
class Observed:
    launches: int
    most_threads: int
    # How many parameters the compiled kernel has; None if its arguments were not all seen.
    parameters: int | None = None
    # Arguments that pointed into one allocation in some launch, and those that were even equal.
    sharing: frozenset[Positions] = frozenset()
    equal: frozenset[Positions] = frozenset()

    @property
    def occasion(self) -> str:
        many = f"the {self.launches:,} launches"
        return f"in {many if self.launches > 1 else 'the one launch'} of the run"
