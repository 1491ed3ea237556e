// Times each of the host's ways to compute a matrix product or a convolution, beside the
// libraries', on one thread.
//
//   nd_bench_kernels

#include "cpu/kernels.hpp"

#include <iomanip>
#include <iostream>
#include <vector>

#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <nd/threads.hpp>

#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"
#include "cpu/matmul/matmul_library.hpp"
#include "timing.hpp"

namespace {

using namespace nd::detail;
using Size = std::int64_t;

/// Aligned memory, full of a number that is neither 0 nor tiny.
class Floats {
public:
    explicit Floats(Size count) : lines_(static_cast<std::size_t>(count / 16 + 1)) {
        std::fill_n(data(), count, 0.01f);
    }
    float* data() { return lines_.front().values.data(); }

private:
    struct alignas(64) Line {
        std::array<float, 16> values;
    };
    std::vector<Line> lines_;
};

class LastingScratch final : public Scratch {
public:
    std::byte* take(std::size_t bytes) override {
        if (bytes > size_) {
            size_ = bytes;
            floats_ = Floats{static_cast<Size>(bytes / sizeof(float))};
        }
        return reinterpret_cast<std::byte*>(floats_.data());
    }

private:
    std::size_t size_ = 0;
    Floats floats_{0};
};

void printRate(Size terms, const bench::Body& body) {
    std::cout << " | " << std::fixed << std::setprecision(0)
              << 2 * static_cast<double>(terms) / bench::median(bench::measure(body));
}

void compareProducts(Size rows, Size depth, Size columns, bool isTransposed) {
    using cpu::GemmMethod;
    Floats a{rows * depth};
    Floats b{cpu::Panels{depth, columns}.size()};
    Floats out{rows * columns};
    Floats bias{columns};
    cpu::Product<float> product{rows,
                                columns,
                                depth,
                                {a.data(), depth, 1},
                                {b.data(), isTransposed ? 1 : columns, isTransposed ? depth : 1},
                                out.data(),
                                columns};
    const Size terms = rows * depth * columns;
    std::cout << "| " << rows << " x " << depth << " x " << columns
              << (isTransposed ? ", b transposed" : "");
    for (const GemmMethod method : {GemmMethod::Packed, GemmMethod::InPlace, GemmMethod::Dots}) {
        if (method == (isTransposed ? GemmMethod::InPlace : GemmMethod::Dots)) {
            std::cout << " |";
        } else {
            printRate(terms, [&] { cpu::gemm(method, product); });
        }
    }
    for (const cpu::MatmulRoute route : {cpu::MatmulRoute::OpenBlas, cpu::MatmulRoute::OneDnn}) {
        if (cpu::matmulInLibrary(route, product)) {
            printRate(terms, [&] { cpu::matmulInLibrary(route, product); });
        } else {
            std::cout << " |";
        }
    }
    product.bias = bias.data();
    printRate(terms, [&] { cpu::gemmOnPanels(product); });
    std::cout << " |\n";
}

/// Its weights are in the layout that it prefers, and so are the images if `layout` is `any`.
bench::Body inOneDnn(const ConvolutionShape& shape, dnnl::memory::format_tag layout) {
    using dnnl::memory;
    const WindowAxis& axis = shape.window.axes.back();
    const dnnl::engine engine{dnnl::engine::kind::cpu, 0};
    const auto images = [&](Size channels, Size side) {
        return memory::desc{
            {1, shape.groups * channels, side, side}, memory::data_type::f32, layout};
    };
    const memory::desc weights{{shape.groups, shape.outputs, shape.inputs, axis.size, axis.size},
                               memory::data_type::f32,
                               memory::format_tag::any};
    const auto describe = [&](const auto& make) {
        return make(dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_auto,
                    images(shape.inputs, axis.in), weights, images(shape.outputs, axis.out),
                    memory::dims(2, axis.stride), memory::dims(2, axis.before),
                    memory::dims(2, axis.after));
    };
    using Chosen = dnnl::convolution_forward::primitive_desc;
#if DNNL_VERSION_MAJOR < 3
    const Chosen chosen = describe([&](const auto&... all) {
        return Chosen{dnnl::convolution_forward::desc{all...}, engine};
    });
#else
    const Chosen chosen = describe([&](const auto&... all) { return Chosen{engine, all...}; });
#endif
    std::unordered_map<int, memory> arrays;
    for (const auto& [role, description] : {std::pair{DNNL_ARG_SRC, chosen.src_desc()},
                                            {DNNL_ARG_WEIGHTS, chosen.weights_desc()},
                                            {DNNL_ARG_DST, chosen.dst_desc()}}) {
        const memory& array = arrays.emplace(role, memory{description, engine}).first->second;
        std::fill_n(static_cast<float*>(array.get_data_handle()),
                    description.get_size() / sizeof(float), 0.01f);
    }
    return [engine, arrays, convolution = dnnl::convolution_forward{chosen},
            stream = dnnl::stream{engine}]() mutable {
        convolution.execute(stream, arrays);
        stream.wait();
    };
}

void compareConvolutions(const char* way, ConvolutionShape shape, WindowAxis axis) {
    axis.before = axis.after = axis.size / 2;
    axis.out = axis.wholeWindows();
    shape.window.axes = {WindowAxis{}, axis, axis};
    const Size count = shape.groups * shape.outputs * shape.inputs * shape.window.taps();
    Floats in{shape.groups * shape.inputs * shape.window.inPixels()};
    Floats out{shape.groups * shape.outputs * shape.window.outPixels()};
    Floats weights{count};
    Floats bias{shape.groups * shape.outputs};
    LastingScratch room;
    std::byte* const packed = room.take(static_cast<std::size_t>(cpu::packedBytes(shape, {})));
    cpu::packWeights(shape, {}, {weights.data()}, packed);
    LastingScratch scratch;
    const Size terms = count * shape.window.outPixels();
    std::cout << "| " << way << " | " << shape.groups * shape.inputs << " to "
              << shape.groups * shape.outputs << ", " << axis.size << " x " << axis.size << ", on "
              << axis.in << " x " << axis.in;
    printRate(terms, [&] {
        cpu::convolvePacked({.images = 1,
                             .shape = shape,
                             .in = in.data(),
                             .packed = packed,
                             .bias = bias.data(),
                             .out = out.data()},
                            scratch);
    });
    printRate(terms, inOneDnn(shape, dnnl::memory::format_tag::any));
    printRate(terms, [&] {
        cpu::convolve({.images = 1,
                       .shape = shape,
                       .in = in.data(),
                       .weights = weights.data(),
                       .result = out.data()},
                      scratch);
    });
    printRate(terms, inOneDnn(shape, dnnl::memory::format_tag::nchw));
    std::cout << " |\n";
}

}  // namespace

int main() try {
    nd::setNumThreads(1);
    omp_set_num_threads(1);  // for oneDNN
    std::cout << "| Product, GFLOP/s | Packing | In place | Dots | OpenBLAS | oneDNN | Packed once "
                 "|\n|---|---|---|---|---|---|---|\n";
    compareProducts(1, 784, 256, false);
    compareProducts(1, 784, 256, true);
    compareProducts(16, 64, 64, false);
    compareProducts(64, 784, 256, false);
    compareProducts(64, 256, 784, true);
    compareProducts(256, 256, 256, false);
    compareProducts(2048, 2048, 2048, false);
    std::cout << "\n| Packed way | Convolution, GFLOP/s | Packed once | oneDNN, any layout | Plain "
                 "weights | oneDNN, NCHW |\n|---|---|---|---|---|---|\n";
    compareConvolutions("Winograd", {1, 64, 64}, {.in = 56, .size = 3});
    compareConvolutions("Winograd", {1, 256, 256}, {.in = 14, .size = 3});
    compareConvolutions("patches", {1, 3, 64}, {.in = 224, .size = 7, .stride = 2});
    compareConvolutions("patches", {1, 128, 256}, {.in = 28, .size = 3, .stride = 2});
    compareConvolutions("pointwise", {1, 96, 576}, {.in = 14});
    compareConvolutions("depthwise", {144, 1, 1}, {.in = 56, .size = 3});
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
