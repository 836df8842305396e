"""What the host code of a whole project does: who calls a function, and with which values."""
