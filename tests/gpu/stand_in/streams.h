// Streams and events that are as late as CUDA allows: queued work runs only when something waits
// for it. So a missing wait gives wrong numbers every time, where a GPU would give them sometimes.
#pragma once
#include <deque>
#include <functional>

namespace stand_in {
class Stream {
    std::deque<std::function<void()>> queue;
    size_t done = 0;

public:
    void add(std::function<void()> work) { queue.push_back(std::move(work)); }

    // How much work has ever been queued.
    size_t end() const { return done + queue.size(); }

    void run_to(size_t place) {
        while (done < place) {
            const auto work = std::move(queue.front());
            queue.pop_front();
            done++;
            work();
        }
    }

    void finish() { run_to(end()); }
};

// A place in a stream. One that was never recorded is complete.
struct Event {
    Stream *stream = nullptr;
    size_t place = 0;

    void wait() const {
        if (stream) stream->run_to(place);
    }
};
} // namespace stand_in
