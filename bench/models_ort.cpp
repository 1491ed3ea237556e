#include <memory>
#include <vector>

#include <onnxruntime_cxx_api.h>

#include "models.hpp"

namespace {

const Ort::Env& environment() {
    static const Ort::Env instance{ORT_LOGGING_LEVEL_ERROR};
    return instance;
}

template <class T>
Ort::Value valueOn(const nd::NDArray& array, const Ort::MemoryInfo& host) {
    return Ort::Value::CreateTensor(host, array.data<T>(), static_cast<std::size_t>(array.size()),
                                    array.shape().data(), array.ndim());
}

struct BoundSession {
    BoundSession(const std::filesystem::path& model, const Ort::SessionOptions& settings)
        : session{environment(), model.c_str(), settings} {}

    void run() { session.Run(options, binding); }

    Ort::Session session;
    Ort::IoBinding binding{session};
    Ort::RunOptions options;
};

}  // namespace

void bench::startEngine() {
    environment();
}

bench::Body bench::loadModel(const std::filesystem::path& model, const Inputs& inputs, int threads,
                             Mode /*mode*/) {
    Ort::SessionOptions settings;
    settings.SetIntraOpNumThreads(threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    const auto bound = std::make_shared<BoundSession>(model, settings);
    const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    for (const auto& [name, array] : inputs) {
        bound->binding.BindInput(name.c_str(), array.dtype() == nd::DType::Int64
                                                   ? valueOn<std::int64_t>(array, host)
                                                   : valueOn<float>(array, host));
    }
    const std::vector<std::string> names = bound->session.GetOutputNames();
    for (const std::string& name : names) {
        bound->binding.BindOutput(name.c_str(), host);
    }
    bound->run();
    const std::vector<Ort::Value> outputs = bound->binding.GetOutputValues();
    for (std::size_t i = 0; i < names.size(); ++i) {
        bound->binding.BindOutput(names[i].c_str(), outputs[i]);
    }
    return [bound] { bound->run(); };
}
