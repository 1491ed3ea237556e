// Convolution of planar images, and its gradients. A stretch of an image is unfolded into a matrix
// with a row for each input channel and tap, and the rest is a matrix product.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cpu/convolution/window.hpp"
#include "cpu/elementwise/row_map.hpp"
#include "cpu/kernels.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/narrow/narrow_product.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// Output pixels of one row for which one tap meets the input.
struct Run {
    std::int64_t out;  ///< the first, counted from the start of the stretch
    std::int64_t in;   ///< the pixel that it reads
    std::int64_t count;
};

template <class Visit>
void forEachRun(const Window& window, Interval pixels, std::int64_t tap, const Visit& visit) {
    const auto& [depth, height, width] = window.axes;
    const std::int64_t z = tap / width.size / height.size * depth.dilation - depth.before;
    const std::int64_t y = tap / width.size % height.size * height.dilation - height.before;
    const std::int64_t x = tap % width.size * width.dilation - width.before;
    const Interval across = stepsWithin(x, width.stride, width.out, width.in);
    for (std::int64_t row = pixels.begin / width.out; row * width.out < pixels.end; ++row) {
        const std::int64_t plane = row / height.out * depth.stride + z;
        const std::int64_t line = row % height.out * height.stride + y;
        const std::int64_t start = row * width.out;
        const std::int64_t begin = std::max(across.begin, pixels.begin - start);
        const std::int64_t end = std::min(across.end, pixels.end - start);
        if (plane >= 0 && plane < depth.in && line >= 0 && line < height.in && begin < end) {
            visit(Run{start + begin - pixels.begin,
                      (plane * height.in + line) * width.in + begin * width.stride + x,
                      end - begin});
        }
    }
}

/// Most runs are too short to repay a call of memcpy. The last piece overlaps the others.
template <class T>
[[gnu::always_inline]] inline void copyRun(const T* from, std::int64_t count, T* to) {
    constexpr std::int64_t piece = elementsIn<T>(16);
    if (count > 8 * piece) {
        std::copy_n(from, count, to);
    } else if (count >= piece) {
        for (std::int64_t i = 0; i < count; i += piece) {
            const std::int64_t at = std::min(i, count - piece);
            std::memcpy(to + at, from + at, piece * sizeof(T));
        }
    } else if (count > 0) {
        to[0] = from[0];
        to[count / 2] = from[count / 2];
        to[count - 1] = from[count - 1];
    }
}

template <class T>
class Convolution {
public:
    explicit Convolution(const ConvolutionCall& call)
        : call_(call),
          shape_(call.shape),
          taps_(shape_.window.taps()),
          depth_(shape_.inputs * taps_),
          inPixels_(shape_.window.inPixels()),
          outPixels_(shape_.window.outPixels()),
          stretch_(std::min(outPixels_, longestStretch(depth_))),
          workSize_(isNarrow() ? narrowWorkSize() : 0) {}

    void run(Scratch& scratch) const {
        const std::int64_t planes = call_.images * shape_.groups;
        const std::int64_t stretches = partsOf(outPixels_, stretch_);
        const std::int64_t wanted = threadsForProducts(planes, shape_.outputs, outPixels_, depth_);
        if (call_.pass == ConvolutionPass::WeightGradient) {
            sumWeightGradients(std::clamp<std::int64_t>(call_.images, 1, plannedThreads(wanted)),
                               scratch);
            return;
        }
        // Stretches overlap in the input, so the gradient of an image is one thread's.
        const bool forward = call_.pass == ConvolutionPass::Output;
        const std::int64_t items = forward ? planes * stretches : planes;
        const Team team{std::min(wanted, items)};
        T* const matrices = takeElements<T>(scratch, team.size() * matrixSize());
        if (matrices == nullptr) {
            return;
        }
        team.share(items, [&](std::int64_t begin, std::int64_t end, int member) {
            T* const matrix = matrices + member * matrixSize();
            for (std::int64_t i = begin; i < end; ++i) {
                if (forward) {
                    computeOutput(i / stretches, stretchAt(i % stretches * stretch_), matrix);
                } else {
                    computeInputGradient(i, matrix);
                }
            }
        });
    }

private:
    /// The unfolded matrix should stay in the level-2 cache. An odd number of cache lines to a row
    /// spreads its columns over the sets.
    static std::int64_t longestStretch(std::int64_t depth) {
        constexpr std::int64_t line = elementsIn<T>(64);
        return (std::clamp<std::int64_t>(elementsIn<T>(256 << 10) / depth / line, 5, 63) | 1) *
               line;
    }

    bool isNarrow() const { return std::is_same_v<T, float> && call_.operands != DType::Float32; }

    std::int64_t narrowWorkSize() const {
        if (call_.pass == ConvolutionPass::Output) {
            return narrowWorkFloats(shape_.outputs, stretch_, depth_);
        }
        return call_.pass == ConvolutionPass::InputGradient
                   ? narrowWorkFloats(depth_, stretch_, shape_.outputs)
                   : narrowWorkFloats(shape_.outputs, depth_, stretch_);
    }

    /// A thread's unfolded matrix, and after it the work area of a narrow product.
    std::int64_t matrixSize() const {
        return isNarrow() ? partsOf(depth_ * stretch_, 16) * 16 + workSize_ : depth_ * stretch_;
    }

    void multiply(const Product<T>& product, [[maybe_unused]] T* matrix) const {
        if constexpr (std::is_same_v<T, float>) {
            if (isNarrow()) {
                gemmNarrow(product, product.a, product.b, call_.operands,
                           matrix + matrixSize() - workSize_);
                return;
            }
        }
        gemm(product);
    }

    std::int64_t weightsOfGroup() const { return shape_.outputs * depth_; }
    Interval stretchAt(std::int64_t first) const {
        return {first, std::min(first + stretch_, outPixels_)};
    }

    // A plane is one group of one image.
    const T* in(std::int64_t plane) const {
        return static_cast<const T*>(call_.in) + plane * shape_.inputs * inPixels_;
    }
    const T* out(std::int64_t plane) const {
        return static_cast<const T*>(call_.out) + plane * shape_.outputs * outPixels_;
    }
    T* result() const { return static_cast<T*>(call_.result); }
    Matrix<T> weights(std::int64_t plane) const {
        return {static_cast<const T*>(call_.weights) + plane % shape_.groups * weightsOfGroup(),
                depth_, 1};
    }

    /// Calls `visit(pixels of the image, elements of the matrix, count)` for all that correspond,
    /// and zeroes the elements that stand for padding.
    ///
    /// Where rows of the input and the output are equally long, a tap only shifts the image. One
    /// long run then covers all rows, and the padding within it is blanked before or after.
    template <bool BlanksFirst, class Pixel, class Visit>
    void pair(Pixel* image, Interval pixels, T* matrix, const Visit& visit) const {
        const bool steps = shape_.window.axes.back().stride != 1;
        for (std::int64_t tap = 0; tap < taps_; ++tap) {
            const auto forEachChannel = [&](const auto& body) {
                for (std::int64_t c = 0; c < shape_.inputs; ++c) {
                    body(image + c * inPixels_, matrix + (c * taps_ + tap) * stretch_);
                }
            };
            const auto blankPadding = [&] {
                std::int64_t done = 0;
                const auto blankUpTo = [&](Run run) {
                    for (; done < run.out; ++done) {
                        forEachChannel([done](Pixel* /*from*/, T* row) { row[done] = 0; });
                    }
                    done += run.count;
                };
                forEachRun(shape_.window, pixels, tap, blankUpTo);
                blankUpTo({pixels.size(), 0, 0});
            };
            if (BlanksFirst) {
                blankPadding();
            }
            Run joined{};
            const auto flush = [&] {
                forEachChannel([&](Pixel* from, T* row) {
                    visit(from + joined.in, row + joined.out, joined.count);
                });
            };
            forEachRun(shape_.window, pixels, tap, [&](Run run) {
                if (!steps && joined.count > 0 && run.in - joined.in == run.out - joined.out) {
                    joined.count = run.out + run.count - joined.out;
                } else {
                    flush();
                    joined = run;
                }
            });
            flush();
            if (!BlanksFirst) {
                blankPadding();
            }
        }
    }

    Matrix<T> unfold(std::int64_t plane, Interval pixels, T* matrix) const {
        if (isPointwise(shape_.window)) {
            return {in(plane) + pixels.begin, inPixels_, 1};
        }
        const std::int64_t step = shape_.window.axes.back().stride;
        pair<false>(in(plane), pixels, matrix, [step](const T* from, T* to, std::int64_t count) {
            if (step == 1) {
                copyRun(from, count, to);
            }
            for (std::int64_t i = 0; step != 1 && i < count; ++i) {
                to[i] = from[i * step];
            }
        });
        return {matrix, stretch_, 1};
    }

    void computeOutput(std::int64_t plane, Interval pixels, T* matrix) const {
        T* const first = result() + plane * shape_.outputs * outPixels_ + pixels.begin;
        const T* const bias = static_cast<const T*>(call_.bias);

        multiply({.rows = shape_.outputs,
                  .columns = pixels.size(),
                  .depth = depth_,
                  .a = weights(plane),
                  .b = unfold(plane, pixels, matrix),
                  .out = first,
                  .outStride = outPixels_},
                 matrix);
        for (std::int64_t c = 0; bias != nullptr && c < shape_.outputs; ++c) {
            T value = bias[plane % shape_.groups * shape_.outputs + c];
            const Plane row = RowsOf<T>{first + c * outPixels_};
            add_({1, pixels.size()}, row, row, everywhere(value));
        }
    }

    void computeInputGradient(std::int64_t plane, T* matrix) const {
        const std::int64_t step = shape_.window.axes.back().stride;
        T* const image = result() + plane * shape_.inputs * inPixels_;
        std::fill_n(image, shape_.inputs * inPixels_, T{0});
        for (std::int64_t first = 0; first < outPixels_; first += stretch_) {
            multiply({.rows = depth_,
                      .columns = stretchAt(first).size(),
                      .depth = shape_.outputs,
                      .a = weights(plane).transposed(),
                      .b = {out(plane) + first, outPixels_, 1},
                      .out = matrix,
                      .outStride = stretch_},
                     matrix);
            pair<true>(
                image, stretchAt(first), matrix, [&](T* to, const T* from, std::int64_t count) {
                    const bool inVectors = step == 1 && count >= 32;
                    if (inVectors) {
                        add_({1, count}, RowsOf<T>{to}, RowsOf<T>{to}, RowsOf<const T>{from});
                    }
                    for (std::int64_t i = 0; !inVectors && i < count; ++i) {
                        to[i * step] += from[i];
                    }
                });
        }
    }

    void addWeightGradient(std::int64_t plane, T* matrix, T* sums) const {
        for (std::int64_t first = 0; first < outPixels_; first += stretch_) {
            multiply({.rows = shape_.outputs,
                      .columns = depth_,
                      .depth = stretchAt(first).size(),
                      .a = {out(plane) + first, outPixels_, 1},
                      .b = unfold(plane, stretchAt(first), matrix).transposed(),
                      .out = sums + plane % shape_.groups * weightsOfGroup(),
                      .outStride = depth_,
                      .accumulate = true},
                     matrix);
        }
    }

    /// Each part of the images has a sum of its own, so the result depends on `parts` alone.
    void sumWeightGradients(std::int64_t parts, Scratch& scratch) const {
        const std::int64_t size = shape_.groups * weightsOfGroup();
        T* const matrices = takeElements<T>(scratch, parts * matrixSize() + (parts - 1) * size);
        if (matrices == nullptr) {
            return;
        }
        T* const total = result();
        const auto sumsOf = [&](std::int64_t part) {
            return part == 0 ? total : matrices + parts * matrixSize() + (part - 1) * size;
        };
        Team{parts}.share(parts, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
            for (std::int64_t part = begin; part < end; ++part) {
                std::fill_n(sumsOf(part), size, T{0});
                const Interval planes =
                    partOf(call_.images * shape_.groups, shape_.groups, part, parts);
                for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
                    addWeightGradient(plane, matrices + part * matrixSize(), sumsOf(part));
                }
            }
        });
        for (std::int64_t part = 1; part < parts; ++part) {
            std::transform(total, total + size, sumsOf(part), total, std::plus{});
        }
    }

    const ConvolutionCall& call_;
    const ConvolutionShape& shape_;
    std::int64_t taps_;
    std::int64_t depth_;
    std::int64_t inPixels_;
    std::int64_t outPixels_;
    std::int64_t stretch_;
    std::int64_t workSize_;
    RowMap<T> add_{MapOp::Add};
};

}  // namespace

void convolve(const ConvolutionCall& call, Scratch& scratch) {
    if (call.dtype == DType::Float32) {
        Convolution<float>{call}.run(scratch);
    } else {
        Convolution<double>{call}.run(scratch);
    }
}

}  // namespace nd::detail::cpu
