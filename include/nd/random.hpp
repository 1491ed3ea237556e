#pragma once

#include <cstdint>
#include <memory>

#include <nd/ndarray.hpp>

namespace nd {

namespace detail {
struct GeneratorAccess;
}

/// Whether `choice` may take an element twice.
enum class Replace : std::uint8_t { No, Yes };

/// A stream of random numbers (Philox4x32-10). The values depend on the seed and on the calls so
/// far, and not on the thread count or the device. One generator is for one thread at a time.
class ND_API Generator {
public:
    /// `Generator{g.seed(), g.position()}` goes on exactly as `g` would.
    explicit Generator(std::uint64_t seed, std::uint64_t position = 0) noexcept
        : seed_(seed), position_(position) {}

    Generator(const Generator& other) noexcept : Generator(other.seed_, other.position_) {}
    Generator& operator=(const Generator& other) noexcept;

    std::uint64_t seed() const noexcept { return seed_; }
    std::uint64_t position() const noexcept { return position_; }

    /// A new stream that is independent of this one and of every other split from it.
    Generator split();

    /// Uniform in [low, high).
    NDArray uniform(const Shape& shape, double low = 0, double high = 1,
                    DType dtype = DType::Float32, Device device = {});

    NDArray normal(const Shape& shape, double mean = 0, double stddev = 1,
                   DType dtype = DType::Float32, Device device = {});

    /// Uniform among the integers in [low, high), which the dtype must hold.
    NDArray integers(const Shape& shape, Index low, Index high, DType dtype = DType::Int64,
                     Device device = {});

    /// Bool, which is true with the probability `p`.
    NDArray bernoulli(const Shape& shape, double p = 0.5, Device device = {});

    /// The exponential of a normal draw with this mean and deviation.
    NDArray lognormal(const Shape& shape, double mean = 0, double sigma = 1,
                      DType dtype = DType::Float32, Device device = {});

    // The next eight have NumPy's parameters. The host draws them, on one thread, for any device.

    NDArray exponential(const Shape& shape, double scale = 1, DType dtype = DType::Float32,
                        Device device = {});
    NDArray laplace(const Shape& shape, double location = 0, double scale = 1,
                    DType dtype = DType::Float32, Device device = {});
    NDArray gumbel(const Shape& shape, double location = 0, double scale = 1,
                   DType dtype = DType::Float32, Device device = {});
    NDArray gamma(const Shape& shape, double k, double scale = 1, DType dtype = DType::Float32,
                  Device device = {});
    NDArray beta(const Shape& shape, double a, double b, DType dtype = DType::Float32,
                 Device device = {});
    NDArray standardT(const Shape& shape, double freedom, DType dtype = DType::Float32,
                      Device device = {});
    NDArray poisson(const Shape& shape, double mean, Device device = {});  ///< int64, as the next
    NDArray binomial(const Shape& shape, Index trials, double p, Device device = {});

    /// Slices along the first axis of `x`, all equally likely. Their axis becomes `shape`.
    NDArray choice(const NDArray& x, const Shape& shape, Replace replace = Replace::Yes);

    /// The numbers from 0 to `count - 1` in random order, as int64.
    NDArray permutation(Index count, Device device = {});

    /// `nd::categorical`, with draws from this stream.
    NDArray categorical(const NDArray& logits);

private:
    friend struct detail::GeneratorAccess;

    std::uint64_t seed_;
    std::uint64_t position_;
    std::shared_ptr<const void> lifeline_;  // tells a compiled function when it is gone
};

/// Whether an op checks the values of its operands.
enum class Validate : std::uint8_t { No, Yes };

/// Samples a position along the last axis from the softmax of `logits`, as int64 in their shape
/// without that axis. `draws` has that shape and is uniform in [0, 1): a row picks its first entry
/// whose cumulative probability is above its draw. An entry of -infinity is never picked.
///
/// Throws `Error` for a draw outside that range, and for a row that has NaN or +infinity, or
/// nothing but -infinity. On a GPU that check waits for the device. With `Validate::No` there is
/// none, and such a row picks any of its positions.
ND_API NDArray categorical(const NDArray& logits, const NDArray& draws,
                           Validate validate = Validate::Yes);

}  // namespace nd
