#include "compile/command_backlog.hpp"

#include <algorithm>
#include <cstring>

#include "compile/command_writer.hpp"
#include "core/flatten.hpp"
#include "workspace/buffers/buffer.hpp"

namespace nd::detail {
namespace {

SlotFacts factsOf(const Backlog::Slot& slot) noexcept {
    const Buffer* const buffer = slot.buffer;
    if (slot.isLazy) {
        return {slot.bytes, slot.capacity, true, !slot.isGone && buffer->owners() > 0};
    }
    if (buffer == nullptr || !slot.isWritten) {
        return {.isKept = true};
    }
    const std::size_t bytes = slot.base == 0 ? buffer->size() : 0;
    return {bytes, bytes, false, buffer->owners() > 0 || buffer->state() == Buffer::State::Foreign};
}

}  // namespace

struct CommandBacklog::Naming {
    Entry& entry;
    const Word* firstNumber;
    Word* nextNumber;
    bool isOnHost;

    Word place(const void* address, bool writes) noexcept {
        const auto [slot, offset] = entry.refer(address, writes);
        return operand::at(slot, offset);
    }

    Word number(const void* bytes, std::size_t size) noexcept {
        *nextNumber = 0;
        size == sizeof(float) ? std::memcpy(nextNumber, bytes, sizeof(float))
                              : std::memcpy(nextNumber, bytes, size);
        return operand::number(static_cast<std::size_t>(nextNumber++ - firstNumber));
    }

    /// A primitive does not mark the numbers that it gets from its caller.
    bool isNumber(const Strided& term, Extents strides) const noexcept {
        return !StandIns::isOne(term.data) &&
               (term.isNumber ||
                (isOnHost && term.data != nullptr && itemSize(term.dtype) <= sizeof(Word) &&
                 std::ranges::count(strides, 0) == std::ssize(strides)));
    }
};

template <class C>
ND_FLATTEN void CommandBacklog::record(C command, Scratch& /*scratch*/) const {
    using Writer = CommandWriter<Naming>;
    auto& self = const_cast<CommandBacklog&>(*this);  // the kernels of a `Backend` are const
    Entry entry{self};
    entry.makeRoom(Writer::mostOperands);
    Word* const numbers = self.numbers_.extend(Writer::mostOperands);
    Naming naming{entry, numbers_.all().data(), numbers, device == Device::cpu()};
    Writer writer{self.words_, naming};
    self.ops_.push_back(entry.op());
    writer.add(command);
    self.numbers_.endAt(naming.nextNumber);
    entry.close();
}

void CommandBacklog::run(std::span<Slot> slots, Flush& flush) {
    const auto forget = [this] {
        words_.clear();
        numbers_.clear();
        ops_.clear();
    };
    try {
        const std::size_t commandWords = words_.all().size();
        Word* next = words_.extend(2 * slots.size() + 2);
        facts_.resize(slots.size());
        for (std::size_t i = 0; i < slots.size(); ++i) {
            const SlotFacts& facts = facts_[i] = factsOf(slots[i]);
            *next++ = static_cast<Word>(4 * facts.bytes) + (facts.isLazy ? 2 : 0) +
                      (facts.isKept ? 1 : 0);
            *next++ = static_cast<Word>(facts.capacity);
        }
        *next++ = std::ssize(slots);
        *next++ = device == Device::cpu() ? -1 : 2 * device.index + (isTf32Allowed() ? 1 : 0);
        words_.endAt(next);
        runRecorded({words_.all().first(commandWords), numbers_.all(), ops_, facts_, device},
                    words_.all(), slots, flush);
    } catch (...) {
        forget();
        throw;
    }
    forget();
}

std::int64_t CommandBacklog::packedBytes(const ConvolutionShape& shape,
                                         WeightPacking packing) const {
    return directBackendFor(device).packedBytes(shape, packing);
}

void CommandBacklog::packWeights(const ConvolutionShape& shape, WeightPacking packing,
                                 const PlainWeights& weights, std::byte* packed) const {
    directBackendFor(device).packWeights(shape, packing, weights, packed);
}

template class CommandBackend<CommandBacklog, Backlog>;

}  // namespace nd::detail
