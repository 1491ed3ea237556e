#include "cuda/driver/stream.hpp"

#include <array>
#include <utility>

#include "cuda/driver/blas.hpp"
#include "cuda/driver/dnn.hpp"
#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {
namespace {

using Current = Context::Current;

class CudaEvent final : public Event {
public:
    explicit CudaEvent(const Context& context) : context_(context) {
        const Current current{context_};
        check("making an event", cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    }
    ~CudaEvent() override {
        const Current current{context_};
        ignore(cudaEventDestroy(event_));
    }
    CudaEvent(const CudaEvent&) = delete;
    CudaEvent& operator=(const CudaEvent&) = delete;

    bool isReached() const override {
        if (!isRecorded_) {
            return true;
        }
        const Current current{context_};
        const cudaError_t status = cudaEventQuery(event_);
        if (status == cudaErrorNotReady) {
            ignore(status);
            return false;
        }
        check("earlier work", status);
        return true;
    }

    void synchronize() const override {
        if (isRecorded_) {
            const Current current{context_};
            check("earlier work", cudaEventSynchronize(event_));
        }
    }

    void record(cudaStream_t stream) {
        check("recording an event", cudaEventRecord(event_, stream));
        isRecorded_ = true;
    }

    cudaEvent_t get() const noexcept { return event_; }

private:
    const Context& context_;
    cudaEvent_t event_ = nullptr;
    bool isRecorded_ = false;
};

/// A CUDA graph of some launches or, if CUDA refuses that, the launches themselves. A graph keeps
/// them too, for the libraries' plans that they hold.
class CudaRecording final : public Recording {
public:
    CudaRecording(const Target& target, std::vector<Launch> launches) noexcept
        : context_(target.context), launches_(std::move(launches)) {
        // The relaxed mode lets other threads allocate and wait meanwhile.
        cudaError_t status = cudaStreamBeginCapture(target.stream, cudaStreamCaptureModeRelaxed);
        if (status == cudaSuccess) {
            const bool isWhole = tryEach(target);
            cudaGraph_t graph = nullptr;
            status = cudaStreamEndCapture(target.stream, &graph);
            if (status == cudaSuccess) {
                status = isWhole ? cudaGraphInstantiate(&graph_, graph, 0)
                                 : cudaErrorStreamCaptureUnsupported;
                ignore(cudaGraphDestroy(graph));
            }
        }
        ignore(status);
        refusal_ = status != cudaSuccess ? cudaGetErrorString(status) : nullptr;
    }

    // Launches that are under way finish first.
    ~CudaRecording() override {
        if (refusal_ == nullptr) {
            const Current current{context_};
            ignore(cudaGraphExecDestroy(graph_));
        }
    }
    CudaRecording(const CudaRecording&) = delete;
    CudaRecording& operator=(const CudaRecording&) = delete;

    const char* refusal() const noexcept override { return refusal_; }

    void launch(const Target& target) const {
        refusal_ == nullptr ? check("launching a graph", cudaGraphLaunch(graph_, target.stream))
                            : launchEach(target);
    }

private:
    void launchEach(const Target& target) const {
        for (const Launch& launch : launches_) {
            launch(target);
        }
    }

    /// A failure that is not the capture's comes again when the launches run by themselves.
    bool tryEach(const Target& target) const noexcept try {
        launchEach(target);
        return true;
    } catch (const std::exception&) {
        return false;
    }

    const Context& context_;
    std::vector<Launch> launches_;
    cudaGraphExec_t graph_ = nullptr;
    const char* refusal_ = nullptr;
};

}  // namespace

std::unique_ptr<Event> makeEvent(const Context& context) {
    return std::make_unique<CudaEvent>(context);
}

CudaStream::CudaStream(const Context& context, const Collective& ranks)
    : context_(context),
      ranks_(ranks),
      blas_(std::make_unique<Blas>()),
      dnn_(std::make_unique<Dnn>()) {
    const Current current{context_};
    for (cudaStream_t* const stream : {&running_, &recording_}) {
        check("making a stream", cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    }
    constexpr std::array<std::byte, mostArrivals * sizeof(unsigned)> zeros{};
    static_assert(zeros.size() <= mostUploaded);
    std::byte* const counters = allocate(zeros.size());
    if (counters == nullptr) {
        throwFailure("CUDA", "making a stream", "the device has no memory left");
    }
    upload(counters, zeros.data(), zeros.size());
    arrivals_ = reinterpret_cast<unsigned*>(counters);
}

CudaStream::~CudaStream() = default;

std::byte* CudaStream::allocate(std::size_t bytes) const {
    const Current current{context_};
    return context_.allocate(bytes, running_);
}

void CudaStream::release(std::byte* data) const noexcept {
    const Current current{context_};
    context_.release(data, running_);
}

void CudaStream::record(Event& event) const {
    const Current current{context_};
    static_cast<CudaEvent&>(event).record(running_);
}

// The wait outlasts the event's handle.
void CudaStream::follow(const Stream& other) const {
    const Current current{context_};
    CudaEvent event{context_};
    other.record(event);
    check("ordering two streams", cudaStreamWaitEvent(running_, event.get(), 0));
}

void CudaStream::synchronize() const {
    const Current current{context_};
    check("earlier work", cudaStreamSynchronize(running_));
}

void CudaStream::beginCapture() {
    captured_.emplace();
}

std::unique_ptr<Recording> CudaStream::endCapture() {
    std::vector<Launch> launches = std::exchange(captured_, {}).value_or(std::vector<Launch>{});
    const Current current{context_};
    return std::make_unique<CudaRecording>(Target{context_, recording_, true}, std::move(launches));
}

void CudaStream::launch(const Recording& recording) const {
    const Current current{context_};
    static_cast<const CudaRecording&>(recording).launch({context_, running_});
}

void CudaStream::sumOverRanks(Compact elements, std::int64_t count) const {
    const Current current{context_};
    ranks_.sum(running_, elements, count);
}

bool CudaStream::submitAny(Launch work) const {
    if (!work) {
        return false;
    }
    submit(std::move(work));
    return true;
}

bool CudaStream::tryGemm(const Gemm& call, Scratch& scratch) const {
    const Current current{context_};
    return submitAny(blas_->prepare(context_, call, scratch));
}

bool CudaStream::hasConvolution(const ConvolutionCall& call, ChannelOrder order) const {
    const Current current{context_};
    return dnn_->hasEngine(call, order);
}

bool CudaStream::tryConvolution(const ConvolutionCall& call, ChannelOrder order,
                                Scratch& scratch) const {
    const Current current{context_};
    return submitAny(dnn_->prepare(call, order, scratch));
}

}  // namespace nd::detail::cuda
