"""The proofs and estimates that rules share."""
