// A stand-in for NVIDIA's driver, cuBLAS and NVML, which computes on the host. It is for tests
// alone, and says nothing of nvcc's machine code or of speed.
//
// STAND_IN_GPUS     each GPU as capability:megabytes, with commas between (75:4000)
// STAND_IN_VERSION  the driver's CUDA version (13000)
// STAND_IN_MIG      if set, each GPU is a MIG instance
// STAND_IN_FAULT    refuse-ours or refuse-all for modules that don't load; the number of the launch
//                   that fails; or skip:A,B for kernels whose names start so, which then do nothing
// STAND_IN_TRACE    a file that gets a line for each launch, product, copy and read, as it is queued,
//                   and for each context that is opened. A copy says whether it overlaps a kernel
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>

#include "images.h"
#include "streams.h"
#include "threads.h"

using stand_in::Event;
using stand_in::Image;
using stand_in::misuse;
using stand_in::Stream;

namespace {
enum Status { OK, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, INVALID_CONTEXT = 201, INVALID_PTX = 218,
              UNSUPPORTED_PTX_VERSION = 222, FILE_NOT_FOUND = 301, NOT_FOUND = 500, LAUNCH_FAILED = 719 };
enum NvmlStatus { NVML_NOT_SUPPORTED = 3, NVML_NOT_FOUND = 6 };
constexpr unsigned USUAL_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 64 << 10, MULTIPROCESSORS = 40;

struct Gpu {
    int number, capability;
    size_t total, used;
    // They outlive their handles, since events refer to them.
    std::deque<Stream> streams;
    int retained = 0;
    Event last_launch;
};

struct BlasHandle {
    Stream *stream;
};

struct Function {
    std::string name;
    const stand_in::Kernel *kernel;
    Gpu *gpu;
    unsigned shared_limit;
    size_t most_threads;
};

struct Allocation {
    size_t bytes;
    Gpu *gpu;
};

std::string setting(const char *name, const char *usual = "") { return getenv(name) ? getenv(name) : usual; }

std::vector<std::string> split(const std::string &list) {
    std::vector<std::string> parts;
    std::istringstream stream(list);
    for (std::string part; getline(stream, part, ',');) parts.push_back(part);
    return parts;
}

std::vector<Gpu> installed = [] {
    std::vector<Gpu> gpus;
    for (const auto &gpu : split(setting("STAND_IN_GPUS", "75:4000"))) {
        gpus.push_back({int(gpus.size()), stoi(gpu), size_t(1e6 * stod(gpu.substr(gpu.find(':') + 1))), 0});
    }
    return gpus;
}();

const std::vector<Gpu *> visible = [] {
    std::vector<Gpu *> gpus;
    for (const auto &number : split(setting("CUDA_VISIBLE_DEVICES", "0,1,2,3"))) {
        if (size_t(stoi(number)) >= installed.size()) break;
        gpus.push_back(&installed[stoi(number)]);
    }
    return gpus;
}();

const std::string fault = setting("STAND_IN_FAULT");
const int driver_version = stoi(setting("STAND_IN_VERSION", "13000"));
const bool is_mig = getenv("STAND_IN_MIG");
std::mutex turn;
// The GPUs' memory, and the host's that is page-locked.
std::map<const char *, Allocation> allocations, page_locked;
thread_local Gpu *context;
long launches;
// As on a real GPU, a failed launch spoils everything after it.
Status sticky = OK;

auto &kernels() {
    static std::map<std::string, stand_in::Kernel> all;
    return all;
}

void trace(const std::string &line, const Gpu *gpu = context) {
    static FILE *file = getenv("STAND_IN_TRACE") ? fopen(getenv("STAND_IN_TRACE"), "w") : nullptr;
    if (file) fprintf(file, "%s gpu=%d\n", line.c_str(), gpu->number), fflush(file);
}

// The allocation that holds all of a range, or null.
const Allocation *find(const std::map<const char *, Allocation> &among, const void *start, size_t bytes) {
    const char *first = static_cast<const char *>(start);
    auto found = among.upper_bound(first);
    if (found == among.begin()) return nullptr;
    --found;
    return first + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

void check_range(const void *start, size_t bytes) {
    if (bytes == 0) return;
    const Allocation *allocation = find(allocations, start, bytes);
    if (!allocation) misuse("a range lies outside its allocation");
    if (allocation->gpu != context) misuse("a range belongs to another GPU than the thread's");
}

bool is_skipped(const std::string &kernel) {
    if (fault.rfind("skip:", 0) != 0) return false;
    for (const auto &start : split(fault.substr(strlen("skip:")))) {
        if (kernel.rfind(start, 0) == 0) return true;
    }
    return false;
}

// The size of each parameter that the real compiler gave a kernel.
std::vector<size_t> parameter_sizes(const std::string &ptx, size_t entry) {
    std::vector<size_t> sizes;
    const size_t open = ptx.find('(', entry);
    for (const auto &parameter : split(ptx.substr(open, ptx.find(')', open) - open))) {
        const size_t length = parameter.find('[');
        const bool is_word = parameter.find("32 ") != std::string::npos, is_long = parameter.find("64 ") != std::string::npos;
        sizes.push_back(length != std::string::npos ? stoul(parameter.substr(length + 1)) : is_long ? 8 : is_word ? 4 : 1);
    }
    return sizes;
}

// Column-major, as cuBLAS is.
int product(BlasHandle *handle, int turn_a, int turn_b, int m, int n, int k, float alpha, const float *a, int lda, const float *b,
            int ldb, float beta, float *c, int ldc) {
    const std::lock_guard lock(turn);
    const auto check = [](const float *matrix, bool is_turned, size_t rows, size_t columns, size_t stride) {
        if (is_turned) std::swap(rows, columns);
        if (stride < rows || rows == 0 || columns == 0) misuse("a matrix has a wrong size or stride");
        check_range(matrix, sizeof(float) * ((columns - 1) * stride + rows));
    };
    if (!handle) misuse("a product was asked of a handle that cuBLAS didn't make");
    check(a, turn_a, m, k, lda), check(b, turn_b, k, n, ldb), check(c, false, m, n, ldc);
    trace("product");
    handle->stream->add([=] {
        for (size_t column = 0; column < size_t(n); column++) {
            for (size_t row = 0; row < size_t(m); row++) {
                double sum = 0;
                for (size_t depth = 0; depth < size_t(k); depth++) {
                    sum += double(a[turn_a ? row * lda + depth : depth * lda + row]) * b[turn_b ? depth * ldb + column : column * ldb + depth];
                }
                c[column * ldc + row] = alpha * sum + (beta == 0 ? 0 : beta * c[column * ldc + row]);
            }
        }
    });
    return sticky == OK ? 0 : 13;
}

template <typename T> int give(T *out, T value) { return *out = value, OK; }

std::string uuid(const Gpu *gpu) {
    return (is_mig ? "MIG" : "GPU") + ("-00000000-0000-0000-0000-00000000000" + std::to_string(gpu->number));
}
} // namespace

bool stand_in::add_kernel(const char *name, Kernel kernel) { return kernels().emplace(name, kernel).second; }

#define ALWAYS_OK(name) int name() { return OK; }

extern "C" {
int cuInit() { return visible.empty() ? NO_DEVICE : OK; }
int cuDriverGetVersion(int *version) { return give(version, driver_version); }
int cuGetErrorString(int, const char **text) { return give(text, "a stand-in's error"); }
int cuGetErrorName(int, const char **text) { return give(text, "STAND_IN_ERROR"); }
int cuDeviceGetCount(int *count) { return give(count, int(visible.size())); }
int cuDeviceGet(int *device, int index) { return size_t(index) < visible.size() ? give(device, index) : 101; }
int cuDeviceGetName(char *name, int length, int device) { return snprintf(name, length, "Stand-in %d", visible[device]->number), OK; }
int cuDeviceGetUuid_v2(char *bytes, int device) { return memset(bytes, 0, 16), give(bytes + 15, char(visible[device]->number)); }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const std::map<int, int> known = {
        {16, MULTIPROCESSORS}, {75, visible[device]->capability / 10}, {76, visible[device]->capability % 10}, {97, MOST_SHARED_BYTES}, {115, 1}};
    return known.count(attribute) ? give(value, known.at(attribute)) : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(Gpu **out, int device) {
    const std::lock_guard lock(turn);
    if (visible[device]->retained++ == 0) trace("open", visible[device]);
    return give(out, visible[device]);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    const std::lock_guard lock(turn);
    return visible[device]->retained--, OK;
}

int cuCtxGetCurrent(Gpu **out) { return give(out, context); }
int cuCtxSetCurrent(Gpu *gpu) { return give(&context, gpu); }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return *total = context->total, give(free, context->total - context->used); }
int cuStreamIsCapturing(void *, int *status) { return give(status, 0); }
int cuEventCreate(Event **event) { return give(event, new Event); }
int cuEventDestroy_v2(Event *event) { return delete event, OK; }
ALWAYS_OK(cuModuleUnload)

int cuStreamCreate(Stream **stream) {
    const std::lock_guard lock(turn);
    return give(stream, &context->streams.emplace_back());
}

int cuStreamSynchronize(Stream *stream) {
    const std::lock_guard lock(turn);
    return stream->finish(), sticky;
}

int cuStreamDestroy_v2(Stream *stream) { return cuStreamSynchronize(stream), OK; }

int cuCtxSynchronize() {
    const std::lock_guard lock(turn);
    for (Stream &stream : context->streams) stream.finish();
    return sticky;
}

int cuEventRecord(Event *event, Stream *stream) {
    const std::lock_guard lock(turn);
    return *event = {stream, stream->end()}, sticky;
}

int cuEventSynchronize(const Event *event) {
    const std::lock_guard lock(turn);
    return event->wait(), sticky;
}

// By this clock, each launch or copy takes a microsecond.
int cuEventElapsedTime(float *milliseconds, const Event *start, const Event *end) {
    const std::lock_guard lock(turn);
    return *milliseconds = 1e-3f * (end->place - start->place), sticky;
}

int cuStreamWaitEvent(Stream *stream, const Event *event) {
    const std::lock_guard lock(turn);
    stream->follow(*event);
    return stream->add([recorded = *event] { recorded.wait(); }), sticky;
}

// New memory is full of NaN.
int cuMemAllocAsync(void **out, size_t bytes) {
    const std::lock_guard lock(turn);
    if (!context) return INVALID_CONTEXT;
    if (context->used + bytes > context->total) return OUT_OF_MEMORY;
    context->used += bytes;
    *out = memset(malloc(bytes), 0xff, bytes);
    allocations[static_cast<char *>(*out)] = {bytes, context};
    return OK;
}

int cuMemFreeAsync(char *start, Stream *stream) {
    const std::lock_guard lock(turn);
    const auto found = allocations.extract(start);
    if (!found) misuse("what is freed was not allocated");
    found.mapped().gpu->used -= found.mapped().bytes;
    return stream->add([=] { free(start); }), OK;
}

int cuMemHostAlloc(void **out, size_t bytes) {
    const std::lock_guard lock(turn);
    *out = memset(malloc(bytes), 0xff, bytes);
    page_locked[static_cast<char *>(*out)] = {bytes, context};
    return OK;
}

// A copy that is still queued then reads what is no longer its data.
int cuMemFreeHost(char *start) {
    const std::lock_guard lock(turn);
    explicit_bzero(start, page_locked.extract(start).mapped().bytes);
    return free(start), OK;
}

int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, Stream *stream) {
    const std::lock_guard lock(turn);
    check_range(to, bytes);
    return stream->add([=] { memset(to, value, bytes); }), sticky;
}

// Page-locked memory is read when the copy runs, and other memory before the call returns.
int cuMemcpyHtoDAsync_v2(void *to, const char *from, size_t bytes, Stream *stream) {
    const std::lock_guard lock(turn);
    check_range(to, bytes), trace("copy bytes=" + std::to_string(bytes) + " overlaps=" + std::to_string(stream->may_overlap(context->last_launch)));
    if (find(page_locked, from, bytes)) {
        stream->add([=] { memcpy(to, from, bytes); });
    } else {
        stream->add([to, kept = std::string(from, bytes)] { memcpy(to, kept.data(), kept.size()); });
    }
    return sticky;
}

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    const std::lock_guard lock(turn);
    check_range(to, bytes), check_range(from, bytes);
    return stream->add([=] { memcpy(to, from, bytes); }), sticky;
}

// Only a copy to page-locked memory returns before it is done.
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    const std::lock_guard lock(turn);
    check_range(from, bytes), trace("read");
    stream->add([=] { memcpy(to, from, bytes); });
    if (!find(page_locked, to, bytes)) stream->finish();
    return sticky;
}

int cuModuleLoadData(std::string **module, const char *bytes) {
    const Image image(bytes);
    const bool is_ours = image.ptx.find("general_forward") != std::string::npos;
    if (fault == "refuse-all" || (fault == "refuse-ours" && is_ours)) return INVALID_PTX;
    if (!image.has_machine_code_for(context->capability)) {
        if (image.ptx_capability() > context->capability) return INVALID_PTX;
        if (image.ptx_driver() > driver_version) return UNSUPPORTED_PTX_VERSION;
    }
    return give(module, new std::string(image.ptx));
}

int cuModuleLoad(std::string **module, const char *path) {
    std::ostringstream bytes;
    if (!(bytes << std::ifstream(path, std::ios::binary).rdbuf())) return FILE_NOT_FOUND;
    return cuModuleLoadData(module, bytes.str().c_str());
}

int cuModuleGetFunction(Function **function, const std::string *ptx, const char *name) {
    const size_t entry = ptx->find(std::string(".entry ") + name + "(");
    if (entry == std::string::npos || !kernels().count(name)) return NOT_FOUND;
    const stand_in::Kernel &kernel = kernels().at(name);
    if (parameter_sizes(*ptx, entry) != kernel.parameter_sizes) misuse(std::string(name) + " has other parameters in its PTX");
    const std::string directives = ptx->substr(entry, ptx->find('{', entry) - entry);
    const size_t bound = directives.find(".maxntid ");
    const size_t most_threads = bound == std::string::npos ? 1024 : stoul(directives.substr(bound + strlen(".maxntid ")));
    return give(function, new Function{name, &kernel, context, USUAL_SHARED_BYTES, most_threads});
}

int cuFuncSetAttribute(Function *function, int attribute, unsigned value) {
    return attribute == 8 && value <= MOST_SHARED_BYTES ? give(&function->shared_limit, value) : INVALID_VALUE;
}

int cuLaunchKernel(Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, Stream *stream, char **arguments) {
    const std::lock_guard lock(turn);
    const size_t blocks = size_t(grid_x) * grid_y * grid_z, threads = block_x * block_y * block_z;
    if (function->gpu != context) return INVALID_CONTEXT;
    if (blocks == 0 || max(grid_y, grid_z) > 65535 || threads == 0 || threads > function->most_threads) return INVALID_VALUE;
    if (shared_bytes > function->shared_limit) return INVALID_VALUE;
    if (sticky != OK) return sticky;
    trace("launch " + function->name + " threads=" + std::to_string(blocks * threads));
    std::vector<std::vector<char>> values;
    for (const size_t size : function->kernel->parameter_sizes) {
        const char *value = arguments[values.size()];
        values.emplace_back(value, value + size);
    }
    const bool fails = std::to_string(++launches) == fault;
    stream->add([=]() mutable {
        if (fails) sticky = LAUNCH_FAILED;
        if (sticky != OK || is_skipped(function->name)) return;
        std::vector<void *> places;
        for (auto &value : values) places.push_back(value.data());
        stand_in::run_grid(*function->kernel, places.data(), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes);
    });
    context->last_launch = {stream, stream->end()};
    return OK;
}

int cublasCreate_v2(BlasHandle **handle) { return give(handle, new BlasHandle); }
int cublasSetStream_v2(BlasHandle *handle, Stream *stream) { return give(&handle->stream, stream); }
int cublasDestroy_v2(BlasHandle *handle) { return delete handle, sticky; }

int cublasSgemm_v2(BlasHandle *handle, int turn_a, int turn_b, int m, int n, int k, const float *alpha, const float *a, int lda,
                   const float *b, int ldb, const float *beta, float *c, int ldc) {
    return product(handle, turn_a, turn_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

int cublasGemmStridedBatchedEx(BlasHandle *handle, int turn_a, int turn_b, int m, int n, int k, const float *alpha, const float *a,
                               int type, int lda, long long, const float *b, int, int ldb, long long, const float *beta, float *c, int,
                               int ldc, long long, int batches) {
    if (type != 0 || batches != 1) misuse("only single products of f32 are stood in for");
    return product(handle, turn_a, turn_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

// NVML numbers the GPUs backwards here, and sees the hidden ones too.
ALWAYS_OK(nvmlInit_v2) ALWAYS_OK(nvmlShutdown)
int nvmlSystemGetDriverVersion(char *text, unsigned length) { return snprintf(text, length, "580.00"), OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { return give(count, unsigned(installed.size())); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) { return give(gpu, &installed[installed.size() - 1 - index]); }
int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned length) { return snprintf(text, length, "%s", uuid(gpu).c_str()), OK; }
int nvmlDeviceGetName(Gpu *gpu, char *name, unsigned length) { return snprintf(name, length, "Stand-in %d", gpu->number), OK; }
int nvmlDeviceGetTemperature(Gpu *, int, unsigned *degrees) { return give(degrees, 41u); }
int nvmlDeviceGetPowerUsage(Gpu *, unsigned *milliwatts) { return give(milliwatts, 70000u); }

int nvmlDeviceGetHandleByUUID(const char *text, Gpu **out) {
    for (Gpu &gpu : installed) {
        if (uuid(&gpu) == text) return give(out, &gpu);
    }
    return NVML_NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(Gpu *gpu, unsigned *rates) {
    if (is_mig) return NVML_NOT_SUPPORTED;
    return rates[1] = 0, give(rates, 3u + gpu->number);
}

// After its version, the struct has the total, the reserved, the free and the used bytes.
int nvmlDeviceGetMemoryInfo_v2(Gpu *gpu, size_t *memory) {
    const std::lock_guard lock(turn);
    return memory[1] = gpu->total, memory[3] = gpu->total - gpu->used, give(memory + 4, gpu->used);
}
}
