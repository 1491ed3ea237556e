// Stands in for cuDNN's graph interface, for graphs of one convolution.

#include <deque>

#include "device/simulator/convolution.hpp"
#include "device/simulator/dnn_descriptor.hpp"
#include "device/simulator/runtime.hpp"

using namespace nd::test::simulator;

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's headers name it
struct cudnnContext {
    int device = 0;
    cudaStream_t stream = nullptr;
};

namespace {

struct Engine {
    std::vector<cudnnBackendNumericalNote_t> numerics;
    std::vector<cudnnBackendBehaviorNote_t> behaviour;
    std::int64_t workBytes = 10'000;
    bool mayRun = false;
    bool failsToPlan = false;
};

/// Best first. Those that would break a promise of nd's are a fault to run.
const auto& engines = *new std::vector<Engine>{
    {{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
    {{CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4}},
    {{CUDNN_NUMERICAL_NOTE_FFT}},
    {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
    {{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
    {.behaviour = {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}},
    {.workBytes = std::int64_t{1} << 33},
    {.failsToPlan = true},
    {.numerics = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, .mayRun = true},
    {.numerics = {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}, .mayRun = true}};

struct Operation {
    cudnnBackendDescriptorType_t kind;
    std::size_t result;
    std::array<Descriptor::Name, 3> arrays;
    std::array<Descriptor::Name, 2> factors;
    Descriptor::Name convolution;
};

constexpr std::array<Operation, 3> operations{
    {{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
      0,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA},
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
      1,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA},
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      2,
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA},
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC}}};

template <class Call>
cudnnStatus_t dnnCall(const Call& call) {
    return guarded(CUDNN_STATUS_INTERNAL_ERROR, call);
}

void checkHandle(cudnnHandle_t handle) {
    require(handle != nullptr && handle->device == currentDevice(),
            "a handle of cuDNN is not the current device's");
}

void* addressOf(const Descriptor& tensor, const Descriptor& arguments) {
    const std::vector ids = arguments.numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const std::vector addresses =
        arguments.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
    const auto id = tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64);
    require(ids.size() == addresses.size() && std::ranges::count(ids, id) == 1,
            "a tensor does not have exactly one address");
    return addresses[static_cast<std::size_t>(std::ranges::find(ids, id) - ids.begin())];
}

/// Reads a graph's operation, and checks it. Without arguments the addresses are null.
Convolution convolutionOf(const Descriptor& graph, const Descriptor* arguments = nullptr) {
    const Descriptor& operation = graph.other(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const auto* const names = std::ranges::find(operations, operation.kind, &Operation::kind);
    require(names != operations.end(), "only convolutions are simulated");
    const Descriptor& window = operation.other(names->convolution);
    const auto type =
        window.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE);
    const auto typeOf = [&](Descriptor::Name array) {
        return operation.other(array).one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE,
                                                           CUDNN_TYPE_DATA_TYPE);
    };
    const cudnnDataType_t stored = typeOf(names->arrays[0]);
    const bool isSingle = stored != CUDNN_DATA_DOUBLE;
    require(type == (isSingle ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE),
            "a convolution's sums have the wrong type");
    Convolution call{.result = names->result,
                     .dtype = stored == CUDNN_DATA_HALF       ? nd::DType::Float16
                              : stored == CUDNN_DATA_BFLOAT16 ? nd::DType::BFloat16
                              : isSingle                      ? nd::DType::Float32
                                                              : nd::DType::Float64,
                     .before = window.numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                     .after = window.numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
                     .strides = window.numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                     .dilations = window.numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
    require(window.one<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE) ==
                CUDNN_CROSS_CORRELATION,
            "only cross-correlation is simulated");
    for (int k = 0; k < 2; ++k) {
        const Descriptor::Name name = names->factors[k];
        require((isSingle ? operation.one<float>(name, CUDNN_TYPE_FLOAT)
                          : operation.one<double>(name, CUDNN_TYPE_DOUBLE)) == k,
                "only an alpha of 1 and a beta of 0 are simulated");
    }
    for (std::size_t k = 0; k < call.arrays.size(); ++k) {
        const Descriptor& tensor = operation.other(names->arrays[k]);
        Convolution::Array& array = call.arrays[k] = {
            tensor.numbers(CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.numbers(CUDNN_ATTR_TENSOR_STRIDES),
            arguments != nullptr ? addressOf(tensor, *arguments) : nullptr,
            tensor.one<std::size_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64)};
        require(typeOf(names->arrays[k]) == stored, "a convolution's types differ");
        require(array.lengths.size() == array.strides.size() &&
                    std::ranges::min(array.lengths) > 0 && std::ranges::min(array.strides) > 0,
                "a tensor's lengths and strides must be as many, and above zero");
    }
    require(window.one<std::size_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64) ==
                    call.before.size() &&
                call.isValid(),
            "a convolution's sizes do not agree");
    return call;
}

/// So that the tests meet each case: uneven padding has no engine, and a dilation has one only in
/// the fallback ranking. With a stride of 2 it also needs channels last, and with more it has none.
std::size_t countEngines(const Descriptor& ranking) {
    const Convolution call = convolutionOf(ranking.other(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
    const bool isFallback = ranking.one<int>(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE) ==
                            CUDNN_HEUR_MODE_FALLBACK;
    const auto isAbove1 = [](std::int64_t step) { return step > 1; };
    const bool dilates = std::ranges::any_of(call.dilations, isAbove1);
    const std::int64_t longestStride = call.arrays[0].strides[1] == 1 ? 2 : 1;
    if (call.before != call.after || (dilates && std::ranges::max(call.strides) > longestStride)) {
        return 0;
    }
    return engines.size() - (dilates && !isFallback ? 2 : 0);
}

/// Fills in the caller's descriptors, and returns how many there are.
std::size_t fillDescriptors(const Descriptor& source, Descriptor::Name name,
                            std::span<Descriptor*> wanted) {
    const bool isRanking = source.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
    require(name == (isRanking ? CUDNN_ATTR_ENGINEHEUR_RESULTS : CUDNN_ATTR_ENGINECFG_ENGINE),
            "this attribute is not simulated");
    const std::size_t count = std::min(isRanking ? countEngines(source) : 1, wanted.size());
    for (std::size_t k = 0; k < count; ++k) {
        Descriptor& target = *wanted[k];
        require(target.kind == (isRanking ? CUDNN_BACKEND_ENGINECFG_DESCRIPTOR
                                          : CUDNN_BACKEND_ENGINE_DESCRIPTOR),
                "a descriptor of cuDNN has the wrong type");
        target.isFinal = true;
        target.graph =
            isRanking ? &source.other(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) : source.graph;
        target.engine = isRanking ? k : source.engine;
        const Engine& engine = engines[target.engine];
        target.set(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                   engine.numerics.size(), engine.numerics.data());
        target.set(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                   engine.behaviour.size(), engine.behaviour.data());
    }
    return count;
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
    return cudaGetErrorString(cudaErrorLaunchFailure);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
    return dnnCall([&] {
        static auto& handles = *new std::deque<cudnnContext>;
        *handle = &handles.emplace_back(cudnnContext{currentDevice()});
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* created) {
    *created = new Descriptor{kind};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    delete static_cast<Descriptor*>(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t opaque, Descriptor::Name name,
                                       Descriptor::Type type, std::int64_t count,
                                       const void* values) {
    return dnnCall([&] {
        auto& descriptor = *static_cast<Descriptor*>(opaque);
        require(!descriptor.isFinal && count > 0,
                "a descriptor of cuDNN was changed after it was finalized, or given nothing");
        descriptor.set(name, type, static_cast<std::size_t>(count), values);
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t opaque) {
    return dnnCall([&] {
        auto& descriptor = *static_cast<Descriptor*>(opaque);
        if (descriptor.kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
            checkHandle(
                descriptor.one<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE));
            convolutionOf(descriptor);
        } else if (descriptor.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
            checkHandle(
                descriptor.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE));
            const Engine& engine =
                engines[descriptor.other(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine];
            if (engine.failsToPlan) {
                return CUDNN_STATUS_INTERNAL_ERROR;
            }
            descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                           &engine.workBytes);
        }
        descriptor.isFinal = true;
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t opaque, Descriptor::Name name,
                                       Descriptor::Type type, std::int64_t room,
                                       std::int64_t* count, void* values) {
    return dnnCall([&] {
        const auto& descriptor = *static_cast<const Descriptor*>(opaque);
        require(descriptor.isFinal, "a descriptor of cuDNN was read before it was finalized");
        if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
            *count = static_cast<std::int64_t>(fillDescriptors(
                descriptor, name,
                {static_cast<Descriptor**>(values), static_cast<std::size_t>(room)}));
            return CUDNN_STATUS_SUCCESS;
        }
        *count = std::ssize(descriptor.list<std::int64_t>(name, type));
        std::copy_n(descriptor.attributes.at(name).bytes.begin(),
                    static_cast<std::size_t>(std::min(room, *count)) * Descriptor::sizeOf(type),
                    static_cast<std::byte*>(values));
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t opaquePlan,
                                  cudnnBackendDescriptor_t opaqueArguments) {
    return dnnCall([&] {
        const auto& plan = *static_cast<const Descriptor*>(opaquePlan);
        const auto& arguments = *static_cast<const Descriptor*>(opaqueArguments);
        checkHandle(handle);
        require(plan.isFinal && arguments.isFinal,
                "a descriptor of cuDNN was used before it was finalized");
        const Descriptor& configuration = plan.other(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
        const Engine& engine = engines[configuration.engine];
        require(engine.mayRun, "an engine was chosen that breaks a promise of nd's");
        const cudaError_t status = submit(
            handle->stream,
            [&engine, call = convolutionOf(*configuration.graph, &arguments),
             work = arguments.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR)] {
                useWorkArea(work, static_cast<std::size_t>(engine.workBytes));
                call.run(engine.numerics.front() == CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
            });
        return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
    });
}
