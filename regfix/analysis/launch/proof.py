"""How far a claim about a kernel's pointers holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial


class Proof(IntEnum):
    PROVEN = 0
    UNKNOWN = 1
    REFUTED = 2


@dataclass(frozen=True)
class Overlap:
    """The state of the claim that a pointer may be `__restrict__`."""

    proof: Proof
    # A clause that can follow "because"; empty where it is proven.
    reason: str = ""

    @property
    def is_proven(self) -> bool:
        return self.proof is Proof.PROVEN

    @property
    def is_refuted(self) -> bool:
        return self.proof is Proof.REFUTED


PROVEN = Overlap(Proof.PROVEN)
unproven, refuted = partial(Overlap, Proof.UNKNOWN), partial(Overlap, Proof.REFUTED)


def weakest(claims: Iterable[Overlap]) -> Overlap:
    return max(claims, key=lambda claim: claim.proof, default=PROVEN)
