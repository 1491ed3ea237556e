#include "onnx/import/heads.hpp"

namespace nd::detail {
namespace {

/// Each is (batch, groups, heads of a group or 1, rows, columns).
struct Grouped {
    Expression queries;
    Expression keys;
    Expression values;
    Expression seen;
};

/// It needs no matrix of scores, and no causal mask. The primitive's last query sees the last key.
/// So later keys are cut off, and any queries that come after all keys go apart.
Expression attendInOneStep(const Grouped& x, const Attending& how) {
    const double scale = how.scale != 0 ? how.scale : 1;
    if (how.causalStart == nullptr) {
        return x.queries.through(prim::Attention{1, false, scale}, {x.keys, x.values, x.seen});
    }
    const Expression among =
        (x.keys.length(3) - how.causalStart).map(MapOp::Clip, {0, x.queries.length(3)});
    const auto part = [&](bool isCausal, const Item& first, const Item& stop) {
        const Item reach = isCausal ? Item{how.causalStart + among} : Item{INT64_MAX};
        const Expression seen = x.seen != nullptr
                                    ? x.seen.expanded({x.queries.length(3), x.keys.length(3)})
                                          .sliced(3, first, stop)
                                          .sliced(4, 0, reach)
                                    : x.seen;
        return x.queries.sliced(3, first, stop)
            .through(prim::Attention{1, isCausal, scale},
                     {x.keys.sliced(3, 0, reach), x.values.sliced(3, 0, reach), seen});
    };
    return concatenated({part(true, 0, among), part(false, among, INT64_MAX)}, 3);
}

}  // namespace

// The heads are either before the steps or after them, and the other place has a length of 1.
Expression byHeads(const Expression& x, const Item& heads) {
    const Expression hasHeads = equals(x.rank(), 4);
    const Expression before = hasHeads.select(x.length(1), 1);
    const Expression after = hasHeads.select(1, valueOf(x.node(), heads));
    const Expression depth = x.length(-1) / after;
    return x.reshaped({x.length(0), before, x.length(-2), after, depth})
        .transposed({0, 1, 3, 2, 4})
        .reshaped({x.length(0), before * after, x.length(-2), depth});
}

Expression joinedHeads(const Expression& x, const Expression& like) {
    const Expression after = equals(like.rank(), 4).select(1, x.length(1));
    return x.reshaped({x.length(0), x.length(1) / after, after, x.shape(2)})
        .transposed({0, 1, 3, 2, 4})
        .reshaped({like.shape(0, -1), after * x.length(3)});
}

Expression appended(const Expression& past, const Expression& steps) {
    return past != nullptr ? concatenated({past, steps}, 2) : steps;
}

Expression placesOf(const Expression& queries, const Expression& start) {
    return start.reshaped({-1, 1, 1, 1}) +
           rangeTo(queries.node(), queries.length(2)).unsqueezed({1});
}

// The heads of a group get an axis of their own, along which keys and values are broadcast.
Attended attend(const Expression& queries, const Expression& keys, const Expression& values,
                const Attending& how) {
    const Expression groups = keys.length(1);
    const auto inGroups = [&](const Expression& given) {
        if (given == nullptr) {
            return given;
        }
        const Expression x = given.expanded({1, 1, 1, 1});
        const Expression count = x.length(1).map(MapOp::Minimum, {groups});
        return x.reshaped({x.length(0), count, x.length(1) / count, x.shape(2)});
    };
    const auto byQueryHead = [&](const Expression& x) {
        return x.reshaped({queries.shape(0, 3), x.length(-1)});
    };
    Grouped operands{inGroups(queries.widened()), keys.widened().unsqueezed({2}),
                     values.widened().unsqueezed({2}), inGroups(how.seen)};
    if (how.scale == 0) {
        operands.queries =
            operands.queries / queries.length(3).as(operands.queries.dtype()).map(MapOp::Sqrt);
    }

    Attending all = how;
    if (how.causalStart != nullptr) {
        all.hideUnless(rangeTo(keys.node(), keys.length(2)) <= placesOf(queries, how.causalStart));
    }
    if (all.seen != nullptr) {
        all.add(all.seen.select(0, valueOf(keys.node(), -infinity, operands.queries.dtype())));
    }
    const Expression bias = inGroups(all.bias);
    Expression scores = productOf(operands.queries, operands.keys.transposed({0, 1, 2, 4, 3}));
    scores = how.scale != 0 ? scores * how.scale : scores;
    const Expression capped = how.cap != 0 ? (scores / how.cap).map(MapOp::Tanh) * how.cap : scores;
    const Expression biased = bias != nullptr ? capped + bias : capped;
    const Expression weights = biased.through(prim::Softmax{});
    const auto unlessBlind = [&](const Expression& x) {
        return bias != nullptr
                   ? equals(bias.reduced(ReduceOp::Max, Items{-1}, true), -infinity).select(0, x)
                   : x;
    };
    return {byQueryHead(how.bias == nullptr && how.cap == 0
                            ? attendInOneStep(operands, how)
                            : unlessBlind(productOf(weights, operands.values))),
            {byQueryHead(scores), byQueryHead(capped), byQueryHead(biased),
             byQueryHead(unlessBlind(weights))}};
}

Expression rotated(const Expression& x, const Expression& cosines, const Expression& sines,
                   bool isInterleaved) {
    const Expression wide = x.widened();
    const Expression pairs = cosines.length(-1);
    const Expression c = cosines.unsqueezed({1});
    const Expression s = sines.unsqueezed({1});
    const Expression turning =
        wide.requiring(2 * pairs <= x.length(3), "there are more angles than pairs")
            .sliced(3, 0, 2 * pairs);
    const Expression a =
        isInterleaved ? turning.sliced(3, 0, INT64_MAX, 2) : turning.sliced(3, 0, pairs);
    const Expression b =
        isInterleaved ? turning.sliced(3, 1, INT64_MAX, 2) : turning.sliced(3, pairs);
    const Expression turned =
        (a * c - b * s)
            .through(prim::Concat{isInterleaved ? 4 : 3, wide.dtype(), true}, {a * s + b * c});
    return concatenated({turned.reshaped({turning.shape()}), wide.sliced(3, 2 * pairs)}, 3)
        .as(x.dtype());
}

}  // namespace nd::detail
