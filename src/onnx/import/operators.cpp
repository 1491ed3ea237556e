#include "onnx/import/operators.hpp"

#include <algorithm>
#include <unordered_map>

namespace nd::detail {

bool Operator::knows(std::string_view attribute) const {
    for (std::string_view rest = attributes; !rest.empty();) {
        const std::size_t end = std::min(rest.find(' '), rest.size());
        if (rest.substr(0, end) == attribute) {
            return true;
        }
        rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return false;
}

const Operator* findOperator(std::string_view type) {
    static const auto all = [] {
        std::unordered_map<std::string_view, const Operator*> table;
        for (const auto family : {attention_operators::table,   bit_operators::table,
                                  control_operators::table,     einsum_operators::table,
                                  elementwise_operators::table, fused_operators::table,
                                  image_operators::table,       indexing_operators::table,
                                  loss_operators::table,        matrix_operators::table,
                                  movement_operators::table,    network_operators::table,
                                  ngram_operators::table,       normalization_operators::table,
                                  quantized_operators::table,   random_operators::table,
                                  recurrent_operators::table,   reduction_operators::table,
                                  region_operators::table,      sampling_operators::table,
                                  search_operators::table,      sequence_operators::table,
                                  signal_operators::table,      state_operators::table,
                                  total_operators::table,       value_operators::table}) {
            for (const Operator& op : family()) {
                table.emplace(op.type, &op);
            }
        }
        return table;
    }();
    const auto found = all.find(type);
    return found != all.end() ? found->second : nullptr;
}

}  // namespace nd::detail
