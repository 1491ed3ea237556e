#include "c/model.hpp"

#include <nd/onnx.hpp>

namespace nd::c {
namespace {

onnx::LoadOptions loadOptionsFrom(const nd_model_options* given) {
    const nd_model_options options = optionsFrom(given);
    return {.device = deviceFrom(options.device),
            .workspace = configurationFrom(optionsFrom(options.workspace)),
            .precision = enumFrom("the precision", options.precision, Precision::Int8)};
}

}  // namespace
}  // namespace nd::c

using namespace nd::c;

nd_status nd_model_load(const char* path, const nd_model_options* options, nd_model** result) {
    return guarded(__func__, [&] {
        nd_model*& handle = cleared(result);
        handle = new nd_model{nd::onnx::load(notNull("path", path), loadOptionsFrom(options))};
    });
}

nd_status nd_model_parse(const void* bytes, size_t size, const nd_model_options* options,
                         nd_model** result) {
    return guarded(__func__, [&] {
        nd_model*& handle = cleared(result);
        handle = new nd_model{nd::onnx::parse(
            listOf("bytes", static_cast<const std::byte*>(bytes), size), loadOptionsFrom(options))};
    });
}

void nd_model_release(nd_model* model) {
    delete model;
}

nd_status nd_model_inputs(const nd_model* model, const char* const** names, size_t* count) {
    return NameList::give(__func__, model != nullptr ? &model->inputs : nullptr, names, count);
}

nd_status nd_model_outputs(const nd_model* model, const char* const** names, size_t* count) {
    return NameList::give(__func__, model != nullptr ? &model->outputs : nullptr, names, count);
}

nd_status nd_model_run(const nd_model* model, nd_array* const* inputs, size_t input_count,
                       nd_array** outputs, size_t output_count) {
    return giveArrays(__func__, outputs, output_count, [&] {
        const std::pmr::vector<nd::NDArray> given = arraysOf("inputs", inputs, input_count);
        std::pmr::vector<nd::NDArray> made{output_count, pool()};
        notNull("model", model)->graph.feedForward(given, made);
        return made;
    });
}
