#include "program/runners/cache_growth.hpp"

#include <algorithm>
#include <mutex>

#include "array/copy.hpp"
#include "primitive/tensor.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "feedForward";

/// The least length along its axis that a cache has room for, once it has been fed back.
constexpr std::int64_t leastRoom = 64;

thread_local CacheGrowth* activeGrowth = nullptr;

/// Held from counting an array's handles until adding one, since threads may share a handle.
std::mutex claiming;

bool isCache(const NDArray& x) {
    return x.defined() && bufferOf(op, x).isCache() && x.device() == Device::cpu();
}

bool isSameView(const NDArray& a, const NDArray& b) {
    return ArrayAccess::buffer(a).get() == ArrayAccess::buffer(b).get() &&
           ArrayAccess::offset(a) == ArrayAccess::offset(b) && a.shape() == b.shape() &&
           a.strides() == b.strides();
}

/// The length along the axis for which the buffer has room, if `x` is the start of it there.
std::int64_t roomOf(const NDArray& x, std::size_t axis) {
    const std::int64_t others = elementCount(withLength(x.shape(), axis, 1));
    if (others == 0 || ArrayAccess::offset(x) != 0) {
        return 0;
    }
    const auto elements = static_cast<std::int64_t>(bufferOf(op, x).size() / itemSize(x.dtype()));
    const std::int64_t room = axis == 0 || x.strides()[axis] <= 0
                                  ? elements / others
                                  : x.strides()[axis - 1] / x.strides()[axis];
    return room <= elements / others &&
                   compactStrides(withLength(x.shape(), axis, room)) == x.strides()
               ? room
               : 0;
}

}  // namespace

CacheGrowth::CacheGrowth(const Program& program, ArrayList inputs, ArrayList outputs,
                         std::uint32_t copies)
    : program_(program), inputs_(inputs), claimed_(inputs.size()), outer_(activeGrowth) {
    const std::scoped_lock lock{claiming};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const NDArray& x = inputs[i];
        if (!isCache(x)) {
            continue;
        }
        isUnderWay_ = true;
        const auto rebound = std::ranges::count_if(
            outputs, [&](const NDArray& y) { return &y != &x && isSameView(x, y); });
        if (bufferOf(op, x).references() == copies + rebound && !ArrayAccess::node(x)) {
            claimed_.values()[i] = x;
        }
    }
    activeGrowth = this;
}

CacheGrowth::~CacheGrowth() {
    activeGrowth = outer_;
}

CacheGrowth* CacheGrowth::of(const Program& program) noexcept {
    return activeGrowth != nullptr && &activeGrowth->program_ == &program ? activeGrowth : nullptr;
}

NDArray CacheGrowth::extend(std::size_t input, const Shape& shape, std::size_t axis) {
    const NDArray& past = inputs_[input];
    const NDArray claimed = std::exchange(claimed_.values()[input], {});
    if (claimed.defined() && roomOf(past, axis) >= shape[axis]) {
        return made_.values().emplace_back(viewOf(past, {shape, past.strides()}));
    }
    const std::int64_t room = isCache(past) ? std::max(2 * shape[axis], leastRoom) : shape[axis];
    const NDArray all = allocateOnHeap(op, withLength(shape, axis, room), past.dtype(), {});
    bufferOf(op, all).becomeCache();
    copyInto(op, past, viewOf(all, {past.shape(), all.strides()}));
    return made_.values().emplace_back(viewOf(all, {shape, all.strides()}));
}

bool CacheGrowth::handsOver(const NDArray& output) {
    return std::erase_if(made_.values(), [&](const NDArray& x) { return isSameView(x, output); }) >
           0;
}

}  // namespace nd::detail
