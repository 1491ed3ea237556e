// Times the cases whose names match an extended regular expression.
//
//   nd_bench_ops THREADS REGEX [heap]
//
// With "heap", nd uses no workspace.

#include "cases.hpp"

#include <iostream>
#include <numeric>
#include <regex>
#include <stdexcept>
#include <string>

namespace {

using bench::Case;
using bench::Op;

/// The names that start with "op/" make up the geometric mean.
std::vector<Case> allCases() {
    constexpr bool large = true;
    return {
        {"allocation/array", Op::Allocate},
        {"add_16", Op::Add, {16}, {16}},
        {"negate_in_place_16", Op::NegateInPlace, {16}},
        {"relu_multiply_add_16M", Op::ReluOfMultiplyAdd, {1 << 24}, {1 << 24}, large},
        {"rrelu_256x1024", Op::RReLU, {256, 1024}},
        {"op/tanh_256x1024", Op::Tanh, {256, 1024}},
        {"op/exp_256x1024", Op::Exp, {256, 1024}},
        {"op/softmax_256x1024", Op::Softmax, {256, 1024}},
        {"op/softmax_4096x10", Op::Softmax, {4096, 10}},
        {"op/sum_axis0_1024x1024", Op::SumAxis0, {1024, 1024}},
        {"op/sum_axis1_1024x1024", Op::SumAxis1, {1024, 1024}},
        {"op/add_row_256x1024", Op::Add, {256, 1024}, {1024}},
        {"op/add_column_256x1024", Op::Add, {256, 1024}, {256, 1}},
        {"op/transposed_copy_1024x1024", Op::TransposedCopy, {1024, 1024}},
        {"op/matmul_1x64x128", Op::Matmul, {1, 64}, {64, 128}},
        {"op/matmul_16x128x128", Op::Matmul, {16, 128}, {128, 128}},
        {"op/matmul_64x784x256", Op::Matmul, {64, 784}, {784, 256}},
        {"op/matmul_256x256x256", Op::Matmul, {256, 256}, {256, 256}},
        {"op/matmul_1024x1024x1024", Op::Matmul, {1024, 1024}, {1024, 1024}, large},
        {"op/add_16M", Op::Add, {1 << 24}, {1 << 24}, large},
        {"op/sum_axis0_4096x4096", Op::SumAxis0, {4096, 4096}, {}, large},
        {"op/sum_axis1_4096x4096", Op::SumAxis1, {4096, 4096}, {}, large},
        {"op/kalman_step_12", Op::KalmanStep, {6}},
        {"op/stft_frame_1024", Op::StftFrame, {1024}, {1024}},
        {"training/mlp", Op::TrainingStep},
        {"training/cnn", Op::CnnTrainingStep},
    };
}

double elements(const std::vector<std::int64_t>& shape) {
    return std::accumulate(
        shape.begin(), shape.end(), 1.0,
        [](double product, std::int64_t length) { return product * static_cast<double>(length); });
}

/// The FLOPs of a large case, or the bytes that its ops read and write, each op by itself.
std::map<std::string_view, double> workOf(const Case& which) {
    if (!which.large) {
        return {};
    }
    const double bytes = elements(which.x) * sizeof(float);
    switch (which.op) {
        case Op::Matmul:
            return {{"flops", 2 * elements(which.x) * static_cast<double>(which.y.back())}};
        case Op::Add:
            return {{"bytes", 3 * bytes}};
        case Op::ReluOfMultiplyAdd:
            return {{"bytes", (3 + 3 + 2) * bytes}};
        case Op::SumAxis0:
        case Op::SumAxis1:
            return {{"bytes", bytes}};
        default:
            throw std::logic_error{std::string{"the work is not counted for "} + which.name};
    }
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments{argv + 1, argv + argc};
    const bool heap = arguments.size() == 3 && arguments[2] == "heap";
    if (arguments.size() != 2 && !heap) {
        std::cerr << "usage: " << argv[0] << " THREADS REGEX [heap]\n";
        return 2;
    }
    const int threads = std::stoi(arguments[0]);
    const std::regex filter{arguments[1], std::regex::extended};
    for (const Case& which : allCases()) {
        const bool usesThreads = which.op != Op::Allocate;
        if (std::regex_search(which.name, filter) && (usesThreads || threads == 1)) {
            bench::print(which.name, threads, bench::run(which, threads, !heap), workOf(which));
        }
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
