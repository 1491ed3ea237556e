#include "compile/listing.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <ranges>

#include <nd/threads.hpp>

#include "compile/command_reader.hpp"

namespace nd::detail {
namespace {

/// Notes a command's operands. The address of each is that of its word.
struct Noting {
    Listing::Command& command;

    void* place(const Word& word, OperandUse use) {
        command.uses.push_back(
            {const_cast<Word*>(&word), use != OperandUse::Write, use != OperandUse::Read});
        return command.uses.back().word;
    }

    const void* number(const Word& word, bool isTunable) {
        if (isTunable) {
            command.tunables.push_back(operand::indexOf(word));
        }
        return command.numbers.emplace_back(const_cast<Word*>(&word));
    }

    static const void* numberOnDevice(const Word& /*word*/) { return nullptr; }
};

Sweep::View sweptView(const Strided& array, Extents shape) {
    Sweep::View view{static_cast<Word*>(array.data), array.dtype};
    for (std::size_t axis = 0; axis < shape.size() && !array.isNumber; ++axis) {
        view.addInnerAxis(shape[axis], array.strides[axis]);
    }
    return view;
}

std::optional<Sweep> sweepOver(ChainLink link, Extents shape, std::span<const Strided> in,
                               const Strided& out) {
    const auto isWide = [](const Strided& array) { return isComplex(array.dtype); };
    // A chain's tiles have no room for complex numbers.
    if (std::ranges::count(shape, 0) > 0 || isWide(out) || std::ranges::any_of(in, isWide)) {
        return std::nullopt;
    }
    link.inputCount = static_cast<std::uint8_t>(in.size());
    Sweep sweep{link, std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{})};
    for (const Strided& input : in) {
        sweep.inputs.push_back(sweptView(input, shape));
    }
    sweep.result = sweptView(out, shape);
    return sweep;
}

std::optional<Sweep> sweepOverRows(const ChainLink& link, Lanes lanes, Compact in, Compact out) {
    if (lanes.inner != 1 || lanes.length < 2) {
        return std::nullopt;
    }
    const std::array<std::int64_t, 2> whole{lanes.length, 1};
    const std::array<std::int64_t, 2> perRow{1, 0};
    std::optional<Sweep> sweep = sweepOver(
        link, std::array{lanes.outer, lanes.length},
        std::array{Strided{in.data, in.dtype, whole.data()}},
        {out.data, out.dtype, (link.kind == ChainLink::Kind::Reduce ? perRow : whole).data()});
    if (sweep) {
        sweep->rowLength = lanes.length;
    }
    return sweep;
}

template <class C>
std::optional<Sweep> sweepOf(const C& /*command*/) {
    return std::nullopt;
}

std::optional<Sweep> sweepOf(const command::Copy& copy) {
    return sweepOver({}, copy.shape, {&copy.in, 1}, copy.out);
}

std::optional<Sweep> sweepOf(const command::Map& map) {
    return sweepOver({ChainLink::Kind::Map, map.op, map.compute}, map.shape, map.in, map.out);
}

std::optional<Sweep> sweepOf(const command::Softmax& softmax) {
    return sweepOverRows({.kind = ChainLink::Kind::Softmax, .softmax = softmax.kind}, softmax.lanes,
                         softmax.in, {softmax.out, softmax.in.dtype});
}

std::optional<Sweep> sweepOf(const command::Reduce& reduce) {
    if (!reduce.in.isAdjacent() || givesPositions(reduce.reducer.op)) {
        return std::nullopt;
    }
    return sweepOverRows(
        {.kind = ChainLink::Kind::Reduce, .compute = reduce.compute, .reducer = reduce.reducer},
        reduce.lanes, {reduce.in.data, reduce.in.dtype}, {reduce.out, reduce.compute});
}

template <class C>
concept ProductCommand = requires(const C& command) { command.terms(); };

}  // namespace

struct Listing::Room {
    CommandRoom lists;
};

void Sweep::View::addInnerAxis(std::int64_t length, std::int64_t stride) {
    if (length == 1) {
        return;
    }
    if (!lengths.empty() && strides[-1] == length * stride) {
        lengths[-1] *= length;
        strides[-1] = stride;
    } else {
        lengths.append(length);
        strides.append(stride);
    }
}

bool Sweep::covers(const View& view, const SlotFacts& facts) const noexcept {
    return view.isCompact() && operand::offsetOf(*view.word) == 0 && facts.bytes > 0 &&
           static_cast<std::size_t>(count) * itemSize(view.dtype) >= facts.bytes;
}

bool Listing::Life::isWrittenWithin(std::size_t begin, std::size_t end) const {
    const auto next = std::ranges::upper_bound(writers, begin);
    return next != writers.end() && *next <= end;
}

Listing::Listing(const Recorded& recorded)
    : slots(recorded.slots.begin(), recorded.slots.end()),
      numbers(recorded.numbers),
      device(recorded.device),
      room_(std::make_unique<Room>()) {
    Word* next = texts_.emplace_back(recorded.words.begin(), recorded.words.end()).data();
    commands.reserve(recorded.ops.size());
    for (const char* const op : recorded.ops) {
        Command& command = commands.emplace_back(parseAt(next));
        command.ops = {op};
        command.origin = commands.size() - 1;
        next += command.words.size();
    }
}

Listing::~Listing() = default;

Listing::Command Listing::parse(std::span<const Word> words) {
    return parseAt(texts_.emplace_back(words.begin(), words.end()).data());
}

Listing::Command Listing::parseAt(Word* start) {
    Command parsed;
    Noting noting{parsed};
    const Word* const end =
        CommandReader{noting, room_->lists}.with(start, [&]<class C>(const C& command) {
            parsed.sweep = sweepOf(command);
            if constexpr (ProductCommand<C>) {
                parsed.terms = command.terms();
            } else if constexpr (std::is_same_v<C, command::Chain>) {
                parsed.scratch =
                    command.call.scratchBytes() * static_cast<std::size_t>(numThreads());
            }
        });
    parsed.words = {start, static_cast<std::size_t>(end - start)};
    return parsed;
}

std::vector<Listing::Life> Listing::lives() const {
    std::vector<Life> all(slots.size());
    for (std::size_t i = 0; i < commands.size(); ++i) {
        for (const Use& use : commands[i].uses) {
            Life& life = all[use.slot()];
            life.first = std::min(life.first, i);
            life.last = i;
            if (use.writes && (life.writers.empty() || life.writers.back() != i)) {
                life.writers.push_back(i);
            }
        }
    }
    return all;
}

void Listing::rename(std::span<const std::pair<SlotId, SlotId>> pairs) {
    std::vector<SlotId> target(slots.size());
    std::iota(target.begin(), target.end(), 0);
    for (const auto& [from, to] : std::views::reverse(pairs)) {
        target[from] = target[to];
    }
    for (const Command& command : commands) {
        for (const Use& use : command.uses) {
            *use.word = operand::at(target[use.slot()], operand::offsetOf(*use.word));
        }
    }
}

}  // namespace nd::detail
