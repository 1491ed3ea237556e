// Attention and rotary embeddings, in ONNX's forms and in those of ONNX Runtime.

#include "core/dtypes.hpp"
#include "onnx/import/heads.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::attention_operators {
namespace {

void refuseInputsFrom(const OnnxNode& node, std::size_t first) {
    for (std::size_t i = first; i < node.inputCount(); ++i) {
        if (node.in(i) != nullptr) {
            fail<Unsupported>("input {}", i);
        }
    }
}

void refuseUnless(const OnnxNode& node, const char* attribute, std::int64_t value) {
    if (node.integer(attribute, value) != value) {
        fail<Unsupported>("{} = {}", attribute, node.integer(attribute));
    }
}

/// Without the attribute, the input must have four axes.
Expression headsIn(const OnnxNode& node, std::size_t number, const char* attribute) {
    const Expression x = input(node, number, Kinds::Floats);
    return node.integer(attribute, 0) != 0 ? byHeads(x, node.count(attribute))
                                           : x.transposed({0, 1, 2, 3});
}

Expression lengthOfPast(const Expression& past, std::int64_t axis) {
    return past != nullptr ? past.length(axis) : valueOf(past.node(), 0);
}

Value* attention(OnnxNode& node) {
    const DType dtype = node.like(1)->dtype;
    const Expression queries = headsIn(node, 0, "q_num_heads");
    const Expression past = inputLike(node, 4);
    const Expression keys = appended(past, headsIn(node, 1, "kv_num_heads"));
    const Expression values = appended(inputLike(node, 5, 2), headsIn(node, 2, "kv_num_heads"));
    node.setOutput(1, keys);
    node.setOutput(2, values);

    Attending how{node};
    how.scale = node.number("scale", 0);
    how.cap = std::max(node.number("softcap", 0), 0.0f);
    if (const Expression mask = input(node, 3); mask != nullptr) {
        const Expression missing = (keys.length(2) - mask.length(-1)).map(MapOp::Maximum, {0});
        mask.dtype() == DType::Bool
            ? how.hideUnless(mask.padded(-1, 0, missing, false))
            : how.add(mask.as(computeType(dtype)).padded(-1, 0, missing, -infinity));
    }
    const Expression steps = rangeTo(node, keys.length(2));
    const Expression lengths = input(node, 6, Kinds::Integers);
    const Expression start =
        lengths != nullptr ? lengths.as(DType::Int64) - queries.length(2) : lengthOfPast(past, 2);
    const std::int64_t ahead = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
    if (lengths != nullptr) {
        how.hideUnless(steps < lengths.reshaped({-1, 1, 1, 1}));
    }
    if (ahead == 0 && lengths == nullptr) {
        how.causalStart = start;
    } else if (ahead >= 0) {
        how.hideUnless(steps - ahead <= placesOf(queries, start));
    }
    if (const std::int64_t behind = node.integer("left_window_size", -1); behind >= 0) {
        how.hideUnless(placesOf(queries, start) - behind <= steps);
    }
    const Attended result = attend(queries, keys, values.as(dtype), how);
    const std::int64_t stage = node.integer("qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3) {
        fail<Unsupported>("qk_matmul_output_mode = {}", stage);
    }
    node.setOutput(3, result.stages.at(static_cast<std::size_t>(stage)).as(dtype));
    return (node.integer("q_num_heads", 0) != 0 ? joinedHeads(result.mixed, input(node, 0))
                                                : result.mixed)
        .as(dtype);
}

/// `angles(table)` gives (batch or 1, steps, pairs) from a table of cosines or of sines.
template <class Angles>
Value* rotate(const OnnxNode& node, std::size_t firstTable, const Item& heads,
              const Angles& angles) {
    const Expression x = input(node, 0, Kinds::Floats);
    const std::int64_t width = node.integer("rotary_embedding_dim", 0);
    const auto part = [&](std::size_t table) {
        const Expression all = angles(inputLike(node, table));
        return width > 0 ? all.sliced(-1, 0, width / 2) : all;
    };
    return joinedHeads(rotated(byHeads(x, heads), part(firstTable), part(firstTable + 1),
                               node.flag("interleaved")),
                       x);
}

Value* rotaryEmbedding(OnnxNode& node) {
    const Expression positions = input(node, 3, Kinds::Integers);
    return rotate(node, 1, node.integer("num_heads", 0), [&](const Expression& table) {
        return positions != nullptr ? table.take(positions) : table;
    });
}

/// One position stands for the first of a run.
Value* runtimeRotaryEmbedding(OnnxNode& node) {
    refuseUnless(node, "is_packed_batching", 0);
    const Expression x = input(node, 0);
    const Expression given = input(node, 1, Kinds::Integers);
    const Expression positions =
        given.expanded({1, 1}) + equals(given.size(), 1).select(rangeTo(node, x.length(-2)), 0);
    const Item heads = node.integer("num_heads", 0) != 0
                           ? Item{node.count("num_heads")}
                           : Item{x.length(-1) / (2 * input(node, 2).length(1))};
    return rotate(node, 2, heads, [&](const Expression& table) { return table.take(positions); });
}

/// What ONNX Runtime's Attention and MultiHeadAttention do with their heads.
Value* attendAsRuntime(const OnnxNode& node, const std::array<Expression, 3>& parts,
                       const Expression& mask, const Expression& start) {
    const auto& [queries, keys, values] = parts;
    const DType wide = computeType(queries.dtype());
    Attending how{node};
    how.scale = node.number("scale", 0);
    // It has the lengths of the rows, or flags for (batch, keys) or (batch, queries, keys).
    if (mask != nullptr) {
        const Expression hasLengths = equals(mask.rank(), 1);
        const Expression rows =
            mask.requiring(equals(mask.length(0), queries.length(0)) & (mask.rank() < 4),
                           "this form of the mask is not supported")
                .reshaped({mask.length(0), 1, -1, hasLengths.select(1, mask.length(-1))});
        how.add(hasLengths.select(rangeTo(node, keys.length(2)) < rows, 0 < rows)
                    .select(0, valueOf(node, node.number("mask_filter_value", -10000), wide)));
    }
    if (node.in(5) != nullptr) {
        how.add(inputLike(node, 5).widened());
    }
    if (node.flag("unidirectional")) {
        // ONNX Runtime would show keys beyond the queries to the last query alone.
        how.causalStart = start.requiring(keys.length(2) <= start + queries.length(2),
                                          "unidirectional needs no more keys than queries");
    }
    return joinedHeads(attend(queries, keys, values, how).mixed, input(node, 0))
        .as(node.in(0)->dtype);
}

Value* runtimeAttention(OnnxNode& node) {
    refuseInputsFrom(node, 6);
    refuseUnless(node, "do_rotary", 0);
    refuseUnless(node, "past_present_share_buffer", 0);
    const Expression all =
        input(node, 0, Kinds::Floats).through(prim::Matmul{}, {node.like(1), node.like(2)});
    const std::vector<std::int64_t> widths = node.integers("qkv_hidden_sizes");
    const std::vector<Value*> split = node.addWithResults(
        prim::Split{.axis = 2, .parts = 3}, {all, widths.empty() ? nullptr : node.list(widths)},
        std::vector(3, all.dtype()));
    const auto part = [&](int i) {
        const Expression past = inputLike(node, 4);
        const Expression own = byHeads({node, split.begin()[i]}, node.count("num_heads"));
        return i > 0 && past != nullptr ? appended(past[i - 1], own) : own;
    };
    const std::array parts{part(0), part(1), part(2)};
    node.setOutput(1, parts[1].through(prim::Concat{0, all.dtype(), true}, {parts[2]}));
    return attendAsRuntime(node, parts, input(node, 3, Kinds::Integers),
                           lengthOfPast(input(node, 4), 3));
}

// Keys and values that come by heads have had their bias.
Value* multiHeadAttention(OnnxNode& node) {
    refuseInputsFrom(node, 8);
    const std::int64_t heads = node.count("num_heads");
    const Expression width = input(node, 0, Kinds::Floats).length(2);
    const auto part = [&](std::size_t i) {
        const Expression x = inputLike(node, i);
        Expression own = byHeads(x, heads);
        if (const Expression bias = inputLike(node, 3); bias != nullptr) {
            const Expression terms =
                bias.sliced(0, width * i, i < 2 ? Item{width * (i + 1)} : Item{INT64_MAX});
            own = own + equals(x.rank(), 3).select(terms, 0).reshaped({heads, 1, -1});
        }
        return i > 0 ? appended(inputLike(node, 5 + i), own) : own;
    };
    const std::array parts{part(0), part(1), part(2)};
    node.setOutput(1, parts[1]);
    node.setOutput(2, parts[2]);
    return attendAsRuntime(node, parts, input(node, 4, Kinds::Integers),
                           lengthOfPast(input(node, 6), 2));
}

Value* groupQueryAttention(OnnxNode& node) {
    refuseInputsFrom(node, 11);
    refuseUnless(node, "smooth_softmax", node.integer("smooth_softmax", 0) == -1 ? -1 : 0);
    if (node.in(5) == nullptr || node.in(6) == nullptr ||
        (node.in(1) == nullptr) != (node.in(2) == nullptr) ||
        (node.flag("do_rotary") && (node.in(7) == nullptr || node.in(8) == nullptr))) {
        fail("an input that it needs is left out");
    }
    const std::int64_t heads = node.count("num_heads");
    const std::int64_t groups = node.count("kv_num_heads");
    const Expression x = input(node, 0, Kinds::Floats);
    const auto part = [&](std::size_t i, std::int64_t first, std::int64_t count) {
        return node.in(1) != nullptr
                   ? byHeads(inputLike(node, i), count)
                   : byHeads(x, heads + 2 * groups).sliced(1, first, first + count);
    };
    const Expression past = inputLike(node, 3);
    const Expression start = lengthOfPast(past, 2);
    const Expression positions = node.in(9) != nullptr
                                     ? input(node, 9, Kinds::Integers)
                                     : (start + rangeTo(node, x.length(1))).unsqueezed({0});
    const auto placed = [&](const Expression& steps) {
        return node.flag("do_rotary")
                   ? rotated(steps, inputLike(node, 7).take(positions),
                             inputLike(node, 8).take(positions), node.flag("rotary_interleaved"))
                   : steps;
    };
    const Expression keys = appended(past, placed(part(1, heads, groups)));
    const Expression values = appended(inputLike(node, 4), part(2, heads + groups, groups));
    node.setOutput(1, keys);
    node.setOutput(2, values);

    const Expression lengths = input(node, 5, Kinds::Integers).as(DType::Int64) + 1;
    const Expression queries =
        placed(part(0, 0, heads))
            .requiring(equals(numberIn(node, 6, DType::Int64), keys.length(2)) &
                           (equals(start, 0) | equals(lengths, keys.length(2))),
                       "the past must hold just the earlier steps, and as many for each row");
    const Expression steps = rangeTo(node, keys.length(2));
    Attending how{node};
    how.scale = node.number("scale", 0);
    how.cap = node.number("softcap", 0);
    how.causalStart = start;
    how.hideUnless(steps < lengths.reshaped({-1, 1, 1, 1}));
    if (const std::int64_t window = node.integer("local_window_size", -1); window >= 0) {
        how.hideUnless(placesOf(queries, start) - window < steps);
    }
    if (node.in(10) != nullptr) {
        how.add(inputLike(node, 10).widened());
    }
    return joinedHeads(attend(queries, keys, values, how).mixed, x).as(x.dtype());
}

constexpr auto operators = std::to_array<Operator>({
    {"Attention",
     attention,
     {3, 7},
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision",
     {1, 4}},
    {"RotaryEmbedding", rotaryEmbedding, {3, 4}, "interleaved num_heads rotary_embedding_dim"},
    {"com.microsoft.RotaryEmbedding",
     runtimeRotaryEmbedding,
     {4, 4},
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"com.microsoft.Attention",
     runtimeAttention,
     {2, 7},
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     {1, 2}},
    {"com.microsoft.MultiHeadAttention",
     multiHeadAttention,
     {3, 10},
     "mask_filter_value num_heads scale unidirectional",
     {1, 3}},
    {"com.microsoft.GroupQueryAttention",
     groupQueryAttention,
     {1, 17},
     "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax "
     "softcap",
     {1, 3}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::attention_operators
