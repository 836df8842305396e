"""One compile of one view of a unit for one target."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from regfix.errors import CompileError
from regfix.gpu.targets import Target, Vendor
from regfix.project.files import display
from regfix.project.unit import Unit
from regfix.system.process import Runner
from regfix.toolchains.compiler import Candidate, Compiler
from regfix.toolchains.views import View

_SHOWN_LINES = 20
_LONGEST_LINE = 400
_ERROR = re.compile(r"\b(error|fatal)\b", re.IGNORECASE)
# An error in the code itself, which would come again; a full disk or a missing file might not.
_DIAGNOSIS = re.compile(r"(:\d+:|\(\d+\):) error|^(ptxas|nvlink).* error", re.MULTILINE)
_PASSING = re.compile(r"No space left|No such file|file not found|out of memory|Killed")
_NEEDS_RDC = "\nA device function in another file needs relocatable code: add `-- -rdc=true`."


class RefusedError(CompileError):
    """The compiler ran to its end, and refused."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting


@dataclass
class Job:
    compiler: Compiler
    unit: Unit
    target: Target
    view: View
    scratch: Path
    runner: Runner
    # What the user should know about the figures.
    notes: list[str] = field(default_factory=list)
    launched: bool = True

    def command(self, *arguments: str, language: str, ours: Sequence[str] = ()) -> list[str]:
        """`ours` are defaults that the user's flags override, and `arguments` override those."""
        candidate = self.compiler.candidate
        flags = [*candidate.flags, *ours, *self.view.flags, *arguments]
        return [*candidate.command, *flags, "-x", language, self.view.source]

    def run(self, command: Sequence[str]) -> str:
        variables = environment(self.compiler.candidate, self.target, self.scratch)
        done = self.runner.run(command, self.unit.directory, variables, launched=self.launched)
        output = self.view.restore(done.output)
        if done.status:
            hint = _NEEDS_RDC if "Unresolved extern function" in output else ""
            raise RefusedError(
                f"{display(self.unit.path)} does not compile for {self.target.name} with "
                f"{self.compiler.version}:\n{errors(output, done.status)}{hint}",
                lasting=bool(_DIAGNOSIS.search(output)) and not _PASSING.search(output),
            )
        return output

    def file(self, name: str) -> str:
        return str(self.scratch / name)

    def output(self, name: str) -> bytes:
        """The content of the file in `scratch` that matches a pattern."""
        for path in self.scratch.glob(name):
            return path.read_bytes()
        program = shlex.join(self.compiler.candidate.command)
        raise CompileError(f"{program} ran on {display(self.unit.path)} but wrote no device code")

    def files_read(self) -> list[str]:
        """From clang's dependency files, or the line markers of nvcc's preprocessed text."""
        names = []
        for rule in self.scratch.glob("*.d"):
            words = re.findall(rb"(?:\\.|[^\s\\])+", rule.read_bytes().partition(b": ")[2])
            names += [re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word) for word in words]
        for text in self.scratch.glob("*.cpp1.ii"):
            marked = re.findall(rb'\n# 1 "([^<].*)" 1\b', text.read_bytes())
            names += [name.decode("unicode_escape").encode("latin-1") for name in marked]
        folder = str(self.unit.directory)
        files = [os.path.join(folder, os.fsdecode(name)) for name in names]  # noqa: PTH118
        return list(dict.fromkeys([self.view.source, *files])) if files else []


def environment(candidate: Candidate, target: Target, scratch: Path) -> dict[str, str]:
    return {
        "PATH": os.pathsep.join([*candidate.path, os.environ.get("PATH", os.defpath)]),
        # A compiler that is ended leaves its files where they get removed.
        "TMPDIR": str(scratch),
        # Otherwise hipcc calls nvcc wherever it finds one.
        "HIP_PLATFORM": "nvidia" if target.vendor is Vendor.NVIDIA else "amd",
    }


def errors(output: str, status: int) -> str:
    """The compiler's output from its first error on, cut to a screen."""
    lines = [line[:_LONGEST_LINE] for line in output.splitlines() if line.strip()]
    first = next((i for i, line in enumerate(lines) if _ERROR.search(line)), None)
    if first is None:
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with {status}"
        return "\n".join([*lines[-_SHOWN_LINES:], f"the compiler {ending}"])
    shown = lines[first : first + _SHOWN_LINES]
    more = len(lines) - first - len(shown)
    return "\n".join([*shown, f"({more} more lines)"] if more else shown)
