"""CUDA and HIP, which differ here only in how some names are spelt."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.dialects import library
from regfix.dialects.library import ATOMIC, BARRIER, FENCE, PLAIN, WARP, names, ordered, table
from regfix.gpu.targets import Dialect
from regfix.semantic.function import Function, Role
from regfix.semantic.launch_sites import launch_sites
from regfix.semantic.layers import kernels_running
from regfix.semantic.programming_model import Behaviour, Flag, ProgrammingModel, Runtime
from regfix.semantic.tree import Symbol
from regfix.semantic.types import Type
from regfix.source.lexing import source_text
from regfix.source.syntax import arguments, field, text, walk

_MAY_HOLD_LAMBDA = re.compile(rb"\]\s*[({<]|[,(]\s*\{")
_LABEL = re.compile(rb'"([^"\n]+)"')
_API, _ROUNDING, _AXES = "cuda hip", "_rn _rz _ru _rd", "x y z"
_GROUPS = "cooperative_groups:: cooperative_groups::__v1::"
MATH = [
    *names(library.MATH, "- f"),
    *names("""rsqrt rcbrt rhypot sinpi cospi sincospi erfinv erfcinv erfcx normcdf normcdfinv norm
        rnorm norm3d rnorm3d norm4d rnorm4d cyl_bessel_i0 cyl_bessel_i1 fdivide powi""", "- f"),
    *names("__", "sin cos tan sincos exp exp10 log log2 log10 pow saturate fdivide", "f"),
    *names("- u ll ull", "min max"),
]  # fmt: skip
_NUMBERS = "float double half bfloat16 int uint ll ull short ushort longlong"
_SHORT = "half half2 float float2 bfloat16 bfloat162"
_INTRINSICS = [
    *names("__f __d", "add sub mul div rcp sqrt rsqrt ma maf", _ROUNDING),
    *names("__ __u", "mul24 mulhi mul64hi sad hadd rhadd"),
    *names("__", "popc clz ffs brev", "- ll"),
    *names("__byte_perm __dp4a __dp2a_lo __dp2a_hi __fns __ldg __builtin_amdgcn_rcpf"),
    *names("__funnelshift_", "l r", "- c"),
    *names("__v", "abs add avg max min neg sad sub absdiff", "- s u ss us", "2 4"),
    *names("__vcmp", "eq ne lt le gt ge", "- s u", "2 4"),
    *names("__", _NUMBERS, "_as_ 2", _NUMBERS, f"- {_ROUNDING}"),
    *names("__", "hiloint2double double2hiint double2loint"),
    *names("__", f"{_SHORT} floats halves low high lows highs", "2", _SHORT, "- _rn"),
    *names("__h", "add sub mul div fma", "- 2", "- _rn _sat"),
    *names("__h", "neg abs max min eq ne lt le gt ge isnan isinf", "- 2"),
    *names("h h2", "exp exp2 log log2 sqrt rsqrt sin cos rcp floor ceil rint trunc"),
    *names("cu hip", "rand", "- 4 _init _normal2"),
    *names("cu hip", "rand_", "uniform normal", "- 4 _double"),
    *names("__nvvm_read_ptx_sreg_", "ctaid_ ntid_ nctaid_", _AXES),
    *names("__ockl_get_", "group_id local_size num_groups global_size"),
]  # fmt: skip
# They keep their place, as a texture may be a view of what the kernel goes on to write.
_FETCHES = names("tex", "1D 1Dfetch 2D 3D 1DLayered 2DLayered Cubemap 2DLod")
_UPDATES = "Add Sub Min Max Exch CAS And Or Xor Inc Dec"
_BEHAVIOURS = library.BEHAVIOURS | table({
    PLAIN: [*MATH, *_INTRINSICS, *names(_GROUPS, "this_thread_block this_grid")],
    Behaviour(is_thread_index=True): [
        *names("__nvvm_read_ptx_sreg_tid_", _AXES), "__ockl_get_local_id", "__lane_id",
    ],
    BARRIER: [
        *names("__syncthreads", "- _count _and _or"), "__builtin_amdgcn_s_barrier",
        *names(_GROUPS, "- thread_block:: grid_group::", "sync"),
    ],
    WARP: [
        *names("__shfl", "- _up _down _xor", "- _sync"), "__syncwarp", "__activemask",
        *names("__ballot __any __all __match_any __match_all", "- _sync"),
        *names("__reduce_", "add min max and or xor", "_sync"), "__builtin_amdgcn_readfirstlane",
    ],
    FENCE: names("__threadfence", "- _block _system"),
    ATOMIC: names("atomic unsafeAtomic safeAtomic", _UPDATES, "- _block _system"),
    ordered(Flag.ORDERS, Flag.WAITS_FOR_GRID): ["cudaGridDependencySynchronize"],
    ordered(): [
        *names("clock64 wall_clock64 __nanosleep __ldca __ldcs __ldlu __stcs __stwb"), *_FETCHES,
    ],
    ordered(Flag.HALTS): names("__trap __assertfail"),
})  # fmt: skip
_ALLOCATORS = "Malloc MallocManaged MallocPitch MallocAsync MallocHost HostAlloc HostMalloc"
_VECTORS = "thrust::device_vector thrust::detail::vector_base"
_RUNTIME = library.RUNTIME | table({
    Runtime.INSPECTS: [
        *names(_API, "Free FreeAsync FreeHost HostFree"),
        *names(_API, "FuncSet", "CacheConfig SharedMemConfig"),
        *names(_VECTORS, "::", "size empty resize clear assign reserve"),
    ],
    Runtime.SETS_ATTRIBUTE: names(_API, "FuncSetAttribute"),
    Runtime.ASKS_OCCUPANCY: [
        *names(_API, "OccupancyMaxActiveBlocksPerMultiprocessor", "- WithFlags"),
        *names(_API, "OccupancyMaxPotentialBlockSize", "- WithFlags"),
        *names(_API, "FuncGetAttributes"),
    ],
    Runtime.COPIES: names(_API, "Memcpy", "- Async ToSymbol ToSymbolAsync"),
    Runtime.STORES_ALLOCATION: names(_API, _ALLOCATORS),
    Runtime.STORES_SYMBOL: names(_API, "GetSymbolAddress"),
    Runtime.OWNS_ALLOCATION: ["thrust::device_vector::device_vector"],
    Runtime.SHARES_ALLOCATION: [
        *names(_VECTORS, "::", "data begin operator[]"),
        *names("thrust::", "raw_pointer_cast device_pointer_cast device_ptr::get pointer::get"),
        *names("thrust::", "reference device_reference tagged_reference", "::operator&"),
    ],
    Runtime.LAUNCHES: [*names(_API, "LaunchKernel"), "hipExtLaunchKernel"],
    Runtime.LAUNCHES_COOPERATIVELY: names(_API, "LaunchCooperativeKernel"),
})  # fmt: skip


class Cuda(ProgrammingModel):
    launched_role = Role.KERNEL
    math_namespaces: tuple[str, ...] = ("", "std::")
    _math = frozenset(MATH)

    def is_kernel(self, function: Function) -> bool:
        return ("__device__" if function.is_lambda else "__global__") in function.specifiers

    def role_of(self, function: Function) -> Role:
        if function.is_lambda:
            is_run = self.is_kernel(function) or kernels_running(function)
            return Role.KERNEL_BODY if is_run else Role.HOST
        if self.is_kernel(function):
            return Role.KERNEL
        return Role.DEVICE if "__device__" in function.specifiers else Role.HOST

    def may_be_device_code(self, function: Function) -> bool:
        return function.is_lambda or function.role is not Role.HOST

    def device_lambdas(self, host: Function) -> Iterator[Node]:
        if host.role is not Role.HOST or not _MAY_HOLD_LAMBDA.search(host.body.text or b""):
            return
        end = 0
        for node in (each for each in walk(host.body) if each.start_byte >= end):
            if node.type == "lambda_expression" and (body := field(node, "body")):
                function = Function(host.program, host.file, node, body)
                end = node.end_byte if self.is_kernel(function) else end
                if end == node.end_byte or _may_be_unmarked(function):
                    yield node
            elif node.type == "argument_list":
                yield from (each for each in node.children if each.type == "compound_statement")

    def labels(self, kernel: Function) -> list[str]:
        """A string that a layer is given first, as Kokkos and its wrappers are."""
        sites = (site for site in launch_sites(kernel) if site.is_outermost)
        given = ((site.host.file, each) for site in sites for each in arguments(site.call)[:1])
        strings = (_LABEL.fullmatch(file.data, *node.byte_range) for file, node in given)
        return list(dict.fromkeys(source_text(each[1]) for each in strings if each))

    def behaviour(self, callee: Symbol) -> Behaviour | None:
        return library.entry_for(callee, _BEHAVIOURS)

    def runtime(self, callee: Symbol) -> Runtime | None:
        return library.entry_for(callee, _RUNTIME)

    def lends_memory(self, given: Type) -> bool:
        """A vector may be moved from. Anything else of the library's is copied."""
        record = given.record
        return record is not None and (not record.is_library or record.name in _VECTORS.split())

    def math_function(self, callee: Symbol) -> tuple[str, str] | None:
        return library.math_function(callee, self._math, self.math_namespaces)

    def math_result(self, namespace: str, name: str, *arguments: Type) -> Type | None:
        return library.overloaded_result(name, *arguments)


def _may_be_unmarked(function: Function) -> bool:
    """In HIP a lambda needs no `__device__`, and a library's macro may hold one unseen."""
    captures = field(function.node, "captures")
    marks = function.file.decorations_in(function.node.start_byte, function.body.start_byte)
    copies = captures is not None and not text(captures).replace(" ", "").startswith("[&")
    return copies and (function.program.dialect is Dialect.HIP or any(marks))
