// Runs every row of the table over dtypes, layouts and places, and checks its gradients.

#include "ops/cases.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <set>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/replay.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "support/checks.hpp"
#include "support/device.hpp"
#include "support/gradients.hpp"

namespace nd::test {

Case row(const char* op, std::vector<Inputs> variants, NDArray (*call)(In),
         Tensor (*expected)(Host), Traits traits) {
    return {op, std::move(variants), call, expected, traits};
}

std::vector<Inputs> eachOf(const std::vector<Ints>& shapes, Domain domain) {
    std::vector<Inputs> variants(shapes.size());
    std::ranges::transform(shapes, variants.begin(),
                           [&](At shape) { return Inputs{{shape, domain}}; });
    return variants;
}

namespace {

using enum DType;

enum class Layout : std::uint8_t { Compact, Transposed, Strided, Reversed, Broadcast };
constexpr std::array layouts{Layout::Compact, Layout::Transposed, Layout::Strided, Layout::Reversed,
                             Layout::Broadcast};

/// How the inputs of one run are stored. Each pair is for the first value and for all other inputs.
struct Storage {
    std::array<DType, 2> dtypes;
    std::array<Layout, 2> layouts{};
};

int kindOf(DType dtype) {
    return static_cast<int>(dtype != Bool) + static_cast<int>(isFloating(dtype));
}

/// The bits in a floating dtype's significand.
int digitsOf(DType dtype) {
    return std::array{11, 8, 24, 53}.at(static_cast<int>(dtype) - static_cast<int>(DType::Float16));
}

/// What a value of ordinary size becomes in a dtype.
double stored(double value, DType dtype) {
    if (dtype == Bool) {
        return value != 0 ? 1 : 0;
    }
    if (isFloating(dtype)) {
        int exponent = 0;
        const double fraction = std::frexp(value, &exponent);
        const int digits = digitsOf(dtype);
        return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
    }
    const double period = std::ldexp(1, 8 * static_cast<int>(itemSize(dtype)));
    const double whole = std::trunc(value);
    return whole - period * std::floor(whole / period + (dtype == UInt8 ? 0 : 0.5)) + 0.0;
}

/// Draws values. Floats are odd multiples of 1/256, which float16 holds, and differ from each other
/// where the domain has room: so no finite difference reaches across a tie or a kink.
class Sampler {
public:
    double next(Domain domain, DType dtype) {
        double value = draw(domain, dtype);
        for (int i = 0; i < 20 && isFloating(dtype) && !used_.insert(value).second; ++i) {
            value = draw(domain, dtype);
        }
        return stored(value, dtype);
    }

private:
    double between(double low, double high) {
        return low + static_cast<double>(random_() % static_cast<unsigned>(high - low + 1));
    }

    double draw(Domain domain, DType dtype) {
        const bool isSigned = dtype != Bool && dtype != UInt8;
        const double sign = isSigned && domain.eitherSign ? 2 * between(0, 1) - 1 : 1;
        if (isFloating(dtype) && domain.low < domain.high) {
            const double cell = between(std::ceil(domain.low * 128), domain.high * 128 - 1);
            return sign * (2 * cell + 1) / 256;
        }
        const double low = std::ceil(isSigned ? domain.low : std::max(domain.low, 0.0));
        return sign * between(low, dtype == Bool ? std::min(domain.high, 1.0) : domain.high);
    }

    std::minstd_rand random_{1};
    std::set<double> used_;
};

/// Under `Layout::Broadcast`, the tensor must not vary along its first axis.
NDArray upload(const Tensor& tensor, DType dtype, Layout layout = Layout::Compact) {
    NDArray compact = astype(array(tensor.values, tensor.shape, device()), dtype);
    if (layout == Layout::Transposed) {
        return transpose(transpose(compact).dup());
    }
    if (layout == Layout::Reversed) {
        return flip(flip(compact).dup());
    }
    if (layout == Layout::Broadcast && compact.ndim() > 0) {
        return broadcastTo(compact[Slice{0, 1}], compact.shape());
    }
    if (layout == Layout::Strided) {
        Ints room = tensor.shape;
        std::ranges::for_each(room, [](std::int64_t& length) { length = 2 * length + 1; });
        NDArray view = full(room, 99, dtype, device());
        for (std::size_t axis = 0; axis < room.size(); ++axis) {
            view = slice(view, {.start = 1, .step = 2}, axis);
        }
        view.assign(compact);
        return view;
    }
    return compact;
}

/// The inputs of one call, for the reference and for nd.
struct Trial {
    Trial(const Inputs& inputs, const Storage& storage) {
        Sampler sampler;
        std::optional<DType> promoted;
        for (const Input& input : inputs) {
            const bool isValue = input.role == Role::Value || input.role == Role::Model;
            const std::size_t which = isValue && !promoted ? 0 : 1;
            const Layout layout = storage.layouts[which];
            DType dtype = storage.dtypes[which];
            if (isValue) {
                promoted = promoteTypes(promoted.value_or(dtype), dtype);
            } else if (input.role == Role::Mask) {
                dtype = Bool;
            } else if (kindOf(dtype) != 1) {
                dtype = Int64;
            }
            Tensor tensor = reference::tabulate(
                input.shape, [&](At) { return sampler.next(input.domain, dtype); });
            if (layout == Layout::Broadcast && !tensor.shape.empty() && !tensor.values.empty()) {
                const std::size_t period = tensor.values.size() / tensor.shape[0];
                for (std::size_t i = period; i < tensor.values.size(); ++i) {
                    tensor.values[i] = tensor.values[i - period];
                }
            }
            arguments.arrays.push_back(upload(tensor, dtype, layout));
            name += " " + toString(dtype) + toString(Shape{tensor.shape}) + " in layout " +
                    std::to_string(static_cast<int>(layout));
            tensors.push_back(std::move(tensor));
        }
        arguments.dtype = promoted.value_or(storage.dtypes[0]);
        arguments.device = device();
    }

    Tensors tensors;
    Arguments arguments;
    std::string name = "on";
};

/// The dtype of the result, if the row holds for these arguments.
std::optional<DType> resultType(Traits traits, const Arguments& arguments) {
    const DType dtype = arguments.dtype;
    const int kind = kindOf(dtype);
    const std::array taken{true, kind > 0, kind == 2, kind == 1, kind < 2, kind == 0};
    const DType first = arguments.arrays.empty() ? dtype : arguments[0].dtype();
    if (!taken.at(static_cast<std::size_t>(traits.takes)) ||
        (traits.gives == Gives::First && kindOf(first) < kind)) {
        return std::nullopt;
    }
    const DType fractional = dtype == Int32 || dtype == Int64 ? Float64 : Float32;
    const std::array given{
        dtype, first,  kind == 2 ? dtype : fractional, kind == 2 ? dtype : Int64, Bool,
        Int64, Float64};
    return given.at(static_cast<std::size_t>(traits.gives));
}

/// A float may be off by the roundings of a short sum in float32 or float64, and by two to 16 bits.
double toleranceOf(DType dtype) {
    if (!isFloating(dtype)) {
        return 0;
    }
    return std::ldexp(64, -std::max(digitsOf(dtype), 24)) + std::ldexp(2, -digitsOf(dtype));
}

void expectResult(const NDArray& result, Tensor expected, DType dtype, double tolerance) {
    ASSERT_EQ(result.dtype(), dtype);
    ASSERT_EQ(result.device(), device());
    ASSERT_EQ(result.shape(), Shape{expected.shape});
    std::ranges::for_each(expected.values, [&](double& x) { x = stored(x, dtype); });
    EXPECT_TRUE(hasValues(result, expected.values, tolerance));
}

/// The gradient of the sum of the reference's results, each times its weight.
Tensor centralDifferences(const Case& row, Tensors inputs, std::size_t input, Lane weights) {
    constexpr double step = 0x1p-17;
    Tensor gradient = inputs[input];
    for (std::size_t i = 0; i < gradient.values.size(); ++i) {
        double& x = inputs[input].values[i];
        x += step;
        const Values above = row.expected(inputs).values;
        x -= 2 * step;
        const Values below = row.expected(inputs).values;
        x += step;
        gradient.values[i] = 0;
        for (std::size_t j = 0; j < weights.size(); ++j) {
            gradient.values[i] += weights[j] * (above[j] - below[j]) / (2 * step);
        }
    }
    return gradient;
}

const Cases& table() {
    static const Cases cases = [] {
        Cases all;
        for (const Cases& part : {elementwiseCases(), reductionCases(), movementCases()}) {
            all.insert(all.end(), part.begin(), part.end());
        }
        return all;
    }();
    return cases;
}

class EveryOp : public ::testing::TestWithParam<std::size_t> {
protected:
    /// With `into`, the result goes to an `Out` of that layout.
    void checkValues(const Storage& storage, std::optional<Layout> into = {}) const {
        for (const Inputs& inputs : row.variants) {
            Trial trial{inputs, storage};
            const std::optional<DType> dtype = resultType(row.traits, trial.arguments);
            if (!dtype || HasFailure()) {
                continue;
            }
            SCOPED_TRACE(trial.name);
            const Tensor expected = row.expected(trial.tensors);
            const Tensor filler{expected.shape, Values(expected.values.size(), 99)};
            const NDArray target = into ? upload(filler, *dtype, *into) : NDArray{};
            trial.arguments.out = into ? Out{target} : Out{};
            const NDArray result = row.call(trial.arguments);
            expectResult(into ? target : result, expected, *dtype, toleranceOf(*dtype));
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                EXPECT_TRUE(hasValues(trial.arguments[i], trial.tensors[i].values))
                    << "input " << i;
            }
        }
    }

    /// Those inputs collect a gradient for which `expected` has one.
    void checkGradients(const Inputs& inputs, const Storage& storage, const Tensor& weights,
                        const std::vector<std::optional<Tensor>>& expected) const {
        const WorkspaceScope scope{"gradients"};
        Trial trial{inputs, storage};
        SCOPED_TRACE(trial.name);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            trial.arguments.arrays[i].setRequiresGrad(expected[i].has_value());
        }
        const NDArray result = row.call(trial.arguments);
        ASSERT_EQ(result.requiresGrad(), row.traits.gradient == Gradient::Yes);
        if (!result.requiresGrad()) {
            return;
        }
        result.backward(upload(weights, Float64));
        // The differences are good to about 1e-9; the narrow dtypes round at each step of a
        // formula.
        const int digits = std::min(digitsOf(storage.dtypes[0]), digitsOf(storage.dtypes[1]));
        const double tolerance = 1e-7 + std::ldexp(64, -digits);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const std::optional<Tensor>& gradient = expected[i]) {
                SCOPED_TRACE("gradient of input " + std::to_string(i));
                const NDArray& x = trial.arguments[i];
                expectResult(x.grad(), *gradient, x.dtype(), tolerance);
            }
        }
    }

    void checkEachGradient() const {
        const Storage exact{{Float64, Float64}};
        for (const Inputs& inputs : row.variants) {
            const Trial trial{inputs, exact};
            if (inputs.empty() || !resultType(row.traits, trial.arguments)) {
                continue;
            }
            Sampler sampler;
            const Tensor weights = reference::tabulate(row.expected(trial.tensors).shape, [&](At) {
                return sampler.next(belowOne, Float64);
            });
            std::vector<std::optional<Tensor>> all(inputs.size());
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                if (trial.arguments[i].dtype() == Float64) {
                    // An op saves less if only one input needs a gradient.
                    std::vector<std::optional<Tensor>> one(inputs.size());
                    one[i] = all[i] = centralDifferences(row, trial.tensors, i, weights.values);
                    checkGradients(inputs, exact, weights, one);
                }
            }
            for (const Storage& storage :
                 {Storage{{Float64, Float64}, {Layout::Transposed, Layout::Strided}},
                  Storage{{Float32, Float32}, {Layout::Reversed, Layout::Transposed}},
                  Storage{{Float32, Float64}}, Storage{{DType::Float16, DType::Float16}}}) {
                checkGradients(inputs, storage, weights, all);
            }
        }
    }

    const Case& row = table()[GetParam()];
};

TEST_P(EveryOp, MatchesItsReferenceInEachDtypeAndLayout) {
    for (const DType dtype : allDtypes) {
        for (const Layout layout : layouts) {
            checkValues({{dtype, dtype}, {layout, layout}});
        }
    }
}

TEST_P(EveryOp, MatchesItsReferenceInAWorkspace) {
    for (const DType dtype : {Bool, Int32, DType::Float16, Float32}) {
        // The first cycle is learned, and the second runs in reused memory.
        for (int cycle = 0; cycle < 2; ++cycle) {
            const WorkspaceScope scope{"values"};
            checkValues({{dtype, dtype}, {Layout::Transposed, Layout::Compact}});
        }
    }
}

TEST_P(EveryOp, CombinesInputsOfDifferentDtypesAndLayouts) {
    std::size_t turn = 0;
    for (const DType first : allDtypes) {
        for (const DType second : allDtypes) {
            if (row.variants[0].size() > 1 && first != second) {
                ++turn;
                checkValues({{first, second}, {layouts[turn % 5], layouts[turn / 5 % 5]}});
            }
        }
    }
}

TEST_P(EveryOp, WritesIntoOutIfItTakesOne) {
    for (const DType dtype : allDtypes) {
        for (const Layout layout : {Layout::Compact, Layout::Transposed, Layout::Strided}) {
            if (row.traits.takesOut) {
                checkValues({{dtype, dtype}}, layout);
            }
        }
    }
}

TEST_P(EveryOp, HasTheGradientOfItsReference) {
    checkEachGradient();
}

TEST_P(EveryOp, HasGradientsOfItsGradient) {
    for (const Inputs& inputs : row.variants) {
        const Trial trial{inputs, {{Float64, Float64}}};
        if (inputs.empty() || row.traits.gradient == Gradient::No ||
            !resultType(row.traits, trial.arguments)) {
            continue;
        }
        if (any(isNan(row.call(trial.arguments))).item<bool>()) {
            continue;  // as the mean of nothing is
        }
        SCOPED_TRACE(trial.name);
        std::vector<NDArray> leaves;
        for (const NDArray& x : trial.arguments.arrays) {
            if (x.dtype() == Float64) {
                leaves.push_back(x.setRequiresGrad());
            }
        }
        expectRightHigherGradients(leaves, [&] { return row.call(trial.arguments); });
    }
}

TEST_P(EveryOp, MatchesItsReferenceWithinACompiledFunction) {
    Replay{device(), [&](ArrayList) {
               for (const DType dtype : {Int32, DType::Float16, Float32}) {
                   checkValues({{dtype, dtype}, {Layout::Compact, Layout::Reversed}});
               }
               checkEachGradient();
               return std::vector<NDArray>{};
           }}();
}

TEST_P(EveryOp, RefusesAStaleInputUnderItsOwnName) {
    const DType dtype = std::array{Float32, Float32, Float32, Int32, Int32, Bool}.at(
        static_cast<std::size_t>(row.traits.takes));
    for (const Inputs& inputs : row.variants) {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (inputs[i].role == Role::Model) {
                continue;
            }
            Trial trial{inputs, {{dtype, dtype}}};
            {
                const WorkspaceScope scope{"ended"};
                trial.arguments.arrays[i] = trial.arguments[i].dup();
            }
            EXPECT_THAT(messageOf<StaleArrayError>([&] { return row.call(trial.arguments); }),
                        ::testing::StartsWith(row.op + ":"))
                << "input " << i << " " << trial.name;
        }
    }
}

// The host's results for these are checked in special_values_test.cpp.
TEST_P(EveryOp, TreatsSpecialValuesOnAGpuAsOnTheHost) {
    if (device() == Device::cpu()) {
        GTEST_SKIP() << "it compares a GPU with the host";
    }
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const Values special{std::nan(""), infinity, -infinity, 0, -0.0, 1, -1, 2.5, -50, 50};
    std::minstd_rand random{1};
    for (int round = 0; round < 8; ++round) {
        for (const Inputs& inputs : row.variants) {
            const DType dtype = round % 2 == 0 ? Float32 : Float64;
            Trial trial{inputs, {{dtype, dtype}}};
            if (!resultType(row.traits, trial.arguments) || HasFailure()) {
                continue;
            }
            Arguments onHost{.dtype = dtype};
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                if (inputs[i].role == Role::Value) {
                    trial.arguments.arrays[i] = upload(
                        reference::tabulate(inputs[i].shape,
                                            [&](At) { return special[random() % special.size()]; }),
                        dtype);
                }
                onHost.arrays.push_back(trial.arguments[i].to(Device::cpu()));
            }
            EXPECT_TRUE(
                hasValues(row.call(trial.arguments), row.call(onHost).toVector<double>(), 1e-4))
                << trial.name;
        }
    }
}

/// Replaces the trial's values with leaves of 0, 1 and the infinities, and returns those.
std::vector<NDArray> makeSingular(const Inputs& inputs, Trial& trial, bool areAlike,
                                  std::minstd_rand& random) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const Values special{infinity, -infinity, 0, 0, 1};
    std::vector<NDArray> leaves;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].role == Role::Value) {
            const double one = special[random() % special.size()];
            const Tensor values = reference::tabulate(inputs[i].shape, [&](At) {
                return areAlike ? one : special[random() % special.size()];
            });
            leaves.push_back(upload(values, Float32).setRequiresGrad());
            trial.arguments.arrays[i] = leaves.back();
        }
    }
    return leaves;
}

/// Under weights of 1 no gradient may be NaN, and under weights of 0 all must be 0.
void expectDefinedGradients(const NDArray& result, const std::vector<NDArray>& leaves,
                            bool isWeighted) {
    result.backward(isWeighted ? onesLike(result) : zerosLike(result));
    for (const NDArray& leaf : leaves) {
        EXPECT_FALSE(any(isWeighted ? isNan(leaf.grad()) : leaf.grad() != 0).item<bool>())
            << leaf << " has the gradient " << leaf.grad() << " under weights of " << isWeighted;
    }
}

// A product of matrices multiplies infinity by the zeros of a gradient, and is left out.
TEST_P(EveryOp, HasNoGradientOfNanWhereItsResultIsANumber) {
    if (row.traits.gradient == Gradient::No || row.op == "matmul" || row.op == "linear") {
        return;
    }
    std::minstd_rand random{1};
    const int rounds = device() == Device::cpu() ? 40 : 4;
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
        for (const Inputs& inputs : row.variants) {
            Trial trial{inputs, {{Float32, Float32}}};
            if (inputs.empty() || !resultType(row.traits, trial.arguments)) {
                continue;
            }
            // Infinite gradients of both signs have no sum, so weights go with equal elements.
            const bool areAlike = round % 2 == 0;
            const std::vector<NDArray> leaves = makeSingular(inputs, trial, areAlike, random);
            if (const NDArray result = row.call(trial.arguments); result.requiresGrad()) {
                expectDefinedGradients(result, leaves,
                                       areAlike && !any(isNan(result)).item<bool>());
            }
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Table, EveryOp, ::testing::Range(std::size_t{0}, table().size()),
                         [](const ::testing::TestParamInfo<std::size_t>& test) {
                             return table()[test.param].op + "_" + std::to_string(test.param);
                         });

}  // namespace
}  // namespace nd::test
