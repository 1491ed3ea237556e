#include <vector>

#include <onnxruntime_cxx_api.h>

#include "cases.hpp"
#include "models.hpp"

namespace {

template <class T>
Ort::Value valueOn(const nd::NDArray& array, const Ort::MemoryInfo& host) {
    return Ort::Value::CreateTensor(host, array.data<T>(), static_cast<std::size_t>(array.size()),
                                    array.shape().data(), array.ndim());
}

}  // namespace

void bench::runModel(benchmark::State& state, const std::filesystem::path& model,
                     const Inputs& inputs, int threads) {
    static const Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    Ort::Session session{environment, model.c_str(), options};
    const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    Ort::IoBinding binding{session};
    for (const auto& [name, array] : inputs) {
        binding.BindInput(name.c_str(), array.dtype() == nd::DType::Int64
                                            ? valueOn<std::int64_t>(array, host)
                                            : valueOn<float>(array, host));
    }
    const std::vector<std::string> names = session.GetOutputNames();
    for (const std::string& name : names) {
        binding.BindOutput(name.c_str(), host);
    }
    const Ort::RunOptions run;
    session.Run(run, binding);
    const std::vector<Ort::Value> outputs = binding.GetOutputValues();
    for (std::size_t i = 0; i < names.size(); ++i) {
        binding.BindOutput(names[i].c_str(), outputs[i]);
    }
    repeat(state, [&] {
        session.Run(run, binding);
        return outputs.size();
    });
}
