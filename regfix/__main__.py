"""`python -m regfix`."""

from regfix.cli import main

main()
