"""Whether a change helps, decided from the compiler's figures."""

from enum import StrEnum


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    TRADE = "trade"
    REJECTED = "rejected"
    UNMEASURED = "unmeasured"
