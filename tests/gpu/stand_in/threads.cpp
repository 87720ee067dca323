// Runs a grid on the host. Blocks run in turn, and a block's threads are fibers. A warp runs all the
// way to the next barrier before another warp starts, and its lanes meet at each shuffle. Under
// ThreadSanitizer only a barrier orders two fibers, so a missing one is a race.
#include "threads.h"

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <random>

// This file is never instrumented itself, and calls whichever sanitizer is loaded.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_create_fiber
#pragma weak __tsan_switch_to_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_release

Index blockIdx, blockDim, gridDim;

// Saves the registers that a call must keep, and moves to another stack. x86-64 only.
extern "C" void switch_stack(void **from, void *to);
asm(".text\nswitch_stack:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");

namespace stand_in {
float *dynamic_shared;

namespace {
constexpr size_t STACK_BYTES = 128 << 10, MOST_THREADS = 1024;
constexpr unsigned WARP = 32;

enum Pause { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct Fiber {
    void *pointer, *sanitizer;
    const void *stack;
    size_t stack_bytes;
    Pause pause;
    // The source line that it waits at.
    int line;
    unsigned barriers, shuffles;
    // A lane may offer its next value before the others have read its last.
    double offered[2];
};

Fiber fibers[MOST_THREADS], scheduler;
unsigned current;
const Kernel *running;
void **running_arguments;
// What ThreadSanitizer orders by. Two barriers in a row must not share one.
char block_start, block_end, barriers[2];

void release(void *place) {
    if (__tsan_release) __tsan_release(place);
}

void acquire(void *place) {
    if (__tsan_acquire) __tsan_acquire(place);
}

void arrive() {
    const bool is_fiber = __builtin_frame_address(0) >= fibers[current].stack &&
                          __builtin_frame_address(0) < static_cast<const char *>(fibers[current].stack) + STACK_BYTES;
    if (__sanitizer_finish_switch_fiber) {
        __sanitizer_finish_switch_fiber(nullptr, is_fiber ? &scheduler.stack : nullptr, is_fiber ? &scheduler.stack_bytes : nullptr);
    }
}

void switch_to(Fiber &from, Fiber &to) {
    void *fake_stack;
    if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
    if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.sanitizer, __tsan_switch_to_fiber_no_sync);
    switch_stack(&from.pointer, to.pointer);
    arrive();
}

void fiber_main() {
    for (arrive();; switch_to(fibers[current], scheduler)) {
        acquire(&block_start);
        running->call(running_arguments);
        release(&block_end);
        fibers[current].pause = DONE;
    }
}

void start(Fiber &fiber) {
    void *stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **top = reinterpret_cast<void **>(static_cast<char *>(stack) + STACK_BYTES);
    // Six registers, then where switch_stack returns to, aligned as for a call.
    top[-2] = reinterpret_cast<void *>(fiber_main);
    fiber = {top - 8, __tsan_create_fiber ? __tsan_create_fiber(0) : nullptr, stack, STACK_BYTES};
}

// Runs the lanes from `first` to `end` until each is at a barrier or done.
void run_warp(unsigned first, unsigned end, bool backwards) {
    while (true) {
        unsigned shuffling = 0;
        for (unsigned turn = first; turn < end; turn++) {
            current = backwards ? first + end - 1 - turn : turn;
            if (fibers[current].pause != DONE) switch_to(scheduler, fibers[current]);
            shuffling += fibers[current].pause == AT_SHUFFLE && fibers[current].line == fibers[backwards ? end - 1 : first].line;
        }
        const auto shuffles = [](const Fiber &fiber) { return fiber.pause == AT_SHUFFLE; };
        if (shuffling == WARP) continue;
        if (std::any_of(fibers + first, fibers + end, shuffles)) misuse("a shuffle is not reached by its whole warp");
        return;
    }
}

// Whether any thread waits at a barrier. All that do must wait at the same one.
bool is_at_barrier(unsigned threads) {
    int line = 0;
    for (unsigned thread = 0; thread < threads; thread++) {
        if (fibers[thread].pause != AT_BARRIER) continue;
        if (line != 0 && fibers[thread].line != line) misuse("a block's threads wait at different barriers");
        line = fibers[thread].line;
    }
    return line != 0;
}

void run_block(unsigned threads, bool backwards) {
    for (unsigned thread = 0; thread < threads; thread++) {
        if (!fibers[thread].pointer) start(fibers[thread]);
        fibers[thread].pause = READY;
        fibers[thread].barriers = fibers[thread].shuffles = 0;
    }
    const unsigned warps = (threads + WARP - 1) / WARP;
    release(&block_start);
    do {
        for (unsigned turn = 0; turn < warps; turn++) {
            const unsigned first = WARP * (backwards ? warps - 1 - turn : turn);
            run_warp(first, min(first + WARP, threads), backwards);
        }
    } while (is_at_barrier(threads));
    acquire(&block_end);
}

void wait(Pause pause, int line) {
    fibers[current].pause = pause, fibers[current].line = line;
    switch_to(fibers[current], scheduler);
}
} // namespace

void misuse(const std::string &what) {
    fprintf(stderr, "stand-in driver: %s\n", what.c_str());
    abort();
}

Index thread_index() {
    if (blockDim.y * blockDim.z == 1) return {current, 0, 0};
    return {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y};
}

void barrier(int line) {
    char *own = &barriers[fibers[current].barriers++ % 2];
    release(own);
    wait(AT_BARRIER, line);
    acquire(own);
}

// As on a GPU, a shuffle orders no memory.
double shuffle(unsigned lanes, double value, int mask, int line) {
    if (lanes != ~0u || unsigned(mask) >= WARP) misuse("only shuffles within a whole warp are stood in for");
    const unsigned slot = fibers[current].shuffles++ % 2;
    fibers[current].offered[slot] = value;
    wait(AT_SHUFFLE, line);
    return fibers[current ^ mask].offered[slot];
}

void run_grid(const Kernel &kernel, void **arguments, Index grid, Index block, size_t shared_bytes) {
    // Launches run forwards or backwards by chance, so that nothing can count on an order.
    static std::minstd_rand chance;
    const bool backwards = chance() >> 16 & 1;
    running = &kernel, running_arguments = arguments, gridDim = grid, blockDim = block;
    scheduler.sanitizer = __tsan_get_current_fiber ? __tsan_get_current_fiber() : nullptr;
    const size_t blocks = size_t(grid.x) * grid.y * grid.z, floats = shared_bytes / sizeof(float);
    const std::unique_ptr<float[]> shared(new float[floats]);
    dynamic_shared = shared.get();
    for (size_t turn = 0; turn < blocks; turn++) {
        const size_t index = backwards ? blocks - 1 - turn : turn;
        blockIdx = {unsigned(index % grid.x), unsigned(index / grid.x % grid.y), unsigned(index / grid.x / grid.y)};
        std::fill_n(dynamic_shared, floats, NAN);
        run_block(block.x * block.y * block.z, backwards);
    }
}
} // namespace stand_in
