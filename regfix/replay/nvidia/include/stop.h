// Carries out regfix's commands while the program waits at a launch. It decides nothing.
#pragma once

#include <algorithm>
#include <functional>

#include "allocations.h"
#include "comparison.h"
#include "launch.h"

class Stop {
  public:
    // Gives the durations of the kernels that have run since it was last called.
    using Timer = std::function<std::string()>;

    Stop(const Launch &launch, CUcontext context, const Allocations &allocations, Timer timer)
        : launch(launch), context(context), allocations(allocations), timer(timer) {}

    void serve(Link &link) {
        CU(cuCtxSetCurrent)(context);
        for (Command command = link.hear(); command.verb != "go"; command = link.hear()) {
            try {
                link.say("ok " + answer(command));
            } catch (CUresult status) {
                const char *name = "CUDA_ERROR_UNKNOWN";
                CU(cuGetErrorName)(status, &name);
                link.say(line_of("error", name));
            }
        }
        for (CUdeviceptr buffer : buffers) CU(cuMemFree)(buffer);
        for (CUmodule module : modules) CU(cuModuleUnload)(module);
        if (stream) CU(cuStreamDestroy)(stream);
    }

  private:
    std::string answer(Command &command) {
        const std::string &verb = command.verb;
        if (verb == "begin") return begin(command.path());
        if (verb == "card") return card();
        if (verb == "allocations") return listed_allocations();
        if (verb == "arguments") return arguments();
        if (verb == "allocate") return line_of(allocate(command.number()));
        if (verb == "load") return line_of(uintptr_t(load(command.path())));
        if (verb == "function") return function(command);
        if (verb == "variable") return variable(command);
        if (verb == "copy") return copy(command);
        if (verb == "compare") return compare(command);
        if (verb == "run") return run(command.handle<CUfunction>());
        if (verb == "wait") return wait();
        throw CUDA_ERROR_NOT_SUPPORTED;
    }

    // Answers with the program's own module and function.
    std::string begin(const std::string &helpers) {
        check(CU(cuCtxSynchronize)());
        timer();
        original = launch.function();
        CUmodule module;
        check(CU(cuFuncGetModule)(&module, original));
        check(CU(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
        check(CU(cuModuleGetFunction)(&comparer, load(helpers), "regfix_compare"));
        comparison = allocate(sizeof(Comparison));
        return line_of(uintptr_t(module), uintptr_t(original));
    }

    std::string card() {
        CUdevice device;
        int cache_bytes;
        char name[256];
        check(CU(cuCtxGetDevice)(&device));
        check(CU(cuDeviceGetAttribute)(&cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device));
        check(CU(cuDeviceGetName)(name, sizeof name, device));
        return line_of(cache_bytes, name);
    }

    std::string listed_allocations() {
        std::string listed;
        for (auto &[base, each] : allocations.live) {
            const bool is_foreign = each.context != context && each.kind == std::string("device");
            listed += words_of(base, each.size, is_foreign ? "peer" : each.kind);
        }
        return line_of(listed);
    }

    // For every word that could be a pointer: its parameter, and whether the driver knows it.
    std::string arguments() {
        const auto layout = launch.layout();
        std::string listed;
        for (size_t position = 0; position < layout.size(); position++)
            for (size_t at = 0; at + 8 <= layout[position].second; at += 8) {
                const CUdeviceptr word = launch.word(layout, position, at);
                unsigned type;
                const auto status =
                    CU(cuPointerGetAttribute)(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word);
                listed += words_of(position, word, status == CUDA_SUCCESS);
            }
        return line_of(listed);
    }

    CUdeviceptr allocate(size_t size) {
        CUdeviceptr buffer;
        check(CU(cuMemAlloc)(&buffer, size));
        return buffers.emplace_back(buffer);
    }

    CUmodule load(const std::string &path) {
        CUmodule module;
        check(CU(cuModuleLoad)(&module, path.c_str()));
        return modules.emplace_back(module);
    }

    // It gets the attributes that the program has set for the original.
    std::string function(Command &command) {
        const auto module = command.handle<CUmodule>();
        CUfunction found;
        check(CU(cuModuleGetFunction)(&found, module, command.word().c_str()));
        for (auto attribute : {CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                               CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES}) {
            int value;
            if (CU(cuFuncGetAttribute)(&value, attribute, original) == CUDA_SUCCESS)
                CU(cuFuncSetAttribute)(found, attribute, value);
        }
        return line_of(uintptr_t(found));
    }

    std::string variable(Command &command) {
        const auto module = command.handle<CUmodule>();
        CUdeviceptr address;
        size_t size;
        check(CU(cuModuleGetGlobal)(&address, &size, module, command.word().c_str()));
        return line_of(address, size);
    }

    std::string copy(Command &command) {
        const CUdeviceptr to = command.number(), from = command.number();
        check(CU(cuMemcpyAsync)(to, from, command.number(), stream));
        return line_of();
    }

    std::string compare(Command &command) {
        CUdeviceptr got = command.number(), wanted = command.number();
        size_t size = command.number();
        void *given[] = {&got, &wanted, &size, &comparison};
        const unsigned blocks = std::min<size_t>(size / CHUNK_BYTES + 1, 2048);
        Comparison found;
        check(CU(cuMemsetD8Async)(comparison, 0, sizeof found, stream));
        check(
            CU(cuLaunchKernel)(comparer, blocks, 1, 1, COMPARE_THREADS, 1, 1, 0, stream, given, 0));
        check(CU(cuMemcpyDtoHAsync)(&found, comparison, sizeof found, stream));
        check(CU(cuStreamSynchronize)(stream));
        if (!found.end) return line_of();
        std::string listed = words_of(~found.not_start, found.end);
        for (double sum : found.sums) listed += words_of(sum);
        return line_of(listed);
    }

    // The attributes that tie a launch to other work are left out.
    std::string run(CUfunction function) {
        std::vector<CUlaunchAttribute> kept;
        std::copy_if(launch.config.attrs, launch.config.attrs + launch.config.numAttrs,
                     std::back_inserter(kept), [](const CUlaunchAttribute &each) {
                         return each.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE ||
                                each.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
                                each.id ==
                                    CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE ||
                                each.id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW;
                     });
        if (launch.is_cooperative) {
            kept.emplace_back().id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
            kept.back().value.cooperative = 1;
        }
        CUlaunchConfig config = launch.config;
        config.hStream = stream;
        config.attrs = kept.data();
        config.numAttrs = kept.size();
        check(CU(cuLaunchKernelEx)(&config, function, launch.parameters, launch.extra));
        return line_of();
    }

    std::string wait() {
        check(CU(cuStreamSynchronize)(stream));
        return line_of(timer());
    }

    const Launch launch;
    const CUcontext context;
    const Allocations &allocations;
    const Timer timer;
    CUfunction original = nullptr, comparer = nullptr;
    CUstream stream = nullptr;
    CUdeviceptr comparison = 0;
    std::vector<CUdeviceptr> buffers;
    std::vector<CUmodule> modules;
};
