// usage: nd_bench_models FOLDER, where each FOLDER/NAME has a model.onnx and inputs as *.npz.

#include "models.hpp"

#include <iostream>
#include <set>

#include <nd/io.hpp>

int main(int argc, char** argv) try {
    namespace fs = std::filesystem;
    benchmark::Initialize(&argc, argv);
    if (argc != 2) {
        std::cerr << "usage: " << argv[0] << " FOLDER\n";
        return 2;
    }
    const std::set<fs::path> files{fs::recursive_directory_iterator{argv[1]}, {}};
    for (const int threads : {1, 2}) {
        for (const fs::path& file : files) {
            if (file.extension() == ".npz") {
                const std::string name =
                    file.stem().string() + "/threads:" + std::to_string(threads);
                benchmark::RegisterBenchmark(name.c_str(), bench::runModel,
                                             file.parent_path() / "model.onnx", nd::loadAll(file),
                                             threads)
                    ->UseRealTime();
            }
        }
    }
    benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
