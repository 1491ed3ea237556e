// Serves requests of many shapes to a text encoder from two threads. bench/service.py runs it.
//
//   nd_bench_service MODEL.onnx
//
// Each line of input has the batch and the length of some requests. The answer is a line with the
// milliseconds of each.

#include <atomic>
#include <barrier>
#include <chrono>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "usage: " << argv[0] << " MODEL.onnx\n";
        return 2;
    }
    nd::setNumThreads(1);
    const nd::Graph model = nd::onnx::load(argv[1]);
    std::vector<std::int64_t> shapes;
    std::vector<double> times;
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
    // The threads last, as a service's do, and so keep their workspaces.
    std::barrier together{2};
    const auto takeTurn = [&] {
        together.arrive_and_wait();
        const bool hasWork = !times.empty();
        serve();
        together.arrive_and_wait();
        return hasWork;
    };
    const std::jthread other{[&] {
        while (takeTurn()) {
        }
    }};
    for (bool goesOn = true; goesOn; std::cout << '\n' << std::flush) {
        std::string line;
        std::getline(std::cin, line);
        std::istringstream words{line};
        shapes.assign(std::istream_iterator<std::int64_t>{words}, {});
        times.resize(shapes.size() / 2);
        next = 0;
        goesOn = takeTurn();
        for (const double time : times) {
            std::cout << time << ' ';
        }
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
