#include "cuda/driver/dnn.hpp"

#include <algorithm>
#include <optional>
#include <span>

#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {
namespace {

/// A plan is a few descriptors on the host. When there are this many, all are dropped.
constexpr std::size_t mostPlans = 512;

/// An algorithm that wants a larger work area is passed over.
constexpr std::size_t mostWorkBytes = std::size_t{256} << 20;

void check(const char* action, cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) {
        cudaGetLastError();
        if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
            throw OutOfMemoryError{"out of memory: cuDNN was refused its own"};
        }
        throwFailure("cuDNN", action, cudnnGetErrorString(status));
    }
}

/// cuDNN 9 adds the cause to the code, in the digits below the thousands.
bool isUnsupported(cudnnStatus_t status) {
    return status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000 &&
           status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

/// False if cuDNN declines the shapes. A broken installation throws, and is not worked around.
bool accepts(cudnnStatus_t status) {
    if (isUnsupported(status) || status / 1000 == CUDNN_STATUS_BAD_PARAM / 1000) {
        return false;
    }
    check("choosing an algorithm", status);
    return true;
}

template <class Handle, auto create, auto destroy>
class Descriptor {
public:
    Descriptor() { check("making a descriptor", create(&handle_)); }
    ~Descriptor() { destroy(handle_); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    operator Handle() const noexcept { return handle_; }

private:
    Handle handle_ = nullptr;
};

using Tensor =
    Descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;
using Filter =
    Descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor>;
using Convolution = Descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
                               cudnnDestroyConvolutionDescriptor>;

using Ints = std::array<int, 2 + Window::rank>;

/// Two numbers, and then one field of each axis.
Ints listOf(std::int64_t first, std::int64_t second, std::span<const WindowAxis> axes,
            std::int64_t WindowAxis::* field) {
    Ints list{static_cast<int>(first), static_cast<int>(second)};
    std::ranges::transform(axes, list.begin() + 2,
                           [&](const WindowAxis& axis) { return static_cast<int>(axis.*field); });
    return list;
}

/// cuDNN always lists the channels second, and tells their place in memory by the strides.
cudnnStatus_t describe(const Tensor& tensor, cudnnDataType_t type, std::size_t rank,
                       const Ints& lengths, ChannelOrder order) {
    const bool isLast = order == ChannelOrder::Last;
    Ints strides{};
    int step = isLast ? lengths[1] : 1;
    for (std::size_t axis = rank; axis-- > 2; step *= lengths[axis]) {
        strides[axis] = step;
    }
    strides[1] = isLast ? 1 : step;
    strides[0] = isLast ? step : step * lengths[1];
    return cudnnSetTensorNdDescriptor(tensor, type, static_cast<int>(rank), lengths.data(),
                                      strides.data());
}

}  // namespace

/// The descriptors of one convolution, and the algorithm for one of its passes, if there is any.
class Dnn::Plan {
public:
    Plan(cudnnHandle_t handle, const ConvolutionCall& call, ChannelOrder order, bool tf32)
        : handle_(handle) {
        if (!describeAll(call, order, tf32)) {
            return;
        }
        if (call.pass == ConvolutionPass::Output) {
            choose<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                                  cudnnGetConvolutionForwardWorkspaceSize, in_,
                                                  weights_, out_);
        } else if (call.pass == ConvolutionPass::InputGradient) {
            choose<cudnnConvolutionBwdDataAlgoPerf_t>(cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                      cudnnGetConvolutionBackwardDataWorkspaceSize,
                                                      weights_, out_, in_);
        } else {
            choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
                cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                cudnnGetConvolutionBackwardFilterWorkspaceSize, in_, out_, weights_);
        }
    }

    bool run(const KernelStream& stream, const ConvolutionCall& call, Scratch& scratch) {
        if (!algorithm_) {
            return false;
        }
        void* const work = workBytes_ > 0 ? takeAligned(scratch, workBytes_) : nullptr;
        // Only now, since taking scratch can end a capture.
        check("setting its stream",
              cudnnSetStream(handle_, static_cast<cudaStream_t>(stream.target())));
        const cudnnStatus_t status = call.dtype == DType::Float32
                                         ? launch<float>(call, *algorithm_, work)
                                         : launch<double>(call, *algorithm_, work);
        if (isUnsupported(status)) {
            algorithm_.reset();
            return false;
        }
        check("a convolution", status);
        return true;
    }

private:
    bool describeAll(const ConvolutionCall& call, ChannelOrder order, bool tf32) const {
        const FilterShape& shape = call.shape;
        const WindowAxis& depth = shape.window.axes[0];
        const bool isFlat = depth.in == 1 && depth.out == 1 && depth.size == 1 && depth.before == 0;
        const auto axes = std::span{shape.window.axes}.subspan(isFlat ? 1 : 0);
        const std::size_t rank = 2 + axes.size();
        const std::int64_t outputs = shape.groups * shape.outputs;
        const bool isSingle = call.dtype == DType::Float32;
        const cudnnDataType_t type = isSingle ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
        const std::array statuses{
            describe(in_, type, rank,
                     listOf(call.images, shape.groups * shape.inputs, axes, &WindowAxis::in),
                     order),
            describe(out_, type, rank, listOf(call.images, outputs, axes, &WindowAxis::out), order),
            cudnnSetFilterNdDescriptor(
                weights_, type, order == ChannelOrder::Last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                static_cast<int>(rank),
                listOf(outputs, shape.inputs, axes, &WindowAxis::size).data()),
            cudnnSetConvolutionNdDescriptor(convolution_, static_cast<int>(axes.size()),
                                            &listOf(0, 0, axes, &WindowAxis::before)[2],
                                            &listOf(0, 0, axes, &WindowAxis::stride)[2],
                                            &listOf(0, 0, axes, &WindowAxis::dilation)[2],
                                            CUDNN_CROSS_CORRELATION, type),
            cudnnSetConvolutionGroupCount(convolution_, static_cast<int>(shape.groups)),
            // cuDNN's default allows TF32.
            cudnnSetConvolutionMathType(convolution_,
                                        isSingle && !tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH)};
        return std::ranges::all_of(statuses, accepts);
    }

    /// Takes the first of cuDNN's ranking that gives the same result in every run. Timing them
    /// instead would make the choice, and so the result, differ between runs.
    template <class Candidate>
    void choose(auto rank, auto measure, const auto& first, const auto& second,
                const auto& result) {
        std::array<Candidate, 16> candidates{};
        int count = 0;
        if (!accepts(rank(handle_, first, second, convolution_, result,
                          static_cast<int>(candidates.size()), &count, candidates.data()))) {
            return;
        }
        for (const Candidate& candidate :
             std::span{candidates}.first(static_cast<std::size_t>(count))) {
            if (candidate.status == CUDNN_STATUS_SUCCESS &&
                candidate.determinism == CUDNN_DETERMINISTIC &&
                accepts(measure(handle_, first, second, convolution_, result, candidate.algo,
                                &workBytes_)) &&
                workBytes_ <= mostWorkBytes) {
                algorithm_ = candidate.algo;
                return;
            }
        }
    }

    template <class T>
    cudnnStatus_t launch(const ConvolutionCall& call, int algorithm, void* work) const {
        const T one = 1;
        const T zero = 0;
        if (call.pass == ConvolutionPass::Output) {
            return cudnnConvolutionForward(handle_, &one, in_, call.in, weights_, call.weights,
                                           convolution_,
                                           static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), work,
                                           workBytes_, &zero, out_, call.out);
        }
        if (call.pass == ConvolutionPass::InputGradient) {
            return cudnnConvolutionBackwardData(
                handle_, &one, weights_, call.weights, out_, call.out, convolution_,
                static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), work, workBytes_, &zero, in_,
                call.in);
        }
        return cudnnConvolutionBackwardFilter(
            handle_, &one, in_, call.in, out_, call.out, convolution_,
            static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), work, workBytes_, &zero,
            weights_, call.weights);
    }

    cudnnHandle_t handle_;
    Tensor in_;
    Filter weights_;
    Tensor out_;
    Convolution convolution_;
    std::optional<int> algorithm_;
    std::size_t workBytes_ = 0;
};

Dnn::Dnn() = default;
Dnn::~Dnn() = default;

bool Dnn::convolve(const KernelStream& stream, const ConvolutionCall& call, ChannelOrder order,
                   Scratch& scratch) {
    stream.target();  // makes the device current
    if (handle_ == nullptr) {
        cudnnHandle_t created = nullptr;
        check("starting", cudnnCreate(&created));
        handle_ = created;
    }

    const bool tf32 = tf32IsAllowed;
    Key key{static_cast<int>(call.pass),
            static_cast<int>(call.dtype),
            static_cast<int>(order),
            tf32 ? 1 : 0,
            call.images,
            call.shape.groups,
            call.shape.inputs,
            call.shape.outputs};
    auto* next = key.begin() + 8;
    for (const WindowAxis& axis : call.shape.window.axes) {
        next = std::ranges::copy(
                   std::array{axis.in, axis.size, axis.stride, axis.dilation, axis.before}, next)
                   .out;
    }
    if (plans_.size() == mostPlans && !plans_.contains(key)) {
        plans_.clear();
    }
    std::unique_ptr<Plan>& plan = plans_[key];
    if (plan == nullptr) {
        plan = std::make_unique<Plan>(handle_, call, order, tf32);
    }
    return plan->run(stream, call, scratch);
}

}  // namespace nd::detail::cuda
