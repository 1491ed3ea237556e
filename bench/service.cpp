// Serves requests of many shapes to a text encoder from two threads. bench/service.py runs it.
//
//   nd_bench_service MODEL.onnx SHAPES.npy
//
// It prints the milliseconds of each request, of which a row of SHAPES has the batch and the
// length.

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>
#include <vector>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

int main(int argc, char** argv) try {
    if (argc != 3) {
        std::cerr << "usage: " << argv[0] << " MODEL.onnx SHAPES.npy\n";
        return 2;
    }
    nd::setNumThreads(1);
    const nd::Graph model = nd::onnx::load(argv[1]);
    const std::vector<std::int64_t> shapes = nd::load(argv[2]).toVector<std::int64_t>();
    std::vector<double> times(shapes.size() / 2);
    std::atomic<std::size_t> next = 0;
    const auto serve = [&] {
        for (std::size_t i = next++; i < times.size(); i = next++) {
            const std::vector inputs(
                model.inputNames().size(),
                nd::ones({shapes[2 * i], shapes[2 * i + 1]}, nd::DType::Int64));
            nd::NDArray output;
            const auto start = std::chrono::steady_clock::now();
            model.feedForward(inputs, {&output, 1});
            times[i] =
                std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}
                    .count();
        }
    };
    {
        const std::jthread other{serve};
        serve();
    }
    for (const double time : times) {
        std::cout << time << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
