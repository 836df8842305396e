// The memory that the program holds, and that a kernel can reach.
#pragma once

#include <cupti.h>

#include <map>

class Allocations {
  public:
    struct Allocation {
        size_t size;
        const char *kind;
        CUcontext context;
    };
    std::map<CUdeviceptr, Allocation> live;

    // 0 for an address in none of them.
    CUdeviceptr base_of(CUdeviceptr address) const {
        auto after = live.upper_bound(address);
        if (after-- == live.begin()) return 0;
        return address - after->first < after->second.size ? after->first : 0;
    }

    void forget(CUcontext context) {
        for (auto each = live.begin(); each != live.end();)
            each = each->second.context == context ? live.erase(each) : std::next(each);
    }

#define ON(name, statement)                                                 \
    case CUPTI_DRIVER_TRACE_CBID_##name: {                                  \
        auto &p = *static_cast<const name##_params *>(call.functionParams); \
        statement;                                                          \
        break;                                                              \
    }

    // Before the call, since another thread may be given the address before it returns.
    void note_release(CUpti_CallbackId id, const CUpti_CallbackData &call) {
        switch (id) {
            ON(cuMemFree_v2, live.erase(p.dptr))
            ON(cuMemFreeAsync, live.erase(p.dptr))
            ON(cuMemFreeAsync_ptsz, live.erase(p.dptr))
            ON(cuMemFreeHost, live.erase(CUdeviceptr(p.p)))
            ON(cuMemHostUnregister, live.erase(CUdeviceptr(p.p)))
            ON(cuMemUnmap, live.erase(live.lower_bound(p.ptr), live.lower_bound(p.ptr + p.size)))
        }
    }

    void note_allocation(CUpti_CallbackId id, const CUpti_CallbackData &call) {
        auto add = [&](auto address, size_t size, const char *kind = "device") {
            if (size) live[CUdeviceptr(address)] = {size, kind, call.context};
        };
        switch (id) {
            ON(cuMemAlloc_v2, add(*p.dptr, p.bytesize))
            ON(cuMemAllocPitch_v2, add(*p.dptr, *p.pPitch * p.Height))
            ON(cuMemAllocAsync, add(*p.dptr, p.bytesize))
            ON(cuMemAllocAsync_ptsz, add(*p.dptr, p.bytesize))
            ON(cuMemAllocFromPoolAsync, add(*p.dptr, p.bytesize))
            ON(cuMemAllocFromPoolAsync_ptsz, add(*p.dptr, p.bytesize))
            ON(cuMemMap, add(p.ptr, p.size))
            ON(cuMemAllocManaged, add(*p.dptr, p.bytesize, "managed"))
            ON(cuMemAllocHost_v2, add(*p.pp, p.bytesize, "host"))
            ON(cuMemHostAlloc, add(*p.pp, p.bytesize, "host"))
            ON(cuMemHostRegister_v2, add(p.p, p.bytesize, "host"))
        }
    }
#undef ON
};
