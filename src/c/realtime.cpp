// After the creation nothing here throws, since throwing calls the heap.

#include <nd/realtime.hpp>

#include "c/model.hpp"

struct nd_realtime {
    nd::RealtimeGraph graph;
    nd::c::NameList inputNames{graph.inputNames()};
    nd::c::NameList outputNames{graph.outputNames()};

    // The arguments of a run, as C++ takes them.
    std::vector<nd::RealtimeInput> inputs{inputNames.size(),
                                          {static_cast<const float*>(nullptr), {}}};
    std::vector<nd::RealtimeOutput> outputs{outputNames.size(), {static_cast<float*>(nullptr), 0}};
};

namespace nd::c {
namespace {

constexpr const char* nullArgument = "an argument is null";

bool isDType(nd_dtype dtype) noexcept {
    return dtype >= 0 && dtype <= ND_COMPLEX128;
}

bool take(const nd_realtime_input& given, RealtimeInput& input) noexcept {
    if (!isDType(given.dtype) || given.rank > maxRank ||
        (given.rank > 0 && given.shape == nullptr)) {
        return false;
    }
    input.data = given.data;
    input.dtype = static_cast<DType>(given.dtype);
    input.shape = {};
    for (const std::int64_t length : std::span{given.shape, given.rank}) {
        input.shape.append(length);
    }
    return given.data != nullptr || std::ranges::count(input.shape, 0) > 0;
}

bool take(const nd_realtime_output& given, RealtimeOutput& output) noexcept {
    output.data = given.data;
    output.dtype = isDType(given.dtype) ? static_cast<DType>(given.dtype) : output.dtype;
    output.capacity = given.capacity;
    return isDType(given.dtype) && (given.data != nullptr || given.capacity <= 0);
}

template <class Given, class Own>
bool takeAll(const Given* given, std::vector<Own>& all) noexcept {
    return std::ranges::all_of(all, [&](Own& own) { return take(*given++, own); });
}

nd_status statusOfRun(const char* call, const RealtimeGraph& graph, RunStatus status) noexcept {
    return status == RunStatus::Ok ? ND_OK : failBriefly(call, graph.message());
}

}  // namespace
}  // namespace nd::c

using namespace nd::c;

nd_status nd_realtime_create(const nd_model* model, nd_array* const* largest, size_t count,
                             const nd_realtime_options* options, nd_realtime** result) {
    return guarded(__func__, [&] {
        nd_realtime*& handle = cleared(result);
        const nd_realtime_options given = optionsFrom(options);
        nd::RealtimeOptions chosen{.carryState = given.carry_state};
        for (const nd_feedback& pair : listOf("feedback", given.feedback, given.feedback_count)) {
            if (!chosen.feedback
                     .emplace(notNull("an output that is fed back", pair.output),
                              notNull("an input that is fed", pair.input))
                     .second) {
                throwBadArgument("an output", "is fed back twice");
            }
        }
        if (given.memory_limit != 0) {
            chosen.memoryLimit = given.memory_limit;
        }
        const std::pmr::vector<nd::NDArray> examples = arraysOf("largest", largest, count);
        handle = new nd_realtime{{notNull("model", model)->graph, examples, chosen}};
    });
}

void nd_realtime_release(nd_realtime* realtime) {
    delete realtime;
}

nd_status nd_realtime_inputs(const nd_realtime* realtime, const char* const** names,
                             size_t* count) {
    return NameList::give(__func__, realtime != nullptr ? &realtime->inputNames : nullptr, names,
                          count);
}

nd_status nd_realtime_outputs(const nd_realtime* realtime, const char* const** names,
                              size_t* count) {
    return NameList::give(__func__, realtime != nullptr ? &realtime->outputNames : nullptr, names,
                          count);
}

nd_status nd_realtime_run(nd_realtime* realtime, const nd_realtime_input* inputs,
                          size_t input_count, const nd_realtime_output* outputs,
                          size_t output_count) {
    if (realtime == nullptr || (inputs == nullptr && input_count > 0) ||
        (outputs == nullptr && output_count > 0)) {
        return failBriefly(__func__, nullArgument);
    }
    if (input_count != realtime->inputs.size() || output_count != realtime->outputs.size()) {
        return failBriefly(__func__, "the number of inputs or of outputs is not the model's");
    }
    if (!takeAll(inputs, realtime->inputs) || !takeAll(outputs, realtime->outputs)) {
        return failBriefly(__func__,
                           "a pointer is null, a dtype is unknown, or a shape has too many axes");
    }
    return statusOfRun(__func__, realtime->graph,
                       realtime->graph.run(realtime->inputs, realtime->outputs));
}

nd_status nd_realtime_describe_output(const nd_realtime* realtime, size_t index,
                                      nd_array_info* info) {
    if (realtime == nullptr || index >= realtime->outputs.size()) {
        return failBriefly(__func__, "the handle is null, or has no such output");
    }
    return deliver(__func__,
                   infoOf(realtime->graph.outputDType(index), realtime->graph.outputShape(index)),
                   info);
}

nd_status nd_realtime_reset(nd_realtime* realtime) {
    if (realtime == nullptr) {
        return failBriefly(__func__, nullArgument);
    }
    realtime->graph.reset();
    return ND_OK;
}

nd_status nd_realtime_state_size(const nd_realtime* realtime, size_t* size) {
    if (realtime == nullptr || size == nullptr) {
        return failBriefly(__func__, nullArgument);
    }
    *size = realtime->graph.stateBytes();
    return ND_OK;
}

nd_status nd_realtime_save_state(nd_realtime* realtime, void* bytes, size_t size) {
    return realtime == nullptr || bytes == nullptr
               ? failBriefly(__func__, nullArgument)
               : statusOfRun(__func__, realtime->graph,
                             realtime->graph.saveState({static_cast<std::byte*>(bytes), size}));
}

nd_status nd_realtime_restore_state(nd_realtime* realtime, const void* bytes, size_t size) {
    return realtime == nullptr || bytes == nullptr
               ? failBriefly(__func__, nullArgument)
               : statusOfRun(
                     __func__, realtime->graph,
                     realtime->graph.restoreState({static_cast<const std::byte*>(bytes), size}));
}
