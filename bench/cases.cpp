#include "cases.hpp"

#include <string>

int main(int argc, char** argv) {
    using bench::Op;
    // The names that start with "op/" make up the geometric mean.
    const std::vector<bench::Case> cases{
        {"training_step", Op::TrainingStep},
        {"cnn_training_step", Op::CnnTrainingStep},
        {"add_16", Op::Add, {16}, {16}},
        {"relu_multiply_add_16M", Op::ReluOfMultiplyAdd, {1 << 24}, {1 << 24}},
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
        {"op/matmul_1024x1024x1024", Op::Matmul, {1024, 1024}, {1024, 1024}},
    };
    benchmark::Initialize(&argc, argv);
    for (const int threads : {1, 2}) {
        for (const bench::Case& which : cases) {
            const std::string name =
                std::string{which.name} + "/threads:" + std::to_string(threads);
            benchmark::RegisterBenchmark(name.c_str(), bench::run, which, threads)->UseRealTime();
        }
    }
    benchmark::RunSpecifiedBenchmarks();
}
