// Runs a grid on the host. Blocks run in turn, and a block's threads are fibers that yield at
// barriers. Under ThreadSanitizer only a barrier orders two fibers, so a missing one is a race.
#include "threads.h"

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <memory>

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

struct Fiber {
    void *pointer, *sanitizer;
    const void *stack;
    size_t stack_bytes;
    bool is_done;
    unsigned barriers;
    double offered;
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
        fibers[current].is_done = true;
    }
}

void start(Fiber &fiber) {
    void *stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **top = reinterpret_cast<void **>(static_cast<char *>(stack) + STACK_BYTES);
    // Six registers, then where switch_stack returns to, aligned as for a call.
    top[-2] = reinterpret_cast<void *>(fiber_main);
    fiber = {top - 8, __tsan_create_fiber ? __tsan_create_fiber(0) : nullptr, stack, STACK_BYTES};
}

void run_block(unsigned threads, bool backwards) {
    for (unsigned thread = 0; thread < threads; thread++) {
        if (!fibers[thread].pointer) start(fibers[thread]);
        fibers[thread].is_done = false;
        fibers[thread].barriers = 0;
    }
    release(&block_start);
    for (bool any_waits = true; std::exchange(any_waits, false);) {
        for (unsigned turn = 0; turn < threads; turn++) {
            current = backwards ? threads - 1 - turn : turn;
            if (!fibers[current].is_done) switch_to(scheduler, fibers[current]);
            any_waits |= !fibers[current].is_done;
        }
    }
    acquire(&block_end);
}
} // namespace

Index thread_index() { return {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y}; }

void barrier() {
    char *own = &barriers[fibers[current].barriers++ % 2];
    release(own);
    switch_to(fibers[current], scheduler);
    acquire(own);
}

double shuffle(double value, int mask) {
    fibers[current].offered = value;
    barrier();
    value = fibers[current ^ mask].offered;
    barrier();
    return value;
}

void run_grid(const Kernel &kernel, void **arguments, Index grid, Index block, size_t shared_bytes) {
    // Every other launch runs backwards, so that nothing can count on an order.
    static bool backwards;
    backwards = !backwards;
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
