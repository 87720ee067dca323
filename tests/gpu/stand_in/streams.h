// Streams and events that are as late as CUDA allows: queued work runs only when something waits
// for it. So a missing wait gives wrong numbers every time, where a GPU would give them sometimes.
#pragma once
#include <deque>
#include <functional>
#include <map>

namespace stand_in {
class Stream;

// A place in a stream. One that was never recorded is complete.
struct Event {
    Stream *stream = nullptr;
    size_t place = 0;

    void wait() const;
};

class Stream {
    std::deque<std::function<void()>> queue;
    size_t done = 0;
    // How far into each other stream it has been told to wait.
    std::map<const Stream *, size_t> followed;

public:
    void add(std::function<void()> work) { queue.push_back(std::move(work)); }

    // How much work has ever been queued.
    size_t end() const { return done + queue.size(); }

    void follow(const Event &event) {
        if (followed[event.stream] < event.place) followed[event.stream] = event.place;
    }

    // Whether work that is added now could run beside the work that ends at `other`: neither this
    // stream nor the host has waited for that.
    bool may_overlap(const Event &other) {
        return other.stream && other.stream != this && followed[other.stream] < other.place && other.stream->done < other.place;
    }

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

inline void Event::wait() const {
    if (stream) stream->run_to(place);
}
} // namespace stand_in
