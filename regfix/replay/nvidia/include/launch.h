// A launch that the program asks for, by any of the driver's functions.
#pragma once

#include <cupti.h>

#include <cstring>
#include <optional>
#include <vector>

#include "link.h"

struct Launch {
    CUfunction handle;
    CUlaunchConfig config;
    void **parameters, **extra;
    bool is_cooperative;

    // The runtime passes a CUkernel in its place.
    CUfunction function() const {
        CUfunction found;
        const auto status = CU(cuKernelGetFunction)(&found, reinterpret_cast<CUkernel>(handle));
        return status == CUDA_SUCCESS ? found : handle;
    }

    // Then it only becomes a node of a graph.
    bool is_captured() const {
        auto status = CU_STREAM_CAPTURE_STATUS_NONE;
        CU(cuStreamIsCapturing)(config.hStream, &status);
        return status != CU_STREAM_CAPTURE_STATUS_NONE;
    }

    // The offset and size of each parameter.
    using Layout = std::vector<std::pair<size_t, size_t>>;
    Layout layout() const {
        Layout found;
        size_t offset, size;
        while (CU(cuFuncGetParamInfo)(function(), found.size(), &offset, &size) == CUDA_SUCCESS)
            found.emplace_back(offset, size);
        return found;
    }

    const char *argument(const Layout &layout, size_t position) const {
        if (parameters) return static_cast<const char *>(parameters[position]);
        void **entry = extra;
        while (*entry != CU_LAUNCH_PARAM_BUFFER_POINTER) entry += 2;
        return static_cast<const char *>(entry[1]) + layout[position].first;
    }

    CUdeviceptr word(const Layout &layout, size_t position, size_t offset = 0) const {
        CUdeviceptr value;
        memcpy(&value, argument(layout, position) + offset, sizeof value);
        return value;
    }
};

template <class Given> CUlaunchConfig config_of(const Given &p) {
    return {p.gridDimX,  p.gridDimY,       p.gridDimZ, p.blockDimX, p.blockDimY,
            p.blockDimZ, p.sharedMemBytes, p.hStream,  nullptr,     0};
}

// A `_ptsz` function takes what its namesake takes, and means the thread's own stream by 0.
inline std::optional<Launch> launch_of(CUpti_CallbackId id, const void *given) {
    Launch launch;
    bool is_per_thread = false;
    switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
        is_per_thread = true;
        [[fallthrough]];
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel: {
        auto &p = *static_cast<const cuLaunchKernel_params *>(given);
        launch = {p.f, config_of(p), p.kernelParams, p.extra, false};
        break;
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
        is_per_thread = true;
        [[fallthrough]];
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx: {
        auto &p = *static_cast<const cuLaunchKernelEx_params *>(given);
        launch = {p.f, *p.config, p.kernelParams, p.extra, false};
        break;
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
        is_per_thread = true;
        [[fallthrough]];
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel: {
        auto &p = *static_cast<const cuLaunchCooperativeKernel_params *>(given);
        launch = {p.f, config_of(p), p.kernelParams, nullptr, true};
        break;
    }
    default:
        return {};
    }
    if (is_per_thread && !launch.config.hStream) launch.config.hStream = CU_STREAM_PER_THREAD;
    return launch;
}
