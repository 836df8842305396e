"""The errors that users see."""


class RegfixError(Exception):
    """A fault of the input or the machine. Its text is shown as it is, with no traceback."""


class CompileError(RegfixError):
    """The compiler refused the code, or was ended at the time limit."""


class MissingCompilerError(RegfixError):
    """No compiler builds this file for this target. The text says how to get one."""
