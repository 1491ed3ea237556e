// Times small recurrent models in real-time mode, for blocks of several lengths.
//
//   nd_bench_realtime REGEX

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>
#include <regex>
#include <string>
#include <vector>

#include <nd/nd.hpp>

#include "timing.hpp"

namespace {

constexpr int longestBlock = 128;
constexpr std::array blocks{1, 16, longestBlock};

struct Case {
    bool isLstm;
    int width;
    int inputs = 1;
    int batch = 1;

    std::string name() const {
        return (isLstm ? "lstm " : "gru ") + std::to_string(width) +
               (inputs > 1 ? ", " + std::to_string(inputs) + " inputs" : "") +
               (batch > 1 ? ", batch " + std::to_string(batch) : "");
    }

    nd::Graph build() const {
        nd::Generator random{1};
        nd::Graph graph;
        graph.addInput("x");
        if (isLstm) {
            graph.addLayer("cell", nd::LSTM{inputs, width, {}, random});
        } else {
            graph.addLayer("cell", nd::GRU{inputs, width, {}, random});
        }
        graph.addLayer("out", nd::Dense{width, 1, random});
        return graph;
    }
};

void measure(const Case& given) {
    const nd::NDArray x = nd::Generator{2}.normal({given.batch, longestBlock, given.inputs});
    nd::RealtimeGraph model{given.build(), {x}, {.carryState = true}};
    std::vector<float> y(static_cast<std::size_t>(given.batch * longestBlock));
    std::array<double, blocks.size()> least;
    least.fill(1e30);
    for (int round = 0; round < 5; ++round) {
        for (std::size_t i = 0; i < blocks.size(); ++i) {
            const int length = blocks[i];
            const auto* const signal = x.data<const float>();
            // Each run has other buffers, as it would in a stream.
            const auto stream = [&] {
                for (int start = 0; start < longestBlock; start += length) {
                    const std::int64_t first = std::int64_t{start} * given.batch;
                    if (model.run(
                            {{signal + first * given.inputs, {given.batch, length, given.inputs}}},
                            {{y.data() + first, length * given.batch}}) != nd::RunStatus::Ok) {
                        throw std::runtime_error{model.message()};
                    }
                }
            };
            least[i] = std::min(least[i], bench::median(bench::measure(stream, longestBlock)));
        }
    }
    std::cout << "| " << given.name() << std::setprecision(6);
    for (const double time : least) {
        std::cout << " | " << time;
    }
    std::cout << " | " << std::setprecision(3) << least.front() / least.back() << " |\n";
}

}  // namespace

int main(int argc, char** argv) try {
    const std::regex filter{argc > 1 ? argv[1] : "."};
    const std::array<Case, 14> cases{{{true, 8},
                                      {true, 20},
                                      {true, 32},
                                      {true, 32, 3},
                                      {true, 32, 40},
                                      {true, 32, 1, 2},
                                      {true, 32, 1, 8},
                                      {true, 40},
                                      {true, 64},
                                      {true, 256},
                                      {false, 12},
                                      {false, 32},
                                      {false, 48},
                                      {false, 96}}};
    std::cout << "| Model, ns for each sample | Blocks of 1 | Of 16 | Of 128 | 1 over 128 |\n"
                 "|---|---|---|---|---|\n";
    for (const Case& given : cases) {
        if (std::regex_search(given.name(), filter)) {
            measure(given);
        }
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
