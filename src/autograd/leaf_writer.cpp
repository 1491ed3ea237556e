#include <utility>
#include <vector>

#include "autograd/tape.hpp"
#include "core/thread_key.hpp"

namespace nd::detail {

/// The leaves that a thread's pass has held. A backward function may run a pass of its own, whose
/// leaves stay here, since they are spoiled too if the outer pass fails.
struct LeafWriter::Journal {
    std::vector<Ref> leaves;
    std::vector<std::pair<LeafNode*, NDArray>> wideSums;
    int passes = 0;

    static Journal& ofThisThread() {
        static const ThreadKey key{[](void* journal) { delete static_cast<Journal*>(journal); }};
        return key.own<Journal>();
    }
};

LeafWriter::LeafWriter(std::uint64_t pass)
    : journal_(Journal::ofThisThread()),
      first_(journal_.leaves.size()),
      firstWide_(journal_.wideSums.size()),
      pass_(pass) {
    ++journal_.passes;
}

LeafWriter::~LeafWriter() {
    letGo();
    journal_.wideSums.resize(firstWide_);
    for (std::size_t i = first_; !isCommitted_ && i < journal_.leaves.size(); ++i) {
        undo(*asNode(journal_.leaves[i])->asLeaf());
    }
    if (--journal_.passes == 0) {
        journal_.leaves.clear();
    }
}

NDArray& LeafWriter::sumFor(LeafNode& leaf) {
    hold(leaf);
    if (computeType(leaf.dtype()) == leaf.dtype()) {
        return leaf.runningSum();
    }
    for (auto& [owner, sum] : std::span{journal_.wideSums}.subspan(firstWide_)) {
        if (owner == &leaf) {
            return sum;
        }
    }
    return journal_.wideSums.emplace_back(&leaf, zeros(leaf.shape(), DType::Float32, leaf.device()))
        .second;
}

void LeafWriter::commit() {
    for (const auto& [leaf, sum] : std::span{journal_.wideSums}.subspan(firstWide_)) {
        hold(*leaf);
        leaf->receive(sum);
    }
    isCommitted_ = true;
}

void LeafWriter::hold(LeafNode& leaf) {
    letGo();
    leaf.mutex_.lock();
    held_ = &leaf;
    if (leaf.lastPass_ != pass_) {
        journal_.leaves.push_back(leaf.tryRetain());
        leaf.hasOneWriter_ = !leaf.hasGradient();
        leaf.lastPass_ = pass_;
    }
}

void LeafWriter::undo(LeafNode& leaf) const noexcept {
    const std::scoped_lock lock{leaf.mutex_};
    leaf.isIncomplete_ = leaf.hasGradient();
    if (leaf.lastPass_ == pass_ && leaf.hasOneWriter_) {
        try {
            leaf.clear();
        } catch (const std::exception&) {
            return;  // the caller gets the error that ended the pass
        }
    }
}

}  // namespace nd::detail
