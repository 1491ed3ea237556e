// Stands in for CUDA's streams, events and graphs.

#include <deque>
#include <memory>
#include <utility>

#include "device/simulator/runtime.hpp"

using namespace nd::test::simulator;

// NOLINTBEGIN(readability-identifier-naming): CUDA's headers name them
struct CUevent_st {
    int device = 0;
    Queue* queue = nullptr;
    std::uint64_t number = 0;
};

struct CUgraph_st {
    int device = 0;
    std::vector<Task> tasks;
};

struct CUgraphExec_st {
    std::shared_ptr<const CUgraph_st> graph;
};
// NOLINTEND(readability-identifier-naming)

namespace {

auto& streams = *new std::deque<CUstream_st>;

CUstream_st& ofCurrentDevice(cudaStream_t stream) {
    require(stream != nullptr, "work went to the default stream, which no other is ordered with");
    require(stream->device == currentDevice(), "a stream is not one of the current device");
    return *stream;
}

/// For calls that a capture forbids, or that would make it one of several streams.
Queue& queueOf(cudaStream_t stream) {
    require(!ofCurrentDevice(stream).captured,
            "a stream was waited for or ordered during its capture");
    return stream->queue;
}

cudaError_t statusOfWork() {
    return firstFault.empty() ? cudaSuccess : cudaErrorLaunchFailure;
}

}  // namespace

cudaError_t nd::test::simulator::submit(cudaStream_t stream, Task work) {
    auto& captured = ofCurrentDevice(stream).captured;
    if (captured) {
        captured->push_back(std::move(work));
        return stream->isSpoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    }
    ++counts.launches;
    stream->queue.add([device = stream->device, run = std::move(work)] {
        runningOn = device;
        run();
    });
    return statusOfWork();
}

void nd::test::simulator::synchronizeDevice(int device) {
    for (CUstream_st& stream : streams) {
        if (stream.device == device) {
            stream.isSpoiled = true;
            stream.queue.waitFor(stream.queue.added());
        }
    }
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return runtimeCall([&] {
        require(flags == cudaStreamNonBlocking, "a stream would wait for the default stream");
        ++counts.streams;
        *stream = &streams.emplace_back(CUstream_st{currentDevice()});
        return cudaSuccess;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return runtimeCall([&] {
        queueOf(stream).waitFor(stream->queue.added());
        return statusOfWork();
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
    return runtimeCall([&] {
        *event = new CUevent_st{currentDevice()};
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return runtimeCall([&] {
        require(event->device == stream->device, "an event was recorded on another GPU's stream");
        event->queue = &queueOf(stream);
        event->number = event->queue->added();
        return cudaSuccess;
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return runtimeCall([&] {
        currentDevice();
        return event->queue == nullptr || event->queue->hasDone(event->number) ? statusOfWork()
                                                                               : cudaErrorNotReady;
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return runtimeCall([&] {
        currentDevice();
        if (event->queue != nullptr) {
            event->queue->waitFor(event->number);
        }
        return statusOfWork();
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    return runtimeCall([&] {
        if (event->queue != nullptr) {
            queueOf(stream).add([mark = *event] { mark.queue->runTo(mark.number); });
        }
        return cudaSuccess;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return runtimeCall([&] {
        require(!ofCurrentDevice(stream).captured, "a stream is capturing already");
        require(mode != cudaStreamCaptureModeGlobal,
                "a capture would make other threads' calls fail");
        stream->captured.emplace();
        stream->isSpoiled = spoilsCaptures;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    return runtimeCall([&] {
        auto captured = std::exchange(ofCurrentDevice(stream).captured, {});
        require(captured.has_value(), "a stream is not capturing");
        *graph = stream->isSpoiled ? nullptr : new CUgraph_st{stream->device, *std::move(captured)};
        return stream->isSpoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
    return runtimeCall([&] {
        require(graph != nullptr && graph->device == currentDevice(),
                "a graph is not one of the current device");
        *executable = new CUgraphExec_st{std::make_shared<const CUgraph_st>(*graph)};
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return runtimeCall([&] {
        require(graph != nullptr, "there is no graph to destroy");
        delete graph;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return runtimeCall([&] {
        require(executable != nullptr, "there is no graph to destroy");
        delete executable;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return runtimeCall([&] {
        require(executable != nullptr && executable->graph->device == stream->device,
                "a graph is not one of the stream's device");
        ++counts.graphs;
        counts.launchesInGraphs += executable->graph->tasks.size();
        queueOf(stream).add([graph = executable->graph] {
            for (const Task& task : graph->tasks) {
                runningOn = graph->device;
                task();
            }
        });
        return statusOfWork();
    });
}
