// The driver loads this into the user's program, through CUDA_INJECTION64_PATH. It either writes a
// trace of every launch, or holds the program at the launches that regfix names.
#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>

#include "stop.h"

namespace {

using Clock = std::chrono::steady_clock;
// Later versions of the record only add to its end.
using KernelRecord = CUpti_ActivityKernel9;
constexpr size_t BUFFER_BYTES = 1 << 20;
// So that a program that is ended loses little of its trace.
constexpr auto FLUSH_PERIOD = std::chrono::milliseconds(250);
constexpr auto LATEST_RECORD = std::chrono::seconds(2);

struct Kernel {
    unsigned long long launches = 0;
    std::set<unsigned long long> stops;
    std::optional<Launch::Layout> layout;
    std::set<std::tuple<size_t, size_t, bool>> overlaps;
};

struct State {
    const pid_t process = getpid();
    Link link;
    std::string trace_path;
    int trace = -1;
    std::atomic<unsigned> modules{0};

    // Held throughout a stop, so that the program's other threads wait at their next call.
    std::mutex calls;
    Allocations allocations;
    std::map<std::string, Kernel, std::less<>> kernels;
    Clock::time_point flushed = Clock::now();

    std::mutex records;
    std::map<std::string, size_t, std::less<>> numbers;
    bool is_stopped = false;
    // The launches that a stop has made since it last waited. A record is matched to its launch by
    // this number alone: it may come late, or with those of other launches.
    std::vector<uint32_t> timed;
    std::map<uint32_t, uint64_t> durations;
};

// Never freed, since the driver calls back while the process exits.
State &state = *new State;
thread_local bool is_our_call = false;

void write_trace(const std::string &lines) {
    if (write(state.trace, lines.data(), lines.size()) != ssize_t(lines.size())) {
        perror("regfix: cannot write the trace");
        _exit(1);
    }
}

std::string traced(const KernelRecord &record) {
    auto [known, is_new] = state.numbers.try_emplace(record.name, state.numbers.size());
    return (is_new ? line_of("kernel", record.name) : "") +
           line_of("launch", known->second, record.correlationId, record.end - record.start,
                   1ull * record.gridX * record.gridY * record.gridZ,
                   record.blockX * record.blockY * record.blockZ, record.dynamicSharedMemory,
                   int(record.graphId != 0));
}

void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = static_cast<uint8_t *>(calloc(*size = BUFFER_BYTES, 1));
    *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
    std::lock_guard lock(state.records);
    std::string lines;
    CUpti_Activity *next = nullptr;
    while (cuptiActivityGetNextRecord(buffer, used, &next) == CUPTI_SUCCESS) {
        auto &record = *reinterpret_cast<KernelRecord *>(next);
        if (next->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
        if (state.trace >= 0)
            lines += traced(record);
        else if (state.is_stopped)
            state.durations[record.correlationId] = record.end - record.start;
    }
    if (!lines.empty()) write_trace(lines);
    free(buffer);
}

std::string take_durations() {
    const auto deadline = Clock::now() + LATEST_RECORD;
    for (;; std::this_thread::yield()) {
        cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        std::lock_guard lock(state.records);
        auto has_come = [](uint32_t number) { return state.durations.count(number) > 0; };
        const bool is_whole = std::all_of(state.timed.begin(), state.timed.end(), has_come);
        if (!is_whole && Clock::now() < deadline) continue;
        std::string listed;
        for (uint32_t number : state.timed)
            if (has_come(number)) listed += words_of(state.durations[number]);
        state.timed.clear();
        state.durations.clear();
        state.is_stopped = true;
        return listed;
    }
}

// A stop starts the kernels that it times with this call, and its own helper with another.
void on_our_call(CUpti_CallbackId id, const CUpti_CallbackData &call) {
    const bool is_timed = id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx ||
                          id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz;
    if (!is_timed || call.callbackSite != CUPTI_API_EXIT) return;
    std::lock_guard lock(state.records);
    if (*static_cast<CUresult *>(call.functionReturnValue) == CUDA_SUCCESS)
        state.timed.push_back(call.correlationId);
}

// On a thread of its own, because CUPTI does not time what a callback launches.
void stop_at(const Launch &launch, const char *symbol, unsigned long long ordinal,
             CUcontext context) {
    std::thread([&] {
        is_our_call = true;
        state.link.say(line_of("stopped", symbol, ordinal));
        Stop(launch, context, state.allocations, take_durations).serve(state.link);
        std::lock_guard lock(state.records);
        state.is_stopped = false;
    }).join();
}

void trace_arguments(const Launch &launch, const char *symbol, Kernel &kernel) {
    if (!kernel.layout) {
        kernel.layout = launch.layout();
        write_trace(line_of("parameters", symbol, kernel.layout->size()));
    }
    std::vector<std::tuple<size_t, CUdeviceptr, CUdeviceptr>> earlier;
    for (size_t position = 0; position < kernel.layout->size(); position++) {
        const bool is_word = (*kernel.layout)[position].second == sizeof(CUdeviceptr);
        const CUdeviceptr value = is_word ? launch.word(*kernel.layout, position) : 0;
        const CUdeviceptr base = state.allocations.base_of(value);
        for (auto [other, other_value, other_base] : earlier) {
            const bool is_equal = value == other_value;
            if ((is_equal || (base && base == other_base)) &&
                kernel.overlaps.emplace(other, position, is_equal).second)
                write_trace(line_of("overlap", symbol, other, position, is_equal));
        }
        if (value) earlier.emplace_back(position, value, base);
    }
    if (Clock::now() - state.flushed > FLUSH_PERIOD) {
        cuptiActivityFlushAll(0);
        state.flushed = Clock::now();
    }
}

void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData &call) {
    std::lock_guard lock(state.calls);
    const bool is_entry = call.callbackSite == CUPTI_API_ENTER;
    if (is_entry)
        state.allocations.note_release(id, call);
    else if (call.functionReturnValue &&
             *static_cast<CUresult *>(call.functionReturnValue) == CUDA_SUCCESS)
        state.allocations.note_allocation(id, call);
    else
        return;
    const auto launch = launch_of(id, call.functionParams);
    if (!launch || !call.symbolName || launch->is_captured()) return;
    Kernel &kernel = state.kernels[call.symbolName];
    // Launches of two threads can overlap, and then the count passes over a number.
    if (is_entry && !kernel.stops.empty() && *kernel.stops.begin() <= kernel.launches) {
        const auto ordinal = kernel.stops.extract(kernel.stops.begin()).value();
        stop_at(*launch, call.symbolName, ordinal, call.context);
    }
    kernel.launches += !is_entry;
    if (!is_entry && state.trace >= 0) trace_arguments(*launch, call.symbolName, kernel);
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData &data) {
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED && state.trace >= 0) {
        auto &module = *static_cast<CUpti_ModuleResourceData *>(data.resourceDescriptor);
        const auto path = state.trace_path + '.' + std::to_string(state.modules++) + ".image";
        // It gets its name once it is whole, since the program may be ended at any time.
        std::ofstream(path + '~', std::ios::binary).write(module.pCubin, module.cubinSize);
        rename((path + '~').c_str(), path.c_str());
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        std::lock_guard lock(state.calls);
        state.allocations.forget(data.context);
    }
}

void CUPTIAPI on_event(void *, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        on_resource(id, *static_cast<const CUpti_ResourceData *>(data));
    } else if (is_our_call) {
        on_our_call(id, *static_cast<const CUpti_CallbackData *>(data));
    } else {
        is_our_call = true;
        on_driver_call(id, *static_cast<const CUpti_CallbackData *>(data));
        is_our_call = false;
    }
}

void flush_at_exit() {
    if (getpid() != state.process) return;
    is_our_call = true;
    CU(cuCtxSynchronize)();
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

std::string subscribe() {
    CUpti_SubscriberHandle subscriber;
    CUptiResult status = cuptiSubscribe(&subscriber, on_event, nullptr);
    if (!status) status = cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    if (!status) status = cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE);
    if (!status) status = cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    if (!status) status = cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    const char *name = "CUPTI_ERROR_UNKNOWN";
    cuptiGetResultString(status, &name);
    return status ? line_of("error", name) : line_of("ok");
}

std::string set_up(Command &command) {
    if (command.verb == "getenv") {
        const char *value = getenv(command.word().c_str());
        return value ? line_of("ok", atoi(value)) : line_of("ok");
    }
    if (command.verb == "subscribe") return subscribe();
    if (command.verb == "stop") {
        Kernel &kernel = state.kernels[command.word()];
        kernel.stops.insert(command.number());
    } else if (command.verb == "trace") {
        state.trace_path = command.path();
        state.trace =
            open(state.trace_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (state.trace < 0) return line_of("error", strerror(errno));
        atexit(flush_at_exit);
    }
    return line_of("ok");
}

} // namespace

// A process that cannot reach regfix, as on another node, runs as it always does.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
    const char *socket = getenv("REGFIX_SOCKET");
    if (socket && state.link.open(socket))
        for (Command command = state.link.hear(); command.verb != "go"; command = state.link.hear())
            state.link.say(set_up(command));
    return 1;
}
