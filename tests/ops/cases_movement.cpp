#include <algorithm>
#include <cstdlib>

#include <nd/assembly.hpp>
#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/random.hpp>
#include <nd/views.hpp>

#include "ops/cases.hpp"

namespace nd::test {
namespace {

using reference::fromStart;
using reference::tabulate;

constexpr Traits constant{.gradient = Gradient::No};
constexpr Traits floats{Gives::Promoted, Takes::Floats, Gradient::No};
constexpr Traits positions{Gives::Int64, Takes::All, Gradient::No};

/// An op without inputs.
Case makes(const char* op, NDArray (*call)(In), const Tensor& result, Traits traits = constant) {
    return {op, {Inputs{}}, call, [result](Host) { return result; }, traits};
}

/// An op that gives the shape and dtype of its input, and one value everywhere.
Case like(const char* op, NDArray (*call)(In), double value) {
    return {op,
            {{{{3, 5}, anyValue, Role::Model}}, {{{}, anyValue, Role::Model}}},
            call,
            [value](Host t) { return tabulate(t[0].shape, [value](At) { return value; }); },
            constant};
}

/// An op that gives the values of its input.
Case copies(const char* op, NDArray (*call)(In), Traits traits = {}) {
    return row(op, eachOf({{3, 1, 5}, {}, {0, 2}}), call, [](Host t) { return t[0]; }, traits);
}

/// An op that keeps the row-major order of the elements.
Case reshapes(const char* op, const Ints& from, NDArray (*call)(In), const Ints& to) {
    return {op, eachOf({from}), call, [to](Host t) { return Tensor{to, t[0].values}; }, {}};
}

/// An op whose element at `i` is the input's at `source(i)`, or `outside` if there is none.
Case moves(const char* op, const Ints& from, NDArray (*call)(In), const Ints& to,
           Ints (*source)(At), double outside = 0) {
    const auto expected = [=](Host t) {
        return tabulate(to, [&](At i) {
            const Ints at = source(i);
            const auto within = [](auto entry, auto length) {
                return entry >= 0 && entry < length;
            };
            return std::ranges::equal(at, from, within) ? t[0].at(at) : outside;
        });
    };
    return {op, eachOf({from}), call, expected, {}};
}

Input indices(const Ints& shape, double length) {
    return {shape, {-length, length - 1, false}, Role::Positions};
}

Input mask(const Ints& shape) {
    return {shape, anyValue, Role::Mask};
}

/// Joins along the first axis, or along the last.
Tensor joined(Host parts, bool last) {
    const std::size_t axis = last ? parts[0].shape.size() - 1 : 0;
    Ints shape = parts[0].shape;
    for (std::size_t i = 1; i < parts.size(); ++i) {
        shape[axis] += parts[i].shape[axis];
    }
    return tabulate(shape, [&](Ints at) {
        const Tensor* part = parts.data();
        for (; at[axis] >= part->shape[axis]; ++part) {
            at[axis] -= part->shape[axis];
        }
        return part->at(at);
    });
}

Tensor stackedLast(Host parts) {
    Tensors columns = parts;
    std::ranges::for_each(columns, [](Tensor& x) { x.shape.push_back(1); });
    return joined(columns, true);
}

Tensor takenFlat(Host t) {
    return tabulate(t[1].shape, [&](At i) {
        return t[0].values.at(fromStart(t[1].at(i), std::ssize(t[0].values)));
    });
}

/// Along the middle one of three axes.
Tensor takenInside(Host t) {
    Ints shape = t[1].shape;
    shape.insert(shape.begin(), t[0].shape[0]);
    shape.push_back(t[0].shape[2]);
    return tabulate(shape, [&](At i) {
        const double index = t[1].at({i.begin() + 1, i.end() - 1});
        return t[0].at({i.front(), fromStart(index, t[0].shape[1]), i.back()});
    });
}

Tensor extracted(Host t) {
    Tensor result{{t[1].shape.begin() + std::ssize(t[0].shape), t[1].shape.end()}, {}};
    result.shape.insert(result.shape.begin(), std::ranges::count(t[0].values, 1));
    for (std::size_t i = 0; i < t[1].values.size(); ++i) {
        if (t[0].values[i * t[0].values.size() / t[1].values.size()] != 0) {
            result.values.push_back(t[1].values[i]);
        }
    }
    return result;
}

/// One row for each element that is not 0, with its position.
Tensor nonzeroPositions(Host t) {
    Tensor result{{0, std::ssize(t[0].shape)}, {}};
    tabulate(t[0].shape, [&](At i) {
        if (t[0].at(i) != 0) {
            ++result.shape[0];
            result.values.insert(result.values.end(), i.begin(), i.end());
        }
        return 0;
    });
    return result;
}

NDArray assigned(const NDArray& target, const NDArray& values) {
    target.assign(values);
    return target;
}

/// Twice the first input, with a gradient of the test's own.
NDArray doubled(In x) {
    return withGradient<Derivatives::All>(
        "doubled", stopGradient(x[0]) * 2, {x[0]}, {},
        [](const Backward& backward) { backward.give(0, backward.gradient() * 2); });
}

}  // namespace

// clang-format off
Cases movementCases() {
    static constexpr Slice reversed{.step = -1};
    const std::vector<Inputs> scattered{
        {{{3, 5}}, indices({3, 7}, 5), {{3, 7}}}, {{{3, 5}}, indices({1, 2}, 5), {{}}},
        {{{2, 3, 2}}, indices({2, 4, 1}, 3), {{4, 2}}}, {{{1, 3}}, indices({4, 2}, 3), {{4, 1}}},
        {{{3, 5}}, indices({3, 0}, 5), {{1}}}, {{{2, 3}}, indices({2, 2}, 3), {{1, 1, 2, 1}}}};
    return {
        makes("empty",    [](In x) { return empty({2, 0}, x.dtype, x.device); },  {{2, 0}, {}}),
        makes("zeros",    [](In x) { return zeros({1, 3}, x.dtype, x.device); },  {{1, 3}, {0, 0, 0}}),
        makes("ones",     [](In x) { return ones({}, x.dtype, x.device); },       {{}, {1}}),
        makes("full",     [](In x) { return full({2}, 7, x.dtype, x.device); },   {{2}, {7, 7}}),
        makes("eye",      [](In x) { return eye(2, x.dtype, x.device); },         {{2, 2}, {1, 0, 0, 1}}),
        makes("linspace", [](In x) { return linspace(0, 3, 3, x.dtype, x.device); }, {{3}, {0, 1.5, 3}}),
        makes("arange",   [](In x) { return arange(5, -2, -3, x.device); },       {{3}, {5, 2, -1}}, positions),
        makes("array",    [](In x) { return array({{1.5}, {2.5}}, x.device); },   {{2, 1}, {1.5, 2.5}}, {Gives::Float64, Takes::All, Gradient::No}),
        makes("wrap",     [](In x) { static const std::int64_t seven = 7; return wrap(&seven, {2}, Strides{0}).to(x.device); }, {{2}, {7, 7}}, positions),
        makes("uniform",  [](In x) { return Generator{1}.uniform({2}, 3, 3, x.dtype, x.device); }, {{2}, {3, 3}}, floats),
        makes("normal",   [](In x) { return Generator{1}.normal({2}, 3, 0, x.dtype, x.device); },  {{2}, {3, 3}}, floats),
        makes("integers", [](In x) { return Generator{1}.integers({2}, 3, 4, x.dtype, x.device); }, {{2}, {3, 3}}, {.takes = Takes::Integers}),
        makes("permutation", [](In x) { return sort(Generator{1}.split().permutation(3, x.device)); }, {{3}, {0, 1, 2}}, positions),
        like("emptyLike", [](In x) { return assigned(emptyLike(x[0]), ones({}, x.device)); }, 1),
        like("zerosLike", [](In x) { return zerosLike(x[0]); }, 0),
        like("onesLike",  [](In x) { return onesLike(x[0]); }, 1),
        like("fullLike",  [](In x) { return fullLike(x[0], 2.5); }, 2.5),

        copies("dup",          [](In x) { return x[0].dup(); }),
        copies("to",           [](In x) { return x[0].to(x.device); }),
        copies("detach",       [](In x) { return x[0].detach(); }),
        copies("leverage",     [](In x) { return x[0].leverage(); }),
        copies("leverageTo",   [](In x) { return x[0].leverageTo("unknown"); }),
        copies("leverageOrDetach", [](In x) { return x[0].leverageOrDetach("unknown"); }),
        copies("migrate",      [](In x) { return x[0].migrate(); }),
        copies("asContiguous", [](In x) { return asContiguous(x[0]); }),
        copies("stopGradient", [](In x) { return stopGradient(x[0]); }, constant),
        copies("astype",       [](In x) { return astype(x[0], DType::Float64); }, {Gives::Float64}),
        copies("astype",       [](In x) { return astype(x[0], DType::Int64); }, positions),
        copies("astype",       [](In x) { return astype(x[0], DType::Bool); }, {Gives::Bool, Takes::All, Gradient::No}),
        copies("assign",       [](In x) { const NoGrad off; return assigned(emptyLike(x[0]), x[0]); }, constant),
        row("stopGradient", eachOf({{3, 5}}), doubled,
            [](Host t) { return map(t, [](Lane v) { return 2 * v[0]; }); }, {.takes = Takes::Numbers}),

        reshapes("reshape",    {2, 3, 5}, [](In x) { return reshape(x[0], {5, -1}); },    {5, 6}),
        reshapes("reshape",    {6, 5},    [](In x) { return reshape(x[0], {2, 3, 1, 5}); }, {2, 3, 1, 5}),
        reshapes("reshape",    {1, 1},    [](In x) { return reshape(x[0], {}); },         {}),
        reshapes("reshape",    {0, 3},    [](In x) { return reshape(x[0], {-1, 7}); },    {0, 7}),
        reshapes("ravel",      {3, 5},    [](In x) { return ravel(x[0]); },               {15}),
        reshapes("ravel",      {},        [](In x) { return ravel(x[0]); },               {1}),
        reshapes("expandDims", {3, 5},    [](In x) { return expandDims(x[0], {-1, 1}); }, {3, 1, 5, 1}),
        reshapes("squeeze",    {1, 3, 1}, [](In x) { return squeeze(x[0]); },             {3}),
        reshapes("squeeze",    {1, 3, 1}, [](In x) { return squeeze(x[0], -1); },         {1, 3}),
        reshapes("transpose",  {},        [](In x) { return transpose(x[0]); },           {}),
        reshapes("flip",       {0, 3},    [](In x) { return flip(x[0]); },                {0, 3}),
        reshapes("slice",      {3, 0},    [](In x) { return slice(x[0], {2, 1}, 0); },    {0, 0}),
        reshapes("tile",       {3},       [](In x) { return tile(x[0], {1, 1}); },        {1, 3}),
        reshapes("roll",       {2, 0},    [](In x) { return roll(x[0], 3, 1); },          {2, 0}),
        reshapes("pad",        {},        [](In x) { return pad(x[0], 1, 1, PadMode::Edge); }, {}),

        moves("transpose", {2, 3, 5}, [](In x) { return transpose(x[0]); },             {5, 3, 2}, [](At i) { return Ints{i[2], i[1], i[0]}; }),
        moves("transpose", {2, 3, 5}, [](In x) { return transpose(x[0], {-1, 0, 1}); }, {5, 2, 3}, [](At i) { return Ints{i[1], i[2], i[0]}; }),
        moves("swapAxes",  {2, 3, 5}, [](In x) { return swapAxes(x[0], -1, 1); },       {2, 5, 3}, [](At i) { return Ints{i[0], i[2], i[1]}; }),
        moves("moveAxis",  {2, 3, 5}, [](In x) { return moveAxis(x[0], 0, -1); },       {3, 5, 2}, [](At i) { return Ints{i[2], i[0], i[1]}; }),
        moves("moveAxis",  {2, 3, 5}, [](In x) { return moveAxis(x[0], 2, 0); },        {5, 2, 3}, [](At i) { return Ints{i[1], i[2], i[0]}; }),
        moves("broadcastTo", {3, 1},  [](In x) { return broadcastTo(x[0], {2, 3, 5}); }, {2, 3, 5}, [](At i) { return Ints{i[1], 0}; }),
        moves("broadcastTo", {3, 1},  [](In x) { return broadcastTo(x[0], {3, 0}); },   {3, 0}, [](At i) { return i; }),
        moves("slice",     {3, 7},    [](In x) { return slice(x[0], {-2, 0, -2}, -1); }, {3, 3}, [](At i) { return Ints{i[0], 5 - 2 * i[1]}; }),
        moves("subscript", {3, 7},    [](In x) { return x[0][-1]; },                    {7},    [](At i) { return Ints{2, i[0]}; }),
        moves("subscript", {3, 7},    [](In x) { return x[0](1, -3); },                 {},     [](At) { return Ints{1, 4}; }),
        moves("subscript", {2, 3, 5}, [](In x) { return x[0](reversed, newAxis, ellipsis, 3); }, {2, 1, 3}, [](At i) { return Ints{1 - i[0], i[2], 3}; }),
        moves("flip",      {3, 5},    [](In x) { return flip(x[0]); },                  {3, 5}, [](At i) { return Ints{2 - i[0], 4 - i[1]}; }),
        moves("flip",      {3, 5},    [](In x) { return flip(x[0], -1); },              {3, 5}, [](At i) { return Ints{i[0], 4 - i[1]}; }),
        moves("diagonal",  {2, 3, 5}, [](In x) { return diagonal(x[0], 1); },           {2, 3}, [](At i) { return Ints{i[0], i[1], i[1] + 1}; }),
        moves("diagonal",  {3, 5},    [](In x) { return diagonal(x[0], -1); },          {2},    [](At i) { return Ints{i[0] + 1, i[0]}; }),
        moves("diagonal",  {3, 5},    [](In x) { return diagonal(x[0], 9); },           {0},    [](At i) { return i; }),
        moves("split",     {3, 6},    [](In x) { return split(x[0], 3, -1).at(2); },    {3, 2}, [](At i) { return Ints{i[0], i[1] + 4}; }),
        moves("splitAt",   {7, 2},    [](In x) { return splitAt(x[0], {1, -2}).at(1); }, {4, 2}, [](At i) { return Ints{i[0] + 1, i[1]}; }),
        moves("splitAt",   {2, 7},    [](In x) { return splitAt(x[0], {4}, 1).at(1); }, {2, 3}, [](At i) { return Ints{i[0], i[1] + 4}; }),

        moves("pad", {2, 3}, [](In x) { return pad(x[0], {1, 0}, 2, PadMode::Constant, 7); }, {5, 5}, [](At i) { return Ints{i[0] - 1, i[1]}; }, 7),
        moves("pad", {0},    [](In x) { return pad(x[0], 1, 2); },                            {3},    [](At i) { return i; }),
        moves("pad", {2, 3}, [](In x) { return pad(x[0], {0, 2}, {1, 0}, PadMode::Edge); },   {3, 5}, [](At i) { return Ints{std::min<std::int64_t>(i[0], 1), std::max<std::int64_t>(i[1] - 2, 0)}; }),
        moves("pad", {1, 3}, [](In x) { return pad(x[0], {1, 6}, 2, PadMode::Reflect); },     {4, 11}, [](At i) { return Ints{0, std::abs(i[1] % 4 - 2)}; }),
        moves("pad", {2, 3}, [](In x) { return pad(x[0], {1, 4}, {0, 5}, PadMode::Wrap); },   {3, 12}, [](At i) { return Ints{(i[0] + 1) % 2, (i[1] + 2) % 3}; }),
        moves("tile",   {2, 3}, [](In x) { return tile(x[0], {2, 1, 3}); }, {2, 2, 9}, [](At i) { return Ints{i[1], i[2] % 3}; }),
        moves("tile",   {2, 3}, [](In x) { return tile(x[0], 2); },         {2, 6},    [](At i) { return Ints{i[0], i[1] % 3}; }),
        moves("tile",   {2, 3}, [](In x) { return tile(x[0], {0, 2}); },    {0, 6},    [](At i) { return i; }),
        moves("repeat", {2, 3}, [](In x) { return repeat(x[0], 3, 0); },    {6, 3},    [](At i) { return Ints{i[0] / 3, i[1]}; }),
        moves("repeat", {2, 3}, [](In x) { return repeat(x[0], 2, -1); },   {2, 6},    [](At i) { return Ints{i[0], i[1] / 2}; }),
        moves("roll",   {3, 5}, [](In x) { return roll(x[0], 7, -1); },     {3, 5},    [](At i) { return Ints{i[0], (i[1] + 3) % 5}; }),
        moves("roll",   {3, 5}, [](In x) { return roll(x[0], -1, 0); },     {3, 5},    [](At i) { return Ints{(i[0] + 1) % 3, i[1]}; }),
        moves("tril", {2, 3, 5}, [](In x) { return tril(x[0], 1); },        {2, 3, 5}, [](At i) { return i[2] <= i[1] + 1 ? i : Ints{}; }),
        moves("triu", {5, 3},    [](In x) { return triu(x[0], -1); },       {5, 3},    [](At i) { return i[1] >= i[0] - 1 ? i : Ints{}; }),
        row("concatenate", {{{{2, 3}}, {{0, 3}}, {{5, 3}}}, {{{3}}}, {{{2, 0}}, {{1, 0}}}},
            [](In x) { return concatenate(x.arrays); }, [](Host t) { return joined(t, false); }),
        row("concatenate", {{{{2, 3, 1}}, {{2, 3, 2}}}},
            [](In x) { return concatenate({x[0], x[1]}, -1); }, [](Host t) { return joined(t, true); }),
        row("stack", {{{{2, 3}}, {{2, 3}}, {{2, 3}}}, {{{}}, {{}}}, {{{0}}}},
            [](In x) { return stack(x.arrays, -1); }, stackedLast),

        row("take", {{{{3, 5}}, indices({2, 7}, 15)}, {{{}}, indices({3}, 1)}, {{{5}}, indices({}, 5)}, {{{0}}, indices({0}, 1)}},
            [](In x) { return take(x[0], x[1]); }, takenFlat),
        row("take", {{{{2, 5, 3}}, indices({2, 3}, 5)}, {{{2, 5, 3}}, indices({}, 5)}, {{{2, 5, 3}}, indices({0}, 5)}},
            [](In x) { return take(x[0], x[1], -2); }, takenInside),
        row("gather", {{{{3, 5}}, indices({3, 7}, 5)}, {{{2, 3, 1}}, indices({1, 4, 2}, 3)}, {{{0, 5}}, indices({1, 2}, 5)}},
            [](In x) { return gather(x[0], x[1], 1); }, [](Host t) { return reference::gather(t[0], t[1], 1); }),
        row("scatter", scattered, [](In x) { return scatter(x[0], x[1], x[2], 1); },
            [](Host t) { return reference::scatter(t[0], t[1], t[2], 1, false); }, {Gives::First}),
        row("scatterAdd", scattered, [](In x) { return scatterAdd(x[0], x[1], x[2], 1); },
            [](Host t) { return reference::scatter(t[0], t[1], t[2], 1, true); }, {Gives::First}),
        row("nonzero", eachOf({{2, 3, 5}, {7}, {0, 2}}),
            [](In x) { return stack(nonzero(x[0]), -1); }, nonzeroPositions, positions),
        row("extract", {{mask({3, 5}), {{3, 5}}}, {mask({7}), {{7, 2}}}, {mask({}), {{3}}}, {mask({0}), {{0, 2}}}},
            [](In x) { return extract(x[0], x[1]); }, extracted),
    };
}
// clang-format on

}  // namespace nd::test
