#include "cpu/matmul/matmul.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/matmul_library.hpp"
#include "cpu/narrow/narrow_product.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// Adds the bias to the output, or writes it there (or zeros) if nothing is to be kept.
template <class T>
void applyBias(const Product<T>& product) {
    for (std::int64_t i = 0; i < product.rows; ++i) {
        T* out = product.out + i * product.outStride;
        if (!product.accumulate) {
            std::fill_n(out, product.columns, T{0});
        }
        for (std::int64_t j = 0; product.bias != nullptr && j < product.columns; ++j) {
            out[j] += product.bias[j];
        }
    }
}

void gemm(GemmMethod /*method*/, const Product<std::uint64_t>& product) {
    // A block of `b` takes 32 KB, and stays in cache for all the rows whatever its layout.
    constexpr std::int64_t side = 64;
    applyBias(product);
    for (std::int64_t first = 0; first < product.columns; first += side) {
        const auto band = product.withColumns({first, std::min(first + side, product.columns)});
        for (std::int64_t start = 0; start < band.depth; start += side) {
            const auto block = band.withDepth({start, std::min(start + side, band.depth)});
            for (std::int64_t i = 0; i < block.rows; ++i) {
                for (std::int64_t j = 0; j < block.columns; ++j) {
                    std::uint64_t sum = 0;
                    for (std::int64_t k = 0; k < block.depth; ++k) {
                        sum += *block.a.at(i, k) * *block.b.at(k, j);
                    }
                    block.out[i * block.outStride + j] += sum;
                }
            }
        }
    }
}

/// The products of a call.
template <class T>
class Batch {
public:
    explicit Batch(const MatmulCall& call) : call_(call), rank_(call.batch.size()) {
        const std::int64_t* a = call.a.strides + rank_;
        const std::int64_t* b = call.b.strides + rank_;
        first_ = {.rows = call.rows,
                  .columns = call.columns,
                  .depth = call.depth,
                  .a = {static_cast<const T*>(call.a.data), a[0], a[1]},
                  .b = {static_cast<const T*>(call.b.data), b[0], b[1]},
                  .out = static_cast<T*>(call.out.data),
                  .outStride = call.columns,
                  .bias = static_cast<const T*>(call.bias),
                  .accumulate = call.accumulate};
        while (rank_ > 0 && foldIntoRows(rank_ - 1)) {
            --rank_;
        }
        for (const std::int64_t extent : call.batch.first(rank_)) {
            size_ *= extent;
        }
    }

    std::int64_t size() const { return size_; }
    const Product<T>& front() const { return first_; }

    Product<T> operator[](std::int64_t index) const {
        Product<T> product = first_;
        product.out += index * product.rows * product.columns;
        std::int64_t aOffset = 0;
        std::int64_t bOffset = 0;
        for (std::size_t axis = rank_; axis-- > 0;) {
            const std::int64_t position = index % call_.batch[axis];
            index /= call_.batch[axis];
            aOffset += position * call_.a.strides[axis];
            bOffset += position * call_.b.strides[axis];
        }
        product.a.data += aOffset;
        product.b.data += bOffset;
        return product;
    }

private:
    /// Products that share `b`, and whose rows of `a` are evenly spaced, are one taller product.
    bool foldIntoRows(std::size_t axis) {
        const std::int64_t extent = call_.batch[axis];
        const std::int64_t stride = call_.a.strides[axis];
        if (extent == 1) {
            return true;
        }
        if (call_.b.strides[axis] != 0 ||
            (first_.rows != 1 && stride != first_.rows * first_.a.rowStride)) {
            return false;
        }
        first_.a.rowStride = first_.rows == 1 ? stride : first_.a.rowStride;
        first_.rows *= extent;
        return true;
    }

    const MatmulCall& call_;
    std::size_t rank_;
    std::int64_t size_ = 1;
    Product<T> first_;
};

/// Turns a matrix times a vector into a vector times a matrix, whose output can fill SIMD lanes.
/// The memory of the output is the same, but the bias is no longer one for each column.
template <class T>
Product<T> asRowTimesMatrix(const Product<T>& product) {
    const bool biased = product.bias != nullptr;
    if (biased) {
        std::transform(product.out, product.out + product.rows, product.out,
                       [bias = *product.bias, adds = product.accumulate](T held) {
                           return (adds ? held : T{0}) + bias;
                       });
    }
    return {.rows = 1,
            .columns = product.rows,
            .depth = product.depth,
            .a = product.b.transposed(),
            .b = product.a.transposed(),
            .out = product.out,
            .outStride = product.rows,
            .accumulate = product.accumulate || biased};
}

/// Cuts the output into a grid with a cell for each member of the team.
template <class T>
void matmulInGrid(GemmMethod method, const Product<T>& product, const Team& team) {
    constexpr std::int64_t rowUnit = 2;
    constexpr std::int64_t columnUnit = elementsIn<T>(64);  // threads share no line of the output
    const Grid grid{product.rows, rowUnit, product.columns, columnUnit, team.size()};
    team.run([&](int member) {
        const auto [rows, columns] = grid.cell(member);
        if (rows.size() > 0 && columns.size() > 0) {
            gemm(method, product.part(rows, columns));
        }
    });
}

template <class T>
void matmulInTeam(const Product<T>& product, const Team& team) {
    if (product.columns == 1 && product.rows > 1) {
        matmulInTeam(asRowTimesMatrix(product), team);
        return;
    }
    const GemmMethod method = chooseGemmMethod(product);
    if (team.size() == 1) {
        gemm(method, product);
    } else {
        matmulInGrid(method, product, team);
    }
}

template <class T>
std::int64_t threadsFor(const Product<T>& product, std::int64_t count) {
    return threadsForProducts(count, product.rows, product.columns, product.depth);
}

template <class T>
void matmulOnOwnKernel(const Batch<T>& batch) {
    const Team team{threadsFor(batch.front(), batch.size())};
    // Whole products are the cheapest unit to share, as long as they come out about even.
    const bool shareWhole = team.size() > 1 && (batch.size() % team.size() == 0 ||
                                                batch.size() >= 4 * std::int64_t{team.size()} ||
                                                threadsFor(batch.front(), 1) < 2);
    if (shareWhole) {
        team.share(batch.size(), [&](std::int64_t begin, std::int64_t end, int /*member*/) {
            const Team alone{1};
            for (std::int64_t index = begin; index < end; ++index) {
                matmulInTeam(batch[index], alone);
            }
        });
    } else if (batch.size() == 1) {
        matmulInTeam(batch.front(), team);
    } else {
        for (std::int64_t index = 0; index < batch.size(); ++index) {
            matmulInTeam(batch[index], team);
        }
    }
}

template <class T>
void matmulBatch(MatmulRoute route, const MatmulCall& call) {
    if (call.rows == 0 || call.columns == 0 || std::ranges::count(call.batch, 0) > 0) {
        return;
    }
    const Batch<T> batch{call};
    if (call.depth == 0) {
        Product<T> all = batch.front();
        all.rows *= batch.size();
        applyBias(all);
    } else if (route == MatmulRoute::Own) {
        matmulOnOwnKernel(batch);
    } else if constexpr (std::is_floating_point_v<T>) {
        for (std::int64_t index = 0; index < batch.size(); ++index) {
            Product<T> product = batch[index];
            if (!matmulInLibrary(route, product)) {
                matmulInTeam(product, Team{threadsFor(product, 1)});
            } else if (product.bias != nullptr) {
                product.accumulate = true;
                applyBias(product);
            }
        }
    }
}

}  // namespace

void matmulBy(MatmulRoute route, const MatmulCall& call) {
    if (call.out.dtype == DType::Float32) {
        matmulBatch<float>(route, call);
    } else if (call.out.dtype == DType::Float64) {
        matmulBatch<double>(route, call);
    } else {
        matmulBatch<Wrapping<std::int64_t>>(MatmulRoute::Own, call);
    }
}

void matmul(const MatmulCall& call, Scratch& scratch) {
    if (call.isNarrow() && std::min({call.rows, call.columns, call.depth}) > 0 &&
        std::ranges::count(call.batch, 0) == 0) {
        matmulNarrow(call, scratch);
        return;
    }
    const bool large = !isSolo && isLargeProduct(call.rows, call.columns, call.depth);
    matmulBy(large ? routeForLarge(call.out.dtype, blasFacts()) : MatmulRoute::Own, call);
}

}  // namespace nd::detail::cpu
