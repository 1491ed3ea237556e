// Runs ops for check_numpy.py. Each line of input is "OP LAYOUT FILE.npz NUMBER...". The file has
// the operands "0", "1" and so on, and gets the results in their place. The answer is a line with
// the message of any error.

#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <nd/nd.hpp>

namespace {

using namespace nd;
using namespace nd::linalg;
using Arrays = std::vector<NDArray>;

struct Call {
    Arrays x;
    std::vector<double> numbers;

    std::int64_t operator[](std::size_t i) const {
        return static_cast<std::int64_t>(numbers.at(i));
    }

    template <class Enum>
    Enum as(std::size_t i) const {
        return static_cast<Enum>((*this)[i]);
    }

    /// The numbers from this one on.
    Axes axes(std::size_t first) const {
        Axes list;
        for (std::size_t i = first; i < numbers.size(); ++i) {
            list.append((*this)[i]);
        }
        return list;
    }

    fft::Options line() const {
        return {(*this)[0] > 0 ? std::optional<Index>{(*this)[0]} : std::nullopt, (*this)[1],
                as<fft::Norm>(2)};
    }

    fft::AxesOptions grid() const { return {.axes = axes(1), .norm = as<fft::Norm>(0)}; }

    std::string equation() const {
        const std::vector<std::uint8_t> letters = x.back().toVector<std::uint8_t>();
        return {letters.begin(), letters.end()};
    }
};

using Ops = std::map<std::string, std::function<Arrays(const Call&)>>;

// clang-format off
#define OP(name, ...) {#name, [](const Call& c) { [[maybe_unused]] const Arrays& x = c.x; return Arrays{__VA_ARGS__}; }}
#define UNARY(name) OP(name, name(x[0]))
#define BINARY(name) OP(name, name(x[0], x[1]))
#define REDUCTION(name) OP(name, name(x[0], c.axes(1), c.as<KeepDims>(0)))
#define LINE(name) OP(name, fft::name(x[0], c.line()))
#define GRID(name) OP(name, fft::name(x[0], c.grid()))

Ops elementwiseOps() {
    return {
        UNARY(negative), UNARY(abs), UNARY(sign), UNARY(square), UNARY(round), UNARY(sqrt), UNARY(exp), UNARY(exp2),
        UNARY(expm1), UNARY(log), UNARY(log1p), UNARY(log2), UNARY(log10), UNARY(sin), UNARY(cos), UNARY(tan),
        UNARY(arcsin), UNARY(arccos), UNARY(arctan), UNARY(sinh), UNARY(cosh), UNARY(tanh), UNARY(arcsinh),
        UNARY(arccosh), UNARY(arctanh), UNARY(cbrt), UNARY(isNan), UNARY(isInf), UNARY(isFinite), UNARY(signbit),
        UNARY(real), UNARY(imag), UNARY(conj), UNARY(angle), UNARY(nanToNum), UNARY(positive), UNARY(bitwiseNot),
        BINARY(add), BINARY(subtract), BINARY(multiply), BINARY(divide), BINARY(floorDivide), BINARY(remainder),
        BINARY(fmod), BINARY(power), BINARY(maximum), BINARY(equal), BINARY(notEqual), BINARY(less),
        BINARY(greaterEqual), BINARY(hypot), BINARY(logaddexp), BINARY(copysign), BINARY(nextafter), BINARY(isClose),
        BINARY(arctan2), BINARY(minimum), BINARY(leftShift), BINARY(rightShift), BINARY(bitwiseXor),
    };
}

Ops arrayOps() {
    return {
        REDUCTION(sum), REDUCTION(prod), REDUCTION(mean), REDUCTION(var), REDUCTION(stddev), REDUCTION(min),
        REDUCTION(max), REDUCTION(argmin), REDUCTION(argmax), REDUCTION(any), REDUCTION(all), REDUCTION(countNonzero),
        REDUCTION(median), REDUCTION(nansum), REDUCTION(nanprod), REDUCTION(nanmean), REDUCTION(nanvar),
        REDUCTION(nanstd), REDUCTION(nanmin), REDUCTION(nanmax), REDUCTION(nanargmin), REDUCTION(nanargmax),
        REDUCTION(nanmedian),
        OP(quantile, quantile(x[0], x[1], c.axes(1), KeepDims::No, c.as<QuantileMethod>(0))),
        OP(nanquantile, nanquantile(x[0], x[1], c.axes(1), KeepDims::No, c.as<QuantileMethod>(0))),
        OP(cumsum, cumsum(x[0], c[0], c.as<Initial>(1))), OP(cumprod, cumprod(x[0], c[0], c.as<Initial>(1))),
        OP(diff, diff(x[0], c[0], c[1])), OP(sort, sort(x[0], c[0])), OP(take, take(x[0], x[1], c[0])),
        OP(concatenate, concatenate(x, c[0])), OP(repeat, repeat(x[0], x[1], c[0])), OP(diag, diag(x[0], c[0])),
        OP(roll, roll(x[0], c[0])), OP(place, place(x[0], x[1], x[2])), OP(meshgrid, meshgrid(x, c.as<GridOrder>(0))),
        OP(assignAt, (assignAt(x[0], {x[1], x[2]}, x[3]), x[0])), OP(addAt, addAt(x[0], {x[1], x[2]}, x[3])),
        OP(searchsorted, searchsorted(x[0], x[1], c.as<Side>(0))), BINARY(isin), OP(interp, interp(x[0], x[1], x[2])),
        OP(unique, unique(x[0]).values, unique(x[0]).indices, unique(x[0]).inverse, unique(x[0]).counts),
        OP(histogram, histogram(x[0], c[0]).counts, histogram(x[0], c[0]).edges), OP(bincount, bincount(x[0], x[1], c[0])),
        UNARY(cov), UNARY(corrcoef), OP(average, average(x[0], x[1], c.axes(0))),
        BINARY(matmul), BINARY(kron), OP(vecdot, vecdot(x[0], x[1], c[0])), OP(tensordot, tensordot(x[0], x[1], c[0])),
        BINARY(inner), BINARY(polyval), OP(vander, vander(x[0], c[0])), OP(lexsort, lexsort(x)), OP(hstack, hstack(x)),
        OP(vstack, vstack(x)), OP(convolve, convolve(x[0], x[1], c.as<Overlap>(0))),
        OP(correlate, correlate(x[0], x[1], c.as<Overlap>(0))), OP(joinedDiff, diff(x[0], c[0], c[1], x[1], x[2])),
        OP(sorter, searchsorted(x[0], x[1], Side::Left, x[2])), OP(flatRepeat, repeat(x[0], c[0])),
        OP(rollAxes, roll(x[0], {c[0], c[1]}, c.axes(2))), OP(moveAxis, moveAxis(x[0], {c[0], c[1]}, c.axes(2))),
        OP(linspace, linspace(-1, 3, c[0], c.as<Endpoint>(1), DType::Float64)),
        OP(einsum, einsum(c.equation(), {x.data(), x.size() - 1})),
    };
}

Ops linearOps() {
    return {
        OP(cholesky, cholesky(x[0], c.as<Triangle>(0))), OP(lu, lu(x[0]).permutation, lu(x[0]).l, lu(x[0]).u),
        OP(qr, qr(x[0], c.as<Factors>(0)).q, qr(x[0], c.as<Factors>(0)).r),
        OP(svd, svd(x[0], c.as<Factors>(0)).u, svd(x[0], c.as<Factors>(0)).s, svd(x[0], c.as<Factors>(0)).vh),
        OP(eigh, eigh(x[0], c.as<Triangle>(0)).values, eigh(x[0], c.as<Triangle>(0)).vectors),
        OP(eig, eig(x[0]).values, eig(x[0]).vectors), UNARY(svdvals), UNARY(eigvalsh), UNARY(eigvals), UNARY(inv),
        UNARY(pinv), UNARY(matrixRank), UNARY(det), UNARY(cond), BINARY(solve), OP(lstsq, lstsq(x[0], x[1]).solution), BINARY(cross),
        OP(solveTriangular, solveTriangular(x[0], x[1], c.as<Triangle>(0), c.as<Diagonal>(1))),
        OP(slogdet, slogdet(x[0]).sign, slogdet(x[0]).logAbsDet), OP(matrixPower, matrixPower(x[0], c[0])),
        OP(trace, trace(x[0], c[0])), OP(matrixNorm, matrixNorm(x[0], c.as<MatrixNorm>(0))),
        OP(vectorNorm, vectorNorm(x[0], x[1].item<double>(), c.axes(0))),
        LINE(fft), LINE(ifft), LINE(rfft), LINE(irfft), LINE(hfft), LINE(ihfft), GRID(fftn), GRID(ifftn), GRID(rfftn),
        GRID(irfftn), OP(fftshift, fft::fftshift(x[0]), fft::ifftshift(x[0])),
        OP(fftfreq, fft::fftfreq(c[0], 0.25, DType::Float64), fft::rfftfreq(c[0], 0.25, DType::Float64)),
    };
}
// clang-format on

/// The same values, compact, in column-major order, or backward with gaps.
NDArray laidOut(const NDArray& x, int layout) {
    if (layout == 0 || x.ndim() == 0) {
        return x;
    }
    return layout == 1 ? transpose(transpose(x).dup())
                       : flip(stack({flip(x), flip(x)}, -1)(ellipsis, 1));
}

}  // namespace

int main() try {
    Ops ops = elementwiseOps();
    ops.merge(arrayOps());
    ops.merge(linearOps());
    for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
        std::istringstream words{line};
        std::string op;
        std::string file;
        int layout = 0;
        words >> op >> layout >> file;
        Call call{.numbers = {std::istream_iterator<double>{words}, {}}};
        for (const auto& [name, x] : loadAll(file)) {
            call.x.push_back(laidOut(x, layout));
        }
        try {
            std::map<std::string, NDArray> results;
            for (const NDArray& result : ops.at(op)(call)) {
                results.emplace(std::to_string(results.size()), result);
            }
            saveAll(file, results);
        } catch (const Error& error) {
            std::cout << error.what();
        }
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
