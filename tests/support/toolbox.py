"""Measures files with the real compilers."""

from dataclasses import dataclass
from pathlib import Path

from regfix.gpu.targets import Target
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.project.unit import Unit
from regfix.toolchains.toolbox import Toolbox


@dataclass
class Bench:
    toolbox: Toolbox
    unit: Unit
    target: Target

    def measure(self, view=None):
        """Each kernel's resources, by its name without parameters."""
        kernels = self.toolbox.measure(self.unit, self.target, view or {})
        return {kernel.name.partition("(")[0]: kernel for kernel in kernels}


def bench(path: Path, arch: str, *, root=None, **settings) -> Bench:
    project = Project(root or path.parent, Settings(arch=(arch,), **settings))
    toolbox, unit = Toolbox(project), project.unit(path)
    return Bench(toolbox, unit, toolbox.targets(unit)[0])


def write(path: Path, text: str, *, executable=False) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if executable:
        path.chmod(0o755)
    return path
