#include "nn/layers/setup.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "array/access.hpp"
#include "core/fail.hpp"

namespace nd {
namespace {

Generator nextDefaultStream() {
    static std::atomic<std::uint64_t> used{0};
    constexpr std::uint64_t seed = 0x6e64;  // any seed that users are unlikely to pick themselves
    return Generator{seed, used++}.split();
}

}  // namespace

LayerStream::LayerStream() : generator_(nextDefaultStream()) {}

namespace detail {

LayerSetup::LayerSetup(const char* layer, const Shape& sizes, DType dtype) : dtype_(dtype) {
    const auto isSane = [](std::int64_t size) { return size >= 1 && size <= INT32_MAX; };
    if (!std::ranges::all_of(sizes, isSane) || !isFloating(dtype)) {
        fail("{}: it needs positive sizes below 2^31 and a floating dtype, but got {} and {}",
             layer, sizes, dtype);
    }
}

NDArray LayerSetup::uniform(LayerStream& stream, const Shape& shape, std::int64_t inputs) const {
    const double bound = 1 / std::sqrt(static_cast<double>(inputs));
    return stream.generator().uniform(shape, -bound, bound, dtype_);
}

void checkSequences(const char* layer, const NDArray& x, std::int64_t features) {
    checkUsable(layer, x);
    if (x.ndim() != 3 || x.shape()[2] != features) {
        fail("{}: the shape must be (batch, steps, {}), but is {}", layer, features, x.shape());
    }
}

}  // namespace detail
}  // namespace nd
