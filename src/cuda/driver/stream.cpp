#include "cuda/driver/stream.hpp"

#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {
namespace {

class CudaEvent final : public Event {
public:
    CudaEvent() {
        check("making an event", cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    }
    ~CudaEvent() override { ignore(cudaEventDestroy(event_)); }
    CudaEvent(const CudaEvent&) = delete;
    CudaEvent& operator=(const CudaEvent&) = delete;

    bool isReached() const override {
        const cudaError_t status = cudaEventQuery(event_);
        if (status == cudaErrorNotReady) {
            ignore(status);
            return false;
        }
        check("earlier work", status);
        return true;
    }

    void synchronize() const override { check("earlier work", cudaEventSynchronize(event_)); }
    cudaEvent_t get() const noexcept { return event_; }

private:
    cudaEvent_t event_ = nullptr;
};

class CudaGraph final : public Recording {
public:
    explicit CudaGraph(cudaGraph_t graph) {
        const cudaError_t status = cudaGraphInstantiate(&executable_, graph, 0);
        ignore(cudaGraphDestroy(graph));
        check("preparing a graph", status);
    }

    // Launches that are under way finish first.
    ~CudaGraph() override { ignore(cudaGraphExecDestroy(executable_)); }
    CudaGraph(const CudaGraph&) = delete;
    CudaGraph& operator=(const CudaGraph&) = delete;

    cudaGraphExec_t get() const noexcept { return executable_; }

private:
    cudaGraphExec_t executable_ = nullptr;
};

}  // namespace

std::unique_ptr<Event> makeEvent() {
    return std::make_unique<CudaEvent>();
}

CudaStream::CudaStream(const DeviceContext& device) : device_(device) {
    check("selecting a device", select(device.index));
    for (cudaStream_t* const stream : {&running_, &recording_}) {
        check("making a stream", cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    }
}

cudaStream_t CudaStream::running() const {
    check("selecting a device", select(device_.index));
    return running_;
}

void* CudaStream::target() const {
    cudaStream_t stream = running();
    return isCapturing_ ? recording_ : stream;
}

std::byte* CudaStream::allocate(std::size_t bytes) const {
    cudaStream_t stream = running();
    void* data = nullptr;
    const cudaError_t status = device_.pool != nullptr
                                   ? cudaMallocFromPoolAsync(&data, bytes, device_.pool, stream)
                                   : cudaMalloc(&data, bytes);
    // A size beyond the address space counts as an invalid value.
    if (status == cudaErrorMemoryAllocation || status == cudaErrorInvalidValue) {
        ignore(status);
        return nullptr;
    }
    check("an allocation", status);
    return static_cast<std::byte*>(data);
}

// At the end of the process the runtime may be gone already.
void CudaStream::release(std::byte* data) const noexcept {
    ignore(select(device_.index));
    if (device_.pool != nullptr) {
        ignore(cudaFreeAsync(data, running_));
    } else {
        ignore(cudaStreamSynchronize(running_));
        ignore(cudaFree(data));
    }
}

void CudaStream::transfer(std::byte* to, const std::byte* from, std::size_t bytes) const {
    check("a copy", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, running()));
}

void CudaStream::record(Event& event) const {
    check("recording an event", cudaEventRecord(static_cast<CudaEvent&>(event).get(), running()));
}

// The wait outlasts the event's handle.
void CudaStream::follow(const Stream& other) const {
    cudaStream_t stream = running();
    CudaEvent event;
    other.record(event);
    check("ordering two streams", cudaStreamWaitEvent(stream, event.get(), 0));
}

void CudaStream::synchronize() const {
    check("earlier work", cudaStreamSynchronize(running()));
}

// The relaxed mode lets this thread and others allocate and wait meanwhile.
void CudaStream::beginCapture() {
    running();
    check("beginning a capture", cudaStreamBeginCapture(recording_, cudaStreamCaptureModeRelaxed));
    isCapturing_ = true;
}

std::unique_ptr<Recording> CudaStream::endCapture() {
    isCapturing_ = false;
    running();
    cudaGraph_t graph = nullptr;
    check("ending a capture", cudaStreamEndCapture(recording_, &graph));
    return std::make_unique<CudaGraph>(graph);
}

void CudaStream::launch(const Recording& recording) const {
    check("launching a graph",
          cudaGraphLaunch(static_cast<const CudaGraph&>(recording).get(), running()));
}

void CudaStream::sumOverRanks(Compact elements, std::int64_t count) const {
    device_.ranks.sum(running(), elements, count);
}

void CudaStream::gemm(const Gemm& call) const {
    blas_.gemm(static_cast<cudaStream_t>(target()), call);
}

bool CudaStream::tryLibrary(const ConvolutionCall& call, ChannelOrder order,
                            Scratch& scratch) const {
    return dnn_.convolve(*this, call, order, scratch);
}

}  // namespace nd::detail::cuda
