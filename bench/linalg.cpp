// Times a decomposition or a transform when it is told to, as a worker of bench/linalg.py.
//
//   nd_bench_linalg OP INPUT.npy THREADS
//
// Each line of input is a number of runs. The answer is a line with the milliseconds of each.

#include <functional>
#include <iostream>
#include <map>
#include <string>

#include <nd/nd.hpp>

#include "worker.hpp"

int main(int argc, char** argv) try {
    using namespace nd::linalg;
    if (argc != 4) {
        std::cerr << "usage: " << argv[0] << " OP INPUT.npy THREADS\n";
        return 2;
    }
    nd::setNumThreads(std::stoi(argv[3]));
    const nd::NDArray x = nd::load(argv[2]);
    const std::map<std::string, std::function<void()>> ops{
        {"cholesky", [&] { cholesky(x); }},
        {"slogdet", [&] { slogdet(x); }},
        {"solve", [&] { solve(x, x); }},
        {"inv", [&] { inv(x); }},
        {"qr", [&] { qr(x); }},
        {"svd", [&] { svd(x); }},
        {"eigh", [&] { eigh(x); }},
        {"eig", [&] { eig(x); }},
        {"fft", [&] { nd::fft::fft(x); }},
        {"rfft", [&] { nd::fft::rfft(x); }},
        {"fftn", [&] { nd::fft::fftn(x); }},
    };
    const std::function<void()>& op = ops.at(argv[1]);
    bench::answerWithTimes([&] {
        const nd::WorkspaceScope scope{"bench"};
        op();
    });
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
