"""The jobs that the command line and the server ask for."""

import os

if os.environ.get("REGFIX_DEBUG"):
    import logging

    logging.basicConfig(format="%(relativeCreated)6d ms  %(message)s")
    logging.getLogger("regfix").setLevel(logging.DEBUG)
