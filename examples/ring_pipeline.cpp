// A producer fills batches in a ring workspace, and a consumer on another thread reads them. The
// ring uses a batch's bytes again once the consumer has dropped it, and never before.

#include <condition_variable>
#include <deque>
#include <iostream>
#include <mutex>
#include <thread>

#include <nd/nd.hpp>

namespace {

constexpr int batches = 100;

/// Holds up to two batches.
class Queue {
public:
    void push(nd::NDArray batch) {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [&] { return waiting_.size() < 2; });
        waiting_.push_back(std::move(batch));
        changed_.notify_all();
    }

    nd::NDArray pop() {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [&] { return !waiting_.empty(); });
        nd::NDArray batch = std::move(waiting_.front());
        waiting_.pop_front();
        changed_.notify_all();
        return batch;
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<nd::NDArray> waiting_;
};

void produce(Queue& queue) {
    const nd::WorkspaceConfiguration ring{.overallocationLimit = 3,  // room for four cycles
                                          .policyReset = nd::ResetPolicy::EndOfBufferReached};
    for (int i = 0; i < batches; ++i) {
        nd::WorkspaceScope scope{ring, "batches"};
        queue.push(nd::full({64, 784}, i));  // stays valid after the scope ends
    }
}

}  // namespace

int main() {
    Queue queue;
    const std::jthread producer{produce, std::ref(queue)};

    int intact = 0;
    for (int i = 0; i < batches; ++i) {
        nd::WorkspaceScope scope{"step"};
        intact += nd::all(queue.pop() == i).item<int>();
    }
    std::cout << intact << " of " << batches << " batches arrived intact\n";
    return intact == batches ? 0 : 1;
}
