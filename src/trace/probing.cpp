#include "trace/probing.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "primitive/apply.hpp"
#include "trace/generalize.hpp"

namespace nd::detail {
namespace {

constexpr std::size_t mostInSubsets = 6;  // of axes with one length, whose subsets are all tried
constexpr std::size_t mostPairs = 32;     // of axes with unequal lengths
constexpr std::size_t jointProbes = 4;

using Shapes = std::vector<Shape>;

struct Axis {
    std::size_t input;
    std::size_t axis;
    std::int64_t length;

    bool isClosed = false;    ///< a probe has shown that no one program fits
    bool movesAlone = false;  ///< at some length, be it by broadcasting
    bool isSettled = false;   ///< a move has changed it, and not only to a length that broadcasts
    std::int64_t least = 0;
    std::optional<std::int64_t> shortest{};  ///< of the probes that count
    const Axis* tiedTo = nullptr;
};

/// Axes that change together: by the same difference as the first, or in proportion to it.
struct Move {
    enum class Rule : std::uint8_t { Shift, ScaleDown, ScaleUp };

    std::vector<Axis*> axes;
    Rule rule = Rule::Shift;
    std::vector<std::int64_t> lengths{};  ///< of the first axis, that have worked

    /// Returns whether all may have their new lengths.
    bool applyTo(Shapes& shapes, std::int64_t length, std::int64_t least) const {
        const std::int64_t from = axes.front()->length;
        return std::ranges::all_of(axes, [&](const Axis* axis) {
            std::int64_t& to = shapes[axis->input][axis->axis];
            to = rule == Rule::Shift
                     ? axis->length + length - from
                     : (axis->length * length + (rule == Rule::ScaleUp ? from - 1 : 0)) / from;
            return to >= std::max(least, axis->least);
        });
    }
};

/// A part of the example, or wrapped repeats of it.
NDArray resized(NDArray x, const Shape& shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > x.shape()[axis]) {
            const NDArray picks = allocate("trace", {shape[axis]}, DType::Int64, Device::cpu());
            auto* const data = picks.data<std::int64_t>();
            for (std::int64_t i = 0; i < shape[axis]; ++i) {
                data[i] = i % x.shape()[axis];
            }
            x = apply("trace", prim::Take{static_cast<std::int64_t>(axis)}, {x, picks});
        }
    }
    return viewOf(x, {shape, x.strides(), ArrayAccess::offset(x)});
}

class Prober {
public:
    Prober(const TracedFunction& function, ArrayList examples, Trace first, Snapshots& snapshots,
           ProbeRange range)
        : function_(function), examples_(examples), snapshots_(snapshots), range_(range) {
        traces_.push_back(std::move(first));
        for (std::size_t input = 0; input < examples.size(); ++input) {
            const Shape& shape = shapes_.emplace_back(examples[input].shape());
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                axes_.push_back({input, axis, shape[axis], shape[axis] == 0});
            }
        }
    }

    Findings run() {
        for (Axis& axis : axes_) {
            if (!axis.isClosed) {
                explore({{&axis}});
            }
        }
        std::set<std::int64_t> lengths;
        for (const Axis& axis : axes_) {
            if (lengths.insert(axis.length).second) {
                exploreEqualAxes(axis.length);
            }
        }
        exploreUnequalPairs();

        Findings findings{std::move(traces_), {shapes_.size(), std::vector<AxisFinding>{}}};
        using enum AxisFinding::Kind;
        for (const Axis& axis : axes_) {
            const Axis& first = axis.tiedTo != nullptr ? *axis.tiedTo : axis;
            AxisFinding found{axis.isClosed ? Differing : Constrained,
                              axis.length,
                              axis.length,
                              {first.input, first.axis}};
            if (axis.shortest) {
                const auto shortest = std::min<std::int64_t>({*axis.shortest, axis.length, 2});
                found = {
                    Open, range_.longer ? 0 : std::max(axis.least, shortest), {}, found.tiedTo};
            }
            findings.inputs[axis.input].push_back(found);
        }
        return findings;
    }

private:
    enum class Outcome : std::uint8_t { Kept, Thrown, Differs };

    std::int64_t leastLength() const noexcept { return range_.isOurs && !range_.longer ? 0 : 1; }

    /// The longest comes first.
    std::set<std::int64_t, std::greater<>> lengthsFor(std::int64_t length, bool sparse) const {
        std::set<std::int64_t, std::greater<>> lengths{length - 1, length / 2};
        if (range_.longer) {
            lengths.insert({length + 1, 2 * length});
        }
        // If only the multiples of some number work, these are among them.
        for (std::int64_t rest = length, prime = 2; rest > 1; ++prime) {
            for (; rest % prime == 0; rest /= prime) {
                lengths.insert({length / prime, length - length / prime});
            }
        }
        if (!sparse) {
            lengths.insert({0, 1, 2, 3, 4, 5, 7, length - 2, length - 3});
            for (std::int64_t other = 1; other < length; other *= 2) {
                lengths.insert(other);
            }
            if (range_.longer) {
                lengths.insert({length + 2, length + 3, 2 * length + 1, 8, 16, 17});
            }
        } else if (length > 2) {
            lengths.erase(1);  // it may work by broadcasting
        }
        std::erase_if(lengths, [&](std::int64_t other) {
            return other < leastLength() || other == length || (other > length && !range_.longer);
        });
        return lengths;
    }

    /// Adds a trace if it has the steps of the others.
    Outcome probe(const Shapes& shapes) try {
        std::optional<Trace> trace = traceAt(function_, examples_, shapes, snapshots_);
        if (!trace) {
            return Outcome::Thrown;
        }
        if (findDifference(traces_.front(), *trace, Compare::Steps)) {
            return Outcome::Differs;
        }
        traces_.push_back(std::move(*trace));
        return Outcome::Kept;
    } catch (const Untraceable&) {
        return Outcome::Differs;
    }

    Outcome probe(const Move& move, std::int64_t length, Shapes shapes) {
        return move.applyTo(shapes, length, leastLength()) ? probe(shapes) : Outcome::Thrown;
    }

    bool fits() const {
        Draft draft;
        std::vector<Value*> inputs;
        for (const NDArray& example : examples_) {
            inputs.push_back(draft.addInput({"", example.dtype(), std::nullopt}));
        }
        return generalize(traces_, draft, inputs).has_value();
    }

    /// Changes the move's axes along with all that are open. The lengths fall from round to round,
    /// not in step, and in the last each is the shortest that is not 0.
    bool agreesJointly(const Move& move) {
        for (std::size_t round = 0; round < jointProbes && !moves_.empty(); ++round) {
            Shapes shapes = shapes_;
            std::size_t turn = round;
            const auto pick = [&](const Move& one) {
                const std::size_t last =
                    one.lengths.size() -
                    (one.lengths.size() > 1 && one.lengths.back() == 0 ? 2 : 1);
                return one.lengths[std::min(last, round * last / (jointProbes - 1) + turn++ % 2)];
            };
            for (const Move& earlier : moves_) {
                if (Shapes moved = shapes; earlier.applyTo(moved, pick(earlier), 1)) {
                    shapes = moved;
                }
            }
            if (probe(move, pick(move), shapes) == Outcome::Differs) {
                return false;
            }
        }
        return true;
    }

    /// Code often treats the lengths 0 and 1 apart. If only those differ, only those are refused.
    void explore(Move move) {
        const std::size_t known = traces_.size();
        const auto lengths = lengthsFor(move.axes.front()->length, false);
        const auto isSpecial = [&](std::int64_t length) { return length < 2 && !range_.longer; };
        bool agrees = true;
        for (const std::int64_t length : lengths) {
            if (agrees && !isSpecial(length)) {
                const Outcome outcome = probe(move, length, shapes_);
                agrees = outcome != Outcome::Differs;
                if (outcome == Outcome::Kept) {
                    move.lengths.push_back(length);
                }
            }
        }
        if (!agrees || (!move.lengths.empty() && !(agreesJointly(move) && fits()))) {
            traces_.resize(known);
            close(move);
            return;
        }
        for (const std::int64_t length : lengths) {
            if (isSpecial(length)) {
                exploreSpecial(move, length);
            }
        }
        if (!move.lengths.empty()) {
            accept(std::move(move), known);
        }
    }

    void exploreSpecial(Move& move, std::int64_t length) {
        const std::size_t known = traces_.size();
        const Outcome outcome = probe(move, length, shapes_);
        if (outcome == Outcome::Kept && agreesJointly({move.axes, move.rule, {length}}) && fits()) {
            move.lengths.push_back(length);
        } else if (outcome != Outcome::Thrown) {
            traces_.resize(known);
            for (Axis* const axis : move.axes) {
                axis->least = std::max(axis->least, length + 1);
            }
        }
    }

    /// An axis that an earlier move has opened stays so only if no other can change with it.
    void close(const Move& move) {
        const bool isAnyFixed =
            std::ranges::any_of(move.axes, [](const Axis* axis) { return !axis->shortest; });
        for (Axis* const axis : move.axes) {
            axis->isClosed = true;
            if (!isAnyFixed) {
                axis->shortest.reset();
            }
        }
    }

    void accept(Move move, std::size_t firstTrace) {
        const Axis* tie = nullptr;
        const std::int64_t length = move.axes.front()->length;
        for (Axis* const axis : move.axes) {
            for (const Trace& trace : std::span{traces_}.subspan(firstTrace)) {
                axis->shortest = std::min(axis->shortest.value_or(axis->length),
                                          trace.values[axis->input].shape[axis->axis]);
            }
            axis->movesAlone = axis->movesAlone || move.axes.size() == 1;
            // To be checked, axes that could also broadcast would take too many combinations.
            if ((range_.isChecked || !axis->movesAlone) && !axis->isSettled &&
                axis->length == length) {
                axis->tiedTo = tie = tie != nullptr ? tie : axis;
            }
            axis->isSettled =
                axis->isSettled || move.lengths.front() > 1 || (length <= 2 && !range_.longer);
        }
        moves_.push_back(std::move(move));
    }

    /// Explores the move if it is needed, and works at some length.
    void attempt(const Move& move) {
        if (std::ranges::any_of(move.axes, &Axis::isClosed) ||
            std::ranges::all_of(move.axes, &Axis::isSettled)) {
            return;
        }
        const std::size_t known = traces_.size();
        const bool works = std::ranges::any_of(
            lengthsFor(move.axes.front()->length, true),
            [&](auto length) { return probe(move, length, shapes_) != Outcome::Thrown; });
        traces_.resize(known);
        if (works) {
            explore(move);
        }
    }

    void exploreEqualAxes(std::int64_t length) {
        std::vector<Axis*> equal;
        for (Axis& axis : axes_) {
            if (axis.length == length && !axis.isClosed) {
                equal.push_back(&axis);
            }
        }
        const auto attemptWhere = [&](const auto& isMember) {
            Move move;
            for (std::size_t i = 0; i < equal.size(); ++i) {
                if (isMember(i)) {
                    move.axes.push_back(equal[i]);
                }
            }
            if (move.axes.size() > 1) {
                attempt(move);
            }
        };
        if (equal.size() > mostInSubsets) {
            for (std::size_t axis = 0; axis < maxRank; ++axis) {
                attemptWhere([&](std::size_t i) { return equal[i]->axis == axis; });
            }
            attemptWhere([&](std::size_t i) { return !equal[i]->isSettled; });
            return;
        }
        for (int size = 2; std::cmp_less_equal(size, equal.size()); ++size) {
            for (unsigned subset = 0; subset < 1U << equal.size(); ++subset) {
                if (std::popcount(subset) == size) {
                    attemptWhere([&](std::size_t i) { return contains(subset, i); });
                }
            }
        }
    }

    /// Such as a signal, and a mask for what a strided convolution makes of it.
    void exploreUnequalPairs() {
        using enum Move::Rule;
        std::size_t pairs = 0;
        for (Axis& a : axes_) {
            for (Axis& b : axes_) {
                if (a.input != b.input && a.length > b.length && b.length > 1 && !a.isSettled &&
                    !b.isSettled && pairs++ < mostPairs) {
                    for (const Move::Rule rule : {Shift, ScaleDown, ScaleUp}) {
                        attempt({{&a, &b}, rule});
                    }
                }
            }
        }
    }

    const TracedFunction& function_;
    ArrayList examples_;
    Snapshots& snapshots_;
    ProbeRange range_;
    Shapes shapes_;
    std::vector<Axis> axes_;
    std::vector<Move> moves_;
    std::vector<Trace> traces_;
};

}  // namespace

std::optional<Trace> traceAt(const TracedFunction& function, ArrayList examples,
                             std::span<const Shape> shapes, Snapshots& snapshots) {
    std::vector<NDArray> inputs;
    inputs.reserve(shapes.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        inputs.push_back(resized(examples[i], shapes[i]));
    }
    try {
        return recordTrace(function, inputs, snapshots, Products::Blank);
    } catch (const Untraceable&) {
        throw;
    } catch (const OutOfMemoryError&) {
        throw;
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

Findings probeLengths(const TracedFunction& function, ArrayList examples, Trace first,
                      Snapshots& snapshots, ProbeRange range) {
    return Prober{function, examples, std::move(first), snapshots, range}.run();
}

}  // namespace nd::detail
