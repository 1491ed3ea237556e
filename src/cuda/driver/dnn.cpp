#include "cuda/driver/dnn.hpp"

#include <algorithm>
#include <deque>

#include "cuda/driver/dnn_descriptor.hpp"

namespace nd::detail::cuda {
namespace {

/// An engine that wants a larger work area is passed over.
constexpr std::int64_t mostWorkBytes = std::int64_t{256} << 20;

/// How far down each of cuDNN's rankings to look. Some sixty that use TF32 can precede the first
/// that does not.
constexpr std::size_t mostCandidates = 256;

/// What cuDNN calls the parts of an operation. The arrays are the input, weights and output.
struct OperationNames {
    cudnnBackendDescriptorType_t type;
    std::array<Descriptor::Name, 3> arrays;
    Descriptor::Name convolution;
    Descriptor::Name alpha;
    Descriptor::Name beta;
};

/// By `ConvolutionPass`.
constexpr std::array<OperationNames, 3> operations{
    {{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}}};

constexpr std::array<std::int64_t, 3> arrayIds{1, 2, 3};

cudnnDataType_t dnnTypeOf(DType dtype) {
    if (itemSize(dtype) == 2) {
        return dtype == DType::Float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
    }
    return dtype == DType::Float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

/// Some numbers, and then one field of each axis.
std::vector<std::int64_t> listOf(std::vector<std::int64_t> list, std::span<const WindowAxis> axes,
                                 std::int64_t WindowAxis::* field) {
    for (const WindowAxis& axis : axes) {
        list.push_back(axis.*field);
    }
    return list;
}

/// cuDNN always lists the channels second, and tells their place in memory by the strides.
std::vector<std::int64_t> stridesOf(const std::vector<std::int64_t>& lengths, ChannelOrder order) {
    const bool isLast = order == ChannelOrder::Last;
    std::vector<std::int64_t> strides(lengths.size());
    std::int64_t step = isLast ? lengths[1] : 1;
    for (std::size_t axis = lengths.size(); axis-- > 2; step *= lengths[axis]) {
        strides[axis] = step;
    }
    strides[1] = isLast ? 1 : step;
    strides[0] = isLast ? step : step * lengths[1];
    return strides;
}

/// Whether an engine computes as nd promises: the same in every run, in the dtype's precision, and
/// each output from its own window alone, which Winograd's method and an FFT do not. One that is
/// compiled at run time would also hold a first call up for seconds.
bool isAcceptable(const Descriptor& candidate, bool mayUseTensorCores) {
    const std::vector<Descriptor> engines =
        candidate.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
    std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerical{};
    std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behaviour{};
    const auto isHarmless = [&](cudnnBackendNumericalNote_t note) {
        return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
               (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && mayUseTensorCores);
    };
    return std::ranges::all_of(
               engines.at(0).read<cudnnBackendNumericalNote_t>(
                   CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, numerical),
               isHarmless) &&
           std::ranges::count(
               engines.at(0).read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                              CUDNN_TYPE_BEHAVIOR_NOTE, behaviour),
               CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

/// One pass of one convolution, with an engine for it if there is any.
class Dnn::Plan {
public:
    Plan(cudnnHandle_t handle, const ConvolutionCall& call, ChannelOrder order, bool tf32)
        : handle_(handle) {
        const Descriptor* const graph = describe(call, order);
        for (const cudnnBackendHeurMode_t ranking : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
            if (graph != nullptr && !exists()) {
                choose(*graph, ranking, tf32 || call.dtype != DType::Float32);
            }
        }
    }

    bool exists() const noexcept { return chosen_ != nullptr; }
    std::size_t workBytes() const noexcept { return static_cast<std::size_t>(workBytes_); }

    void launch(const ConvolutionCall& call, void* work, cudaStream_t stream) const {
        const std::array addresses = call.arrays();
        Descriptor arguments{CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR};
        arguments
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(),
                 addresses.size())
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, arrayIds.data(),
                 arrayIds.size())
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, work);
        check("a convolution", cudnnBackendFinalize(arguments.get()));
        check("setting its stream", cudnnSetStream(handle_, stream));
        check("a convolution", cudnnBackendExecute(handle_, chosen_->get(), arguments.get()));
    }

private:
    Descriptor& add(cudnnBackendDescriptorType_t type) { return parts_.emplace_back(type); }

    /// Returns the graph of the one operation, or null if cuDNN declines a part of it.
    const Descriptor* describe(const ConvolutionCall& call, ChannelOrder order) {
        const ConvolutionShape& shape = call.shape;
        const WindowAxis& depth = shape.window.axes[0];
        const bool isFlat = depth.in == 1 && depth.out == 1 && depth.size == 1 && depth.before == 0;
        const auto axes = std::span{shape.window.axes}.subspan(isFlat ? 1 : 0);
        const std::int64_t outputs = shape.groups * shape.outputs;
        const cudnnDataType_t type =
            call.dtype == DType::Float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
        const OperationNames& names = operations.at(static_cast<std::size_t>(call.pass));

        Descriptor& operation = add(names.type);
        const std::array lengths{
            listOf({call.images, shape.groups * shape.inputs}, axes, &WindowAxis::in),
            listOf({outputs, shape.inputs}, axes, &WindowAxis::size),
            listOf({call.images, outputs}, axes, &WindowAxis::out)};
        for (std::size_t k = 0; k < lengths.size(); ++k) {
            const Descriptor& array =
                add(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                    .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, dnnTypeOf(call.dtype))
                    .set(CUDNN_ATTR_TENSOR_DIMENSIONS, lengths[k])
                    .set(CUDNN_ATTR_TENSOR_STRIDES, stridesOf(lengths[k], order))
                    .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, arrayIds[k])
                    .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16);
            if (!array.finalize()) {
                return nullptr;
            }
            operation.set(names.arrays[k], array);
        }
        const Descriptor& convolution =
            add(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, type)
                .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                     CUDNN_CROSS_CORRELATION)
                .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(axes))
                .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, listOf({}, axes, &WindowAxis::before))
                .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, listOf({}, axes, &WindowAxis::after))
                .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, listOf({}, axes, &WindowAxis::stride))
                .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, listOf({}, axes, &WindowAxis::dilation));
        if (!convolution.finalize()) {
            return nullptr;
        }
        operation.set(names.convolution, convolution);
        for (const auto& [name, factor] :
             {std::pair{names.alpha, 1.0}, std::pair{names.beta, 0.0}}) {
            type == CUDNN_DATA_FLOAT
                ? operation.set(name, CUDNN_TYPE_FLOAT, static_cast<float>(factor))
                : operation.set(name, CUDNN_TYPE_DOUBLE, factor);
        }
        if (!operation.finalize()) {
            return nullptr;
        }
        const Descriptor& graph =
            add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_)
                .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
        return graph.finalize() ? &graph : nullptr;
    }

    /// Takes the first acceptable engine of a ranking. Timing them instead would make the choice,
    /// and so the result, differ between runs.
    void choose(const Descriptor& graph, cudnnBackendHeurMode_t mode, bool mayUseTensorCores) {
        const Descriptor& ranking =
            add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
        if (!ranking.finalize()) {
            return;
        }
        for (Descriptor& candidate :
             ranking.children(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                              mostCandidates)) {
            Descriptor plan{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
            if (isAcceptable(candidate, mayUseTensorCores) &&
                plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
                    .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate)
                    .finalize() &&
                plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                          std::span{&workBytes_, 1})
                        .front() <= mostWorkBytes) {
                parts_.push_back(std::move(candidate));
                chosen_ = &parts_.emplace_back(std::move(plan));
                return;
            }
        }
    }

    cudnnHandle_t handle_;
    std::deque<Descriptor> parts_;
    const Descriptor* chosen_ = nullptr;
    std::int64_t workBytes_ = 0;
};

std::shared_ptr<Dnn::Plan> Dnn::planFor(const ConvolutionCall& call, ChannelOrder order) {
    if (handle_ == nullptr) {
        cudnnHandle_t created = nullptr;
        check("starting", cudnnCreate(&created));
        handle_ = created;
    }
    const bool tf32 = tf32IsAllowed;
    return plans_.find({call.pass, call.dtype, order, call.shape, call.images, tf32},
                       [&] { return std::make_shared<Plan>(handle_, call, order, tf32); });
}

bool Dnn::hasEngine(const ConvolutionCall& call, ChannelOrder order) {
    return planFor(call, order)->exists();
}

Launch Dnn::prepare(const ConvolutionCall& call, ChannelOrder order, Scratch& scratch) {
    const std::shared_ptr<Plan> plan = planFor(call, order);
    if (!plan->exists()) {
        return {};
    }
    return [plan, call, area = WorkArea{scratch, plan->workBytes()}](const Target& target) {
        area.lend(target, [&](std::byte* work) { plan->launch(call, work, target.stream); });
    };
}

}  // namespace nd::detail::cuda
