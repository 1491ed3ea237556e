#include "io/row_major_bytes.hpp"

#include <algorithm>

#include "array/copy.hpp"

namespace nd::detail {
namespace {

/// Enough rows of a transposed matrix to use whole cache lines of it.
constexpr std::int64_t pieceElements = std::int64_t{1} << 20U;

}  // namespace

RowMajorBytes::RowMajorBytes(const char* op, const NDArray& array) : op_(op), array_(array) {
    if (array.device() != Device::cpu()) {
        array_ = allocateOnHeap(op, array.shape(), array.dtype(), Device::cpu());
        copyInto(op, array, array_);
    }
    if (!array_.isContiguous()) {
        const std::int64_t length = std::min(array_.size(), pieceElements);
        staging_ = allocateOnHeap(op, {length}, array_.dtype(), Device::cpu());
    }
}

std::span<const std::byte> RowMajorBytes::next() {
    if (done_ == array_.size()) {
        return {};
    }
    NDArray piece = array_;
    if (!array_.isContiguous()) {
        const NDArray view = nextView();
        piece = viewOf(staging_, Layout::compact(view.shape()));
        copyInto(op_, view, piece);
    }
    done_ += piece.size();
    return {hostData(op_, piece, Access::Read), byteCount(piece)};
}

// A piece takes the inner axes whole, as many as fit, and then a range of the next one. `done_` is
// therefore at index 0 of each of those inner axes.
NDArray RowMajorBytes::nextView() const {
    Layout layout = layoutOf(array_);
    std::int64_t rest = done_;
    std::int64_t room = pieceElements;
    for (std::size_t axis = array_.ndim(); axis-- > 0;) {
        const std::int64_t length = array_.shape()[axis];
        const std::int64_t index = rest % length;
        rest /= length;
        layout.offset += index * layout.strides[axis];
        layout.shape[axis] = std::min(length - index, room);
        room = std::max<std::int64_t>(room / length, 1);
    }
    return viewOf(array_, layout);
}

void writeElements(const char* op, AtomicFile& file, const NDArray& array) {
    RowMajorBytes bytes{op, array};
    for (auto piece = bytes.next(); !piece.empty(); piece = bytes.next()) {
        file.write(piece);
    }
}

}  // namespace nd::detail
