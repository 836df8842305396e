"""The portability libraries. Their files are not the project's, however a build names them."""

from collections.abc import Sequence
from pathlib import Path

# By the namespaces of their kernels.
NAMESPACES = {
    "Kokkos": "Kokkos",
    "desul": "Kokkos",
    "amrex": "AMReX",
    "RAJA": "RAJA",
    "mfem": "MFEM",
}
# A header of each, and the folder of its source tree that holds it.
_HEADERS = {
    "Kokkos_Core.hpp": ("core", "src"),
    "AMReX.H": ("Src", "Base"),
    "RAJA/RAJA.hpp": ("include",),
    "mfem.hpp": (),
}


def library_trees(folders: Sequence[Path], root: Path) -> list[Path]:
    """Those that these include folders lead into. A library is its own developers' project."""
    trees = (
        Path(*folder.parts[: -len(home)]) if home and folder.parts[-len(home) :] == home else folder
        for folder in folders
        for header, home in _HEADERS.items()
        if (folder / header).is_file()
    )
    return [tree for tree in trees if tree != root]
