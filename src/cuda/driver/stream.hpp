#pragma once

#include <optional>
#include <vector>

#include "cuda/driver/collective.hpp"
#include "cuda/driver/target.hpp"

namespace nd::detail::cuda {

class Blas;
class Dnn;

/// It is never destroyed.
class CudaStream final : public KernelStream {
public:
    CudaStream(const Context& context, const Collective& ranks);
    ~CudaStream();

    std::byte* allocate(std::size_t bytes) const override;
    void release(std::byte* data) const noexcept override;
    void transfer(std::byte* to, const std::byte* from, std::size_t bytes) const override;
    void upload(std::byte* to, const std::byte* from, std::size_t bytes) const override;
    void record(Event& event) const override;
    void follow(const Stream& other) const override;
    void synchronize() const override;
    void beginCapture() override;
    std::unique_ptr<Recording> endCapture() override;
    void launch(const Recording& recording) const override;
    void sumOverRanks(Compact elements, std::int64_t count) const override;

    unsigned* arrivals() const override { return arrivals_; }
    bool tryGemm(const Gemm& call, Scratch& scratch) const override;
    void sortPairs(const PairSort& call, Scratch& scratch) const override;
    bool hasConvolution(const ConvolutionCall& call, ChannelOrder order) const override;
    bool tryConvolution(const ConvolutionCall& call, ChannelOrder order,
                        Scratch& scratch) const override;

    /// Launches the work, which could be a `Launch`, or keeps it for the capture.
    template <class Work>
    void submit(Work&& work) const {
        if (captured_) {
            captured_->emplace_back(std::forward<Work>(work));
            return;
        }
        const Context::Current current{context_};
        work(Target{context_, running_});
    }

private:
    /// Submits what a library has prepared, unless it has declined.
    bool submitAny(Launch work) const;

    const Context& context_;
    const Collective& ranks_;
    cudaStream_t running_ = nullptr;
    unsigned* arrivals_ = nullptr;

    // CUDA sees a capture only at its end, and on a stream of its own. So copies and waits stay out
    // of it, and its work can still be done if CUDA refuses to make a graph.
    mutable std::optional<std::vector<Launch>> captured_;
    cudaStream_t recording_ = nullptr;

    // Each kernel includes this file, and is spared the libraries' headers.
    std::unique_ptr<Blas> blas_;
    std::unique_ptr<Dnn> dnn_;
};

std::unique_ptr<Event> makeEvent(const Context& context);

}  // namespace nd::detail::cuda
