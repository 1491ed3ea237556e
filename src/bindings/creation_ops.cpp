#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/creation.hpp>

#include "bindings/op.hpp"

namespace nd::bindings {
namespace {

template <NDArray (*make)(const Shape&, DType, Device)>
NDArray shaped(const Shape& shape, Maybe<DType> dtype, Device device) {
    return make(shape, dtype.value_or(DType::Float32), device);
}

template <NDArray (*make)(const Shape&, DType, Device)>
NDArray like(In x, Maybe<DType> dtype, Maybe<Device> device) {
    return make(x.shape(), dtype.value_or(x.dtype()), device.value_or(x.device()));
}

NDArray spaced(Scalar start, Scalar stop, Index count, Maybe<DType> dtype, Device device,
               bool hasEndpoint) {
    const DType result = dtype.value_or(
        isComplex(start.dtype()) || isComplex(stop.dtype()) ? DType::Complex64 : DType::Float32);
    const auto part = [&](double from, double to) {
        return linspace(from, to, count, hasEndpoint ? Endpoint::Included : Endpoint::Excluded,
                        realType(result), device);
    };
    const NDArray reals = part(start.asDouble(), stop.asDouble());
    return isComplex(result) || start.imag() != 0 || stop.imag() != 0
               ? astype(makeComplex(reals, part(start.imag(), stop.imag())), result)
               : reals;
}

/// For the distributions that take one or two numbers.
template <auto draw, class... Numbers>
NDArray drawn(Generator& generator, const Shape& shape, Numbers... numbers, Maybe<DType> dtype,
              Device device) {
    return (generator.*draw)(shape, numbers..., dtype.value_or(DType::Float32), device);
}

template <auto draw>
constexpr NDArray (*withOne)(Generator&, const Shape&, double, Maybe<DType>,
                             Device) = drawn<draw, double>;

template <auto draw>
constexpr NDArray (*withTwo)(Generator&, const Shape&, double, double, Maybe<DType>,
                             Device) = drawn<draw, double, double>;

}  // namespace

// clang-format off
std::vector<Op> creationOps() {
    constexpr Text ofShape = "shape, *, dtype=None, device=None";
    constexpr Text ofModel = "x, /, *, dtype=None, device=None";
    return {
        {"empty", ofShape, "An array whose elements are whatever its memory held.", shaped<empty>},
        {"zeros", ofShape, "An array of zeros, by default float32.", shaped<zeros>},
        {"ones", ofShape, "An array of ones, by default float32.", shaped<ones>},
        {"empty_like", ofModel, "As empty, in the shape of x.", like<empty>},
        {"zeros_like", ofModel, "Zeros in the shape of x.", like<zeros>},
        {"ones_like", ofModel, "Ones in the shape of x.", like<ones>},
        {"full", "shape, fill_value, *, dtype=None, device=None", "An array of one value.",
         [](const Shape& shape, Scalar value, Maybe<DType> dtype, Device device) {
             return full(shape, value, dtype.value_or(defaultDTypeFor(value.dtype())), device);
         }},
        {"full_like", "x, /, fill_value, *, dtype=None, device=None", "One value in the shape of x.",
         [](In x, Scalar value, Maybe<DType> dtype, Maybe<Device> device) {
             return full(x.shape(), value, dtype.value_or(x.dtype()), device.value_or(x.device()));
         }},
        {"arange", "start, /, stop=None, step=1, *, dtype=None, device=None",
         "The numbers from start up to but without stop. One number alone is the stop.",
         [](Scalar start, Maybe<Scalar> stop, Scalar step, Maybe<DType> dtype, Device device) {
             const NDArray all = stop ? arange(start, *stop, step, device) : arange(0, start, step, device);
             return astype(all, dtype.value_or(defaultDTypeFor(all.dtype())));
         }},
        {"linspace", "start, stop, /, num, *, dtype=None, device=None, endpoint=True", "Evenly spaced numbers.", spaced},
        {"eye", "n_rows, n_cols=None, /, *, k=0, dtype=None, device=None", "Ones on the diagonal that is k above the main one.",
         [](Index rows, Maybe<Index> columns, Index k, Maybe<DType> dtype, Device device) {
             return eye(rows, columns.value_or(rows), k, dtype.value_or(DType::Float32), device);
         }},
        {"meshgrid", "*arrays, indexing='xy' -> list", "For each vector, its element at each point of the grid that they span.",
         [](ArrayList arrays, Text order) { return meshgrid(arrays, choose<GridOrder>("meshgrid: indexing", order, {"xy", "ij"})); }},
        {"tril", "x, /, *, k=0", "Zeroes what lies above the diagonal k of the last two axes.", tril},
        {"triu", "x, /, *, k=0", "Zeroes what lies below the diagonal k of the last two axes.", triu},
        {"diag", "x, /, *, k=0", "For a vector, the matrix with it as the diagonal k. For a matrix, that diagonal.", diag},
        {"astype", "x, dtype, /, *, copy=True, device=None", "Converts the elements. Floats are clamped to an integer's range.",
         [](In x, DType dtype, bool copies, Maybe<Device> device) {
             const Device place = device.value_or(x.device());
             return copies && dtype == x.dtype() && place == x.device() ? x.dup() : astype(x, dtype).to(place);
         }},

        {"Generator.uniform", "self, /, shape, low=0.0, high=1.0, *, dtype=None, device=None", "Uniform in [low, high).", withTwo<&Generator::uniform>},
        {"Generator.normal", "self, /, shape, mean=0.0, stddev=1.0, *, dtype=None, device=None", "The normal distribution.", withTwo<&Generator::normal>},
        {"Generator.lognormal", "self, /, shape, mean=0.0, sigma=1.0, *, dtype=None, device=None", "The exponential of a normal draw.", withTwo<&Generator::lognormal>},
        {"Generator.laplace", "self, /, shape, location=0.0, scale=1.0, *, dtype=None, device=None", "Laplace's distribution.", withTwo<&Generator::laplace>},
        {"Generator.gumbel", "self, /, shape, location=0.0, scale=1.0, *, dtype=None, device=None", "Gumbel's distribution.", withTwo<&Generator::gumbel>},
        {"Generator.gamma", "self, /, shape, k, scale=1.0, *, dtype=None, device=None", "The gamma distribution.", withTwo<&Generator::gamma>},
        {"Generator.beta", "self, /, shape, a, b, *, dtype=None, device=None", "The beta distribution.", withTwo<&Generator::beta>},
        {"Generator.exponential", "self, /, shape, scale=1.0, *, dtype=None, device=None", "The exponential distribution.", withOne<&Generator::exponential>},
        {"Generator.standard_t", "self, /, shape, freedom, *, dtype=None, device=None", "Student's t distribution.", withOne<&Generator::standardT>},
        {"Generator.integers", "self, /, shape, low, high, *, dtype=None, device=None", "Uniform among the integers in [low, high).",
         [](Generator& self, const Shape& shape, Index low, Index high, Maybe<DType> dtype, Device device) {
             return self.integers(shape, low, high, dtype.value_or(DType::Int64), device);
         }},
        {"Generator.bernoulli", "self, /, shape, p=0.5, *, device=None", "Bool, which is true with the probability p.",
         [](Generator& self, const Shape& shape, double p, Device device) { return self.bernoulli(shape, p, device); }},
        {"Generator.poisson", "self, /, shape, mean, *, device=None", "Poisson's distribution, as int64.",
         [](Generator& self, const Shape& shape, double mean, Device device) { return self.poisson(shape, mean, device); }},
        {"Generator.binomial", "self, /, shape, trials, p, *, device=None", "The binomial distribution, as int64.",
         [](Generator& self, const Shape& shape, Index trials, double p, Device device) { return self.binomial(shape, trials, p, device); }},
        {"Generator.permutation", "self, /, count, *, device=None", "The numbers from 0 to count - 1 in random order.",
         [](Generator& self, Index count, Device device) { return self.permutation(count, device); }},
        {"Generator.choice", "self, /, x, shape, *, replace=True", "Slices along the first axis of x, all equally likely.",
         [](Generator& self, In x, const Shape& shape, bool replaces) { return self.choice(x, shape, replaces ? Replace::Yes : Replace::No); }},
        {"Generator.categorical", "self, /, logits", "A position along the last axis, drawn from the softmax of the logits.",
         [](Generator& self, In logits) { return self.categorical(logits); }},
    };
}
// clang-format on

}  // namespace nd::bindings
