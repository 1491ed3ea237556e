#pragma once

#include "cuda/driver/blas.hpp"
#include "cuda/driver/collective.hpp"
#include "cuda/driver/dnn.hpp"

namespace nd::detail::cuda {

/// What the streams of one GPU share.
struct DeviceContext {
    int index = 0;
    cudaMemPool_t pool = nullptr;  ///< null if the device has no stream-ordered allocator
    Collective ranks;
};

/// It is never destroyed.
class CudaStream final : public KernelStream {
public:
    explicit CudaStream(const DeviceContext& device);

    std::byte* allocate(std::size_t bytes) const override;
    void release(std::byte* data) const noexcept override;
    void transfer(std::byte* to, const std::byte* from, std::size_t bytes) const override;
    void record(Event& event) const override;
    void follow(const Stream& other) const override;
    void synchronize() const override;
    void beginCapture() override;
    std::unique_ptr<Recording> endCapture() override;
    void launch(const Recording& recording) const override;
    void sumOverRanks(Compact elements, std::int64_t count) const override;

    void* target() const override;
    void gemm(const Gemm& call) const override;
    bool tryLibrary(const ConvolutionCall& call, ChannelOrder order,
                    Scratch& scratch) const override;

private:
    /// The stream that runs work, with its device made current.
    cudaStream_t running() const;

    const DeviceContext& device_;
    cudaStream_t running_ = nullptr;

    // A capture has a stream of its own, so that copies, waits and other threads stay out of it.
    cudaStream_t recording_ = nullptr;
    bool isCapturing_ = false;

    mutable Blas blas_;
    mutable Dnn dnn_;
};

/// For the current device.
std::unique_ptr<Event> makeEvent();

}  // namespace nd::detail::cuda
