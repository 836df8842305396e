"""One module for each programming model: its kernels, its launches and its library."""

from regfix.dialects.cuda import Cuda
from regfix.dialects.kokkos import Kokkos
from regfix.dialects.sycl import Sycl
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.scan import Sign
from regfix.project.unit import Unit
from regfix.semantic.program import Program

_MODELS = {Dialect.CUDA: Cuda(), Dialect.HIP: Cuda(), Dialect.SYCL: Sycl()}
_KOKKOS = Kokkos()


def program_of(project: Project, unit: Unit) -> Program:
    signs = map(project.signs, (unit.path, *unit.headers))
    is_kokkos = unit.dialect is not Dialect.SYCL and any(Sign.KOKKOS in each for each in signs)
    return Program(project, unit, _KOKKOS if is_kokkos else _MODELS[unit.dialect])
