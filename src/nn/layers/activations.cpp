#include <nd/layers.hpp>

#include <atomic>
#include <cmath>

#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/workspace_manager.hpp>

#include "array/access.hpp"
#include "core/dtypes.hpp"
#include "core/fail.hpp"
#include "ops/map.hpp"
#include "ops/random.hpp"

namespace nd {

using namespace detail;

namespace {

Generator nextDefaultStream() {
    static std::atomic<std::uint64_t> used{0};
    constexpr std::uint64_t seed = 0x6e64;  // any seed that users are unlikely to pick themselves
    return Generator{seed, used++}.split();
}

}  // namespace

Dense::Dense(Index inputs, Index outputs, DType dtype) {
    initialize(inputs, outputs, nextDefaultStream(), dtype);
}

Dense::Dense(Index inputs, Index outputs, Generator& generator, DType dtype) {
    initialize(inputs, outputs, generator.split(), dtype);
}

void Dense::initialize(std::int64_t inputs, std::int64_t outputs, Generator stream, DType dtype) {
    if (inputs < 1 || outputs < 1 || !isFloating(dtype)) {
        fail("Dense: it needs positive sizes and a floating dtype, but got {}, {} and {}", inputs,
             outputs, dtype);
    }
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const double bound = 1 / std::sqrt(static_cast<double>(inputs));
    weight_ = addParameter("weight", stream.uniform({inputs, outputs}, -bound, bound, dtype));
    bias_ = addParameter("bias", stream.uniform({outputs}, -bound, bound, dtype));
}

NDArray Dense::compute(const LayerCall& call) {
    return linear(call.input(), weight_, bias_);
}

RReLU::RReLU(double lower, double upper) : RReLU(lower, upper, nextDefaultStream()) {}

RReLU::RReLU(Generator& generator, double lower, double upper)
    : RReLU(lower, upper, generator.split()) {}

RReLU::RReLU(double lower, double upper, Generator stream)
    : lower_(lower), upper_(upper), stream_(stream) {
    if (!std::isfinite(lower) || !std::isfinite(upper) || lower > upper) {
        fail("RReLU: the bounds must be finite and in order, but are {} and {}", lower, upper);
    }
}

NDArray RReLU::compute(const LayerCall& call) {
    const NDArray& x = call.input();
    checkUsable("RReLU", x);
    if (!call.training()) {
        return leakyRelu(x, (lower_ + upper_) / 2);
    }
    // With a slope of 1 where x is positive the layer is one product, and backward needs no x.
    const NDArray slopes = spareSlopes(x);
    fillUniform("RReLU", stream_, slopes, lower_, upper_);
    ifPositive(x, 1, slopes, Out{slopes});
    return x * slopes;
}

// The slopes are on the heap, so that backward can read them whatever scopes have ended meanwhile.
NDArray RReLU::spareSlopes(const NDArray& x) {
    constexpr const char* op = "RReLU";
    const DType dtype = floatingType(x.dtype());
    nextSlopes_ = nextSlopes_ < slopes_.size() ? nextSlopes_ : 0;
    auto oldest = slopes_.begin() + static_cast<std::ptrdiff_t>(nextSlopes_);
    if (oldest == slopes_.end() || bufferOf(op, *oldest).isShared()) {
        oldest = slopes_.insert(oldest, allocateOnHeap(op, {x.size()}, dtype, x.device()));
    } else if (oldest->size() < x.size() || oldest->dtype() != dtype) {
        *oldest = allocateOnHeap(op, {x.size()}, dtype, x.device());
    }
    ++nextSlopes_;
    return viewOf(*oldest, Layout::compact(x.shape()));
}

}  // namespace nd
