// TfIdfVectorizer, on the numbers of tokens.

#include <algorithm>
#include <map>
#include <span>

#include <nd/creation.hpp>

#include "onnx/import/operators.hpp"

namespace nd::detail::ngram_operators {
namespace {

/// The n-grams to count, as a tree with a token on each edge.
class Pool {
public:
    explicit Pool(const OnnxNode& node) : mostSkipped_(node.integer("max_skip_count")) {
        const std::vector<std::int64_t> tokens = node.integers("pool_int64s");
        const std::vector<std::int64_t> columns = node.integers("ngram_indexes");
        std::vector<std::int64_t> starts = node.integers("ngram_counts");
        starts.push_back(std::ssize(tokens));
        if (mostSkipped_ < 0 || starts[0] < 0 || !std::ranges::is_sorted(starts) ||
            columns.empty() || std::ranges::min(columns) < 0 ||
            std::ranges::max(columns) > INT32_MAX) {
            fail("its max_skip_count, ngram_counts or ngram_indexes are out of range");
        }
        width_ = std::ranges::max(columns) + 1;
        const std::int64_t shortest = node.count("min_gram_length");
        const std::int64_t longest = node.count("max_gram_length");
        readWeights(node, columns);
        auto column = columns.begin();
        for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
            const std::int64_t end = starts.begin()[length];
            for (std::int64_t i = starts.begin()[length - 1]; i < end; i += length, ++column) {
                if (i + length > end || column == columns.end()) {
                    fail("its pool is not one whole n-gram for each of its ngram_indexes");
                }
                if (length >= shortest && length <= longest) {
                    add({tokens.begin() + i, tokens.begin() + i + length}, *column);
                }
            }
        }
    }

    std::int64_t width() const { return width_; }

    void count(std::span<const std::int64_t> row, float* counts) const {
        for (std::size_t gap = 0; gap < row.size() && std::cmp_less_equal(gap, mostSkipped_);
             ++gap) {
            for (std::size_t first = 0; first < row.size(); ++first) {
                std::size_t node = 0;
                for (std::size_t i = first; i < row.size(); i += gap + 1) {
                    const auto edge = edges_.find({node, row[i]});
                    if (edge == edges_.end()) {
                        break;
                    }
                    node = edge->second;
                    // A single token is the same with any gap.
                    if (const auto& column = columns_[node]; column && (gap == 0 || i > first)) {
                        ++counts[*column];
                    }
                }
            }
        }
        for (const auto& [column, weight] : weights_) {
            counts[column] =
                weight * (countsOnce_ ? std::min(counts[column], 1.0f) : counts[column]);
        }
    }

private:
    void readWeights(const OnnxNode& node, const std::vector<std::int64_t>& columns) {
        const std::size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
        countsOnce_ = mode == 1;
        const auto* const given = mode != 0 ? node.find<std::vector<float>>("weights") : nullptr;
        if (given != nullptr && given->size() != columns.size()) {
            fail("it has {} weights for {} n-grams", given->size(), columns.size());
        }
        for (std::size_t i = 0; i < columns.size(); ++i) {
            const float weight = given != nullptr ? (*given)[i] : 1;
            if (weights_.try_emplace(columns[i], weight).first->second != weight) {
                fail("two n-grams of column {} have different weights", columns[i]);
            }
        }
    }

    void add(std::span<const std::int64_t> tokens, std::int64_t column) {
        std::size_t node = 0;
        for (const std::int64_t token : tokens) {
            node = edges_.try_emplace({node, token}, edges_.size() + 1).first->second;
        }
        columns_.resize(edges_.size() + 1);
        if (std::exchange(columns_[node], column)) {
            fail("its pool has an n-gram twice");
        }
    }

    std::int64_t mostSkipped_;
    std::int64_t width_ = 0;
    bool countsOnce_ = false;
    std::map<std::int64_t, float> weights_;                              // by column
    std::map<std::pair<std::size_t, std::int64_t>, std::size_t> edges_;  // the root is 0
    std::vector<std::optional<std::int64_t>> columns_;                   // of each node
};

NDArray countIn(const NDArray& x, const Pool& pool) {
    if (x.ndim() > 2) {
        fail("it needs a vector or a matrix, but has the shape {}", x.shape());
    }
    const std::vector<std::int64_t> tokens = x.toVector<std::int64_t>();
    const std::int64_t length = x.ndim() == 0 ? 1 : x.shape()[-1];
    const NDArray counts =
        zeros(x.ndim() == 2 ? Shape{x.shape()[0], pool.width()} : Shape{pool.width()});
    auto* to = counts.data<float>();
    for (auto row = tokens.begin(); row != tokens.end(); row += length, to += pool.width()) {
        pool.count({row, row + length}, to);
    }
    return counts.to(x.device());
}

Value* vectorize(OnnxNode& node) {
    const auto pool = std::make_shared<const Pool>(node);
    const auto compute = [pool](const RoutineCall& call) { return countIn(call.inputs[0], *pool); };
    return node.addRoutine(compute, {node.in(0, Kinds::Integers)}, DType::Float32);
}

constexpr auto operators = std::to_array<Operator>({
    {"TfIdfVectorizer",
     vectorize,
     {},
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "weights"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::ngram_operators
