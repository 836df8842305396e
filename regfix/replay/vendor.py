"""All that replay needs of one maker of GPUs. Its library speaks the commands of `channel`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from regfix.gpu.resources import Resources
from regfix.gpu.targets import Target
from regfix.project.unit import Unit
from regfix.toolchains.toolbox import Edits, Toolbox


@dataclass(frozen=True, eq=False)
class Image:
    """A module of machine code, as the driver loads it."""

    data: bytes = field(repr=False)
    # Each kernel's instructions, by its symbol in this image.
    instructions: Mapping[str, bytes] = field(repr=False)
    # The symbols of the program's variables, by a name that is the same in every compile.
    variables: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Code:
    """One kernel of an image. Those that compare equal run alike."""

    digest: str
    image: Image = field(compare=False)
    symbol: str = field(compare=False)
    # Why it must not run twice.
    obstacle: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Loadable(Resources):
    """Figures that bring their machine code along, wherever the search takes them."""

    code: Code


def code_of(resources: Resources) -> Code:
    assert isinstance(resources, Loadable)
    return resources.code


@dataclass(frozen=True)
class Injection:
    # Makes the driver load our library.
    environment: Mapping[str, str]
    # Has the kernel that compares memory.
    helpers: Image


class Backend(Protocol):
    def injection(self, toolbox: Toolbox, unit: Unit, target: Target, folder: Path) -> Injection:
        """Built with the unit's own compiler, or taken from the cache."""

    def compile(self, toolbox: Toolbox, unit: Unit, target: Target, view: Edits) -> list[Loadable]:
        """Raises CompileError."""

    def read_image(self, data: bytes) -> Image: ...

    def is_same_build(self, ours: bytes, theirs: bytes, unit: Unit) -> bool:
        """Whether the program's instructions for a kernel are those of our compile."""

    def runs_on(self, target: Target, card: Target) -> bool: ...
