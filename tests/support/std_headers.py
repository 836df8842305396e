"""Lets a case of one line leave out its includes."""

_HEADERS = {
    "std::min": "algorithm", "std::max": "algorithm", "std::map": "map", "std::vector": "vector",
    "std::cin": "iostream", "std::tie": "tuple", "std::swap": "utility", "std::next": "iterator",
    "scanf": "cstdio", "puts": "cstdio", "printf": "cstdio", "uintptr_t": "cstdint",
    " : {": "initializer_list", "thrust::": "thrust/device_vector.h",
    "cg::": "cooperative_groups.h", "std::conditional": "type_traits",
    "hipLaunch": "hip/hip_runtime.h", "hipMalloc": "hip/hip_runtime.h",
}  # fmt: skip


def with_headers(text):
    needed = dict.fromkeys(header for word, header in _HEADERS.items() if word in text)
    return "".join(f"#include <{header}>\n" for header in needed) + text
