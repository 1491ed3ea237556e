// Attention that was written out by hand makes the scores of all heads, and then reads them twice.
// This pass runs its three commands on a few heads at a time, so that the scores take a small part
// of the room, and stay in the cache.

#include <algorithm>

#include "compile/passes/passes.hpp"
#include "compile/passes/rewriting.hpp"
#include "core/shapes.hpp"

namespace nd::detail {
namespace {

using command::Chain;
using command::Matmul;
using command::Softmax;

/// The least scores of one strip, which are enough to repay the start of its kernels on many
/// threads.
constexpr std::size_t leastStripBytes = 1 << 20;

/// With no more rows, a product's method depends on how many it is given at once.
constexpr std::int64_t fewRows = 6;

/// Cuts a shape into equal strips of consecutive positions.
class Strips {
public:
    /// Nothing if they would not be boxes.
    static std::optional<Strips> of(Extents shape, std::int64_t count) {
        for (std::size_t axis = 0; axis < shape.size(); count /= shape[axis++]) {
            if (shape[axis] % count == 0) {
                return Strips{shape, axis, shape[axis] / count};
            }
            if (count % shape[axis] != 0) {
                break;
            }
        }
        return std::nullopt;
    }

    /// That of one strip, in which the axes before the cut have the length 1.
    const Shape& shape() const noexcept { return shape_; }

    /// In bytes.
    std::int64_t offsetOf(std::int64_t strip, const Strided& array) const {
        std::int64_t offset = 0;
        for (std::size_t axis = shape_.size(); axis-- > 0; strip /= whole_[axis] / shape_[axis]) {
            offset += strip % (whole_[axis] / shape_[axis]) * shape_[axis] * array.strides[axis];
        }
        return offset * static_cast<std::int64_t>(itemSize(array.dtype));
    }

private:
    Strips(Extents whole, std::size_t cut, std::int64_t length) : whole_(whole) {
        for (std::size_t axis = 0; axis < whole.size(); ++axis) {
            shape_.append(axis < cut ? 1 : axis == cut ? length : whole[axis]);
        }
    }

    Extents whole_;
    Shape shape_;
};

/// A product, a softmax with any chain around it, and a product with its result.
class AttentionByHand {
public:
    AttentionByHand(Listing& listing, const std::vector<Listing::Life>& lives, std::size_t first)
        : listing_(listing), lives_(lives), first_(first) {}

    /// Appends the commands for all strips, unless these commands are something else.
    bool tryWrite(std::vector<Listing::Command>& commands) {
        isSoftmax_ = rewriter_.tryRead(listing_.commands[first_ + 1], softmax_);
        const bool hasKinds =
            rewriter_.tryRead(listing_.commands[first_], scoring_) &&
            rewriter_.tryRead(listing_.commands[first_ + 2], mixing_) &&
            (isSoftmax_ || rewriter_.tryRead(listing_.commands[first_ + 1], chain_));
        if (!hasKinds || !isAttention(scoring_, mixing_)) {
            return false;
        }
        const Extents batch = scoring_.call.batch;
        const auto most =
            static_cast<std::int64_t>(listing_.slots[scores_].bytes / leastStripBytes);
        for (std::int64_t count = std::min(most, heads_); count > 1; --count) {
            const std::optional<Strips> ofBatch = Strips::of(batch, count);
            const std::optional<Strips> ofChain =
                isSoftmax_ ? ofBatch : Strips::of(chain_.call.shape, count);
            if (ofBatch && ofChain) {
                write(count, *ofBatch, *ofChain, commands);
                return true;
            }
        }
        return false;
    }

private:
    static SlotId slotAt(const void* word) {
        return operand::slotOf(*static_cast<const Word*>(word));
    }

    /// Whether the slot is a temporary that one command fills, and the next reads.
    bool isPassedOn(const void* word, std::size_t from, std::int64_t bytes) const {
        const SlotId slot = slotAt(word);
        return listing_.slots[slot].isTemporary() &&
               std::cmp_equal(listing_.slots[slot].bytes, bytes) && lives_[slot].first == from &&
               lives_[slot].last == from + 1 && lives_[slot].writers.size() == 1 &&
               operand::offsetOf(*static_cast<const Word*>(word)) == 0;
    }

    /// Heads that share a matrix are one taller product, whose sums a library may order otherwise.
    static bool hasOwnMatrices(const MatmulCall& call) {
        for (std::size_t axis = 0; axis < call.batch.size(); ++axis) {
            if (call.batch[axis] > 1 && call.b.strides[axis] == 0) {
                return false;
            }
        }
        return !call.accumulate && !call.isNarrow() && call.rows > fewRows;
    }

    bool isAttention(const Matmul& scoring, const Matmul& mixing) {
        const MatmulCall& first = scoring.call;
        const MatmulCall& last = mixing.call;
        std::vector<std::int64_t> shape{first.batch.begin(), first.batch.end()};
        heads_ = static_cast<std::int64_t>(command::product(shape));
        shape.insert(shape.end(), {first.rows, first.columns});
        const std::int64_t count = heads_ * first.rows * first.columns;
        const auto bytes = count * static_cast<std::int64_t>(itemSize(first.out.dtype));
        scores_ = slotAt(first.out.data);
        weights_ = slotAt(last.a.data);
        const SlotId result = slotAt(last.out.data);
        return first.batch.size() <= maxRank && std::ranges::equal(first.batch, last.batch) &&
               last.rows == first.rows && last.depth == first.columns &&
               last.a.dtype == first.out.dtype && hasOwnMatrices(first) && hasOwnMatrices(last) &&
               isPassedOn(first.out.data, first_, bytes) &&
               isPassedOn(last.a.data, first_ + 1, bytes) && isCompact(shape, last.a.strides) &&
               slotAt(last.b.data) != weights_ && lives_[result].first == first_ + 2 &&
               joinsThem(count, first.rows * first.columns);
    }

    /// Whether the middle command turns scores into weights, head by head, and writes nothing else.
    bool joinsThem(std::int64_t count, std::int64_t ofHead) const {
        if (isSoftmax_) {
            const Lanes& lanes = softmax_.lanes;
            return slotAt(softmax_.in.data) == scores_ && lanes.outer % heads_ == 0 &&
                   lanes.outer * lanes.length * lanes.inner == count;
        }
        const auto suits = [&](const ChainValue& value) {
            if (value.array.data == nullptr || value.array.isNumber) {
                return true;
            }
            const SlotId slot = slotAt(value.array.data);
            return slot == scores_ || slot == weights_
                       ? isCompact(chain_.call.shape, value.array.strides) &&
                             value.array.dtype == scoring_.call.out.dtype
                       : !value.isResult;
        };
        const ChainCall& call = chain_.call;
        return call.total.out == nullptr &&
               command::product(call.shape) == static_cast<double>(count) &&
               (!call.takesWholeRows() || ofHead % call.shape.back() == 0) &&
               std::ranges::all_of(call.values, suits);
    }

    /// The scores and the weights of each strip start where their slots do.
    void moveOn(void*& word, std::int64_t bytes) {
        if (slotAt(word) != scores_ && slotAt(word) != weights_) {
            word = rewriter_.moved(word, bytes);
        }
    }

    Listing::Command stripOf(Matmul product, const Strips& strips, std::int64_t strip,
                             std::size_t number) {
        MatmulCall& call = product.call;
        call.batch = strips.shape();
        moveOn(call.a.data, strips.offsetOf(strip, call.a));
        moveOn(call.b.data, strips.offsetOf(strip, call.b));
        moveOn(call.out.data, strip * static_cast<std::int64_t>(command::product(call.batch)) *
                                  call.rows * call.columns *
                                  static_cast<std::int64_t>(itemSize(call.out.dtype)));
        return rewriter_.write(listing_, product, listing_.commands[number]);
    }

    Listing::Command middleOf(const Strips& strips, std::int64_t strip, std::int64_t count) {
        const Listing::Command& whole = listing_.commands[first_ + 1];
        if (isSoftmax_) {
            Softmax softmax = softmax_;
            softmax.lanes.outer /= count;
            return rewriter_.write(listing_, softmax, whole);
        }
        Chain chain = chain_;
        std::vector<ChainValue> values{chain.call.values.begin(), chain.call.values.end()};
        for (ChainValue& value : values) {
            if (value.array.data != nullptr && !value.array.isNumber) {
                moveOn(value.array.data, strips.offsetOf(strip, value.array));
            }
        }
        chain.call.shape = strips.shape();
        chain.call.values = values;
        return rewriter_.write(listing_, chain, whole);
    }

    void write(std::int64_t count, const Strips& ofBatch, const Strips& ofChain,
               std::vector<Listing::Command>& commands) {
        for (std::int64_t strip = 0; strip < count; ++strip) {
            commands.push_back(stripOf(scoring_, ofBatch, strip, first_));
            commands.push_back(middleOf(ofChain, strip, count));
            commands.push_back(stripOf(mixing_, ofBatch, strip, first_ + 2));
        }
        for (const SlotId slot : {scores_, weights_}) {
            SlotFacts& facts = listing_.slots[slot];
            facts.capacity = facts.bytes /= static_cast<std::size_t>(count);
        }
    }

    Listing& listing_;
    const std::vector<Listing::Life>& lives_;
    std::size_t first_;
    Rewriter rewriter_;
    Matmul scoring_;
    Matmul mixing_;
    Softmax softmax_;
    Chain chain_;
    bool isSoftmax_ = false;  // or else the middle command is the chain
    std::int64_t heads_ = 1;
    SlotId scores_ = 0;
    SlotId weights_ = 0;
};

}  // namespace

void cutAttentionIntoStrips(Listing& listing) {
    if (listing.device != Device::cpu()) {
        return;
    }
    const std::vector<Listing::Life> lives = listing.lives();
    std::vector<Listing::Command> commands;
    for (std::size_t number = 0; number < listing.commands.size(); ++number) {
        const bool mayBeOne = number + 2 < listing.commands.size() &&
                              listing.commands[number].terms > 0 &&
                              listing.commands[number + 2].terms > 0;
        if (mayBeOne && AttentionByHand{listing, lives, number}.tryWrite(commands)) {
            number += 2;
        } else {
            commands.push_back(std::move(listing.commands[number]));
        }
    }
    listing.commands = std::move(commands);
}

}  // namespace nd::detail
