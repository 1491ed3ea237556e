#include "device/simulator/libraries.hpp"

#include <cblas.h>

#include <algorithm>
#include <cstring>

#include <nd/error.hpp>

#include "device/simulator/launch.hpp"

namespace nd::test::simulator {

using namespace detail;
using namespace detail::cuda;

namespace {

void require(bool holds, const char* rule) {
    if (!holds) {
        throw Error{std::string{"a simulated library refused a call: "} + rule};
    }
}

/// A library leaves anything in its work area. A little of it is enough to show an overlap.
void scribble(std::byte* work, std::size_t bytes) {
    std::byte* const data = translate(work, bytes, deviceAlignment);
    for (std::size_t offset = 0; offset < bytes; offset += 4096) {
        std::memset(data + offset, 0xff, std::min<std::size_t>(256, bytes - offset));
    }
}

template <class T>
T* matrixOf(const BlasMatrices& x, int number, int rows, int columns) {
    const std::int64_t length = x.transposed ? columns : rows;
    const std::int64_t lines = x.transposed ? rows : columns;
    require(x.leading >= length && x.step >= 0, "a leading dimension or a step is too small");
    const auto count = static_cast<std::size_t>((lines - 1) * x.leading + length);
    return reinterpret_cast<T*>(
        translate(reinterpret_cast<T*>(x.data) + number * x.step, count * sizeof(T), sizeof(T)));
}

template <class T, auto gemm>
void multiplyAs(const Gemm& call) {
    const auto how = [](const BlasMatrices& x) { return x.transposed ? CblasTrans : CblasNoTrans; };
    for (int number = 0; number < call.batch; ++number) {
        gemm(CblasColMajor, how(call.a), how(call.b), call.m, call.n, call.k, 1,
             matrixOf<T>(call.a, number, call.m, call.k), call.a.leading,
             matrixOf<T>(call.b, number, call.k, call.n), call.b.leading, call.accumulate ? 1 : 0,
             matrixOf<T>(call.c, number, call.m, call.n), call.c.leading);
    }
}

}  // namespace

void multiply(const Gemm& call) {
    require(std::min({call.batch, call.m, call.n, call.k}) > 0, "a size is zero");
    require(!call.c.transposed, "the result is transposed");
    scribble(call.work, Gemm::workBytes);
    call.dtype == DType::Float32 ? multiplyAs<float, cblas_sgemm>(call)
                                 : multiplyAs<double, cblas_dgemm>(call);
}

void convolve(const KernelStream& stream, ConvolutionCall call, ChannelOrder order,
              Scratch& scratch) {
    for (WindowAxis& axis : call.shape.window.axes) {
        axis.after = axis.before;
        require(axis.out > 0 && axis.wholeWindows() == axis.out, "the output has another size");
    }
    for (const void* const data : {call.in, call.weights, call.out}) {
        require(reinterpret_cast<std::uintptr_t>(data) % 16 == 0, "an address is misaligned");
    }
    constexpr std::size_t workBytes = 10'000;
    submit(stream, [work = takeAligned(scratch, workBytes)] { scribble(work, workBytes); });
    convolveDirectly(stream, call, order);
}

}  // namespace nd::test::simulator
