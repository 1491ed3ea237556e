#include "ops/random.hpp"

#include <array>
#include <cmath>

#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>

#include "array/copy.hpp"
#include "array/tracer.hpp"
#include "autograd/footprint.hpp"
#include "autograd/pass.hpp"
#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

struct detail::GeneratorAccess {
    /// A backlog takes it back if it fails before it has got this far.
    static void skip(Generator& generator, std::uint64_t count) {
        Backlog* const backlog = Backlog::active();
        if (backlog != nullptr && generator.lifeline_ == nullptr) {
            generator.lifeline_ = std::make_shared<char>();
        }
        const std::uint64_t before =
            std::exchange(generator.position_, generator.position_ + count);
        if (backlog != nullptr) {
            backlog->noteAdvance(generator.lifeline_, generator.position_, before);
        }
    }
};

namespace {

/// Runs the call on the next part of the stream. An element takes one counter, whatever its type.
void draw(Generator& generator, const Backend& backend, RandomCall call) {
    if (activeTracer != nullptr) {
        activeTracer->refuse("Generator", "draws random numbers. Pass them as an input");
    }
    StreamPart part{generator.seed(), generator.position(), call.count};
    const bool isRepeated = Footprint::Run::repeatDraw(part);
    call.key = part.seed;
    call.counter = part.position;
    backend.random(call);
    GeneratorAccess::skip(generator, isRepeated ? 0 : static_cast<std::uint64_t>(call.count));
}

void drawInto(const char* op, Generator& generator, const NDArray& target, RandomCall call) {
    call.count = target.size();
    call.out = {writeData(op, target), target.dtype()};
    draw(generator, backendOf(target), call);
}

void checkFloating(const char* op, DType dtype) {
    if (!isFloating(dtype)) {
        fail("{}: the dtype must be floating, but is {}", op, dtype);
    }
}

double roundedTo(DType dtype, double value) noexcept {
    const auto single = static_cast<float>(value);
    switch (dtype) {
        case DType::Float16:
            return Float16{single};
        case DType::BFloat16:
            return BFloat16{single};
        case DType::Float32:
            return single;
        default:
            return value;
    }
}

RandomCall uniformCall(const char* op, DType dtype, double low, double high) {
    checkFloating(op, dtype);
    const RandomCall call{.low = roundedTo(dtype, low), .high = roundedTo(dtype, high)};
    if (low > high || !std::isfinite(roundedTo(computeType(dtype), call.high - call.low))) {
        fail("{}: [{}, {}) is not a range of {}", op, low, high, dtype);
    }
    return call;
}

constexpr RandomCall anyInt64{
    .distribution = Distribution::Integers, .first = INT64_MIN, .choices = UINT64_MAX};

}  // namespace

void detail::fillUniform(const char* op, Generator& generator, const NDArray& target, double low,
                         double high) {
    const DType dtype = target.dtype();
    const RandomCall call = uniformCall(op, dtype, low, high);
    if (dtype == computeType(dtype)) {
        drawInto(op, generator, target, call);
        return;
    }
    const NDArray wide = allocate(op, target.shape(), computeType(dtype), target.device());
    drawInto(op, generator, wide, call);
    copyInto(op, wide, target);
    // What rounds up to the end goes to the start, which gets only half its share by rounding.
    where(target < call.high, target, call.low, Out{target});
}

// With a slope of 1 where x is positive, backward is one product and needs no x.
NDArray detail::randomizedRelu(const char* op, Generator& generator, const NDArray& x, double low,
                               double high) {
    const DType dtype = computeType(floatingType(x.dtype()));
    RandomCall call = uniformCall(op, dtype, low, high);
    const NDArray in = compactAs(op, x, dtype);
    const NDArray slopes = allocateLike(op, in);
    NDArray y = allocateLike(op, in);
    call.x = readData(op, in);
    call.y = writeData(op, y);
    drawInto(op, generator, slopes, call);
    if (tracks(x)) {
        y = withGradient<Derivatives::All>(
            op, std::move(y), {x}, {slopes}, [](const Backward& backward) {
                backward.give(0, std::move(Pass::of(backward).gradient()) * backward.saved(0));
            });
    }
    return convert(op, y, floatingType(x.dtype()));
}

Generator& Generator::operator=(const Generator& other) noexcept {
    if (this != &other) {
        seed_ = other.seed_;
        position_ = other.position_;
    }
    return *this;
}

Generator Generator::split() {
    std::int64_t key = 0;
    RandomCall call = anyInt64;
    call.count = 1;
    call.out = {&key, DType::Int64};
    draw(*this, cpuBackend, call);
    return Generator{static_cast<std::uint64_t>(key)};
}

NDArray Generator::uniform(const Shape& shape, double low, double high, DType dtype,
                           Device device) {
    NDArray result = allocate("uniform", shape, dtype, device);
    fillUniform("uniform", *this, result, low, high);
    return result;
}

NDArray Generator::normal(const Shape& shape, double mean, double stddev, DType dtype,
                          Device device) {
    constexpr const char* op = "normal";
    checkFloating(op, dtype);
    if (!std::isfinite(mean) || !std::isfinite(stddev) || stddev < 0) {
        fail("{}: the mean must be finite and the deviation 0 or more, but they are {} and {}", op,
             mean, stddev);
    }
    const NDArray result = allocate(op, shape, computeType(dtype), device);
    drawInto(op, *this, result,
             {.distribution = Distribution::Normal, .mean = mean, .deviation = stddev});
    return convert(op, result, dtype);
}

NDArray Generator::integers(const Shape& shape, Index low, Index high, DType dtype, Device device) {
    constexpr const char* op = "integers";
    if (kindOf(dtype) != Kind::Integer || low >= high || !holds(dtype, +low) ||
        !holds(dtype, high - 1)) {
        fail("{}: [{}, {}) is not a range of integers in {}", op, +low, +high, dtype);
    }
    const NDArray result = allocate(op, shape, DType::Int64, device);
    drawInto(op, *this, result,
             {.distribution = Distribution::Integers,
              .first = low,
              .choices = static_cast<std::uint64_t>(+high) - static_cast<std::uint64_t>(+low)});
    return convert(op, result, dtype);
}

NDArray Generator::permutation(Index count, Device device) {
    const NDArray keys = allocate("permutation", {count}, DType::Int64, device);
    drawInto("permutation", *this, keys, anyInt64);
    return argsort(keys);
}

}  // namespace nd
