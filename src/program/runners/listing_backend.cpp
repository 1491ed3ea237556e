#include "program/runners/listing_backend.hpp"

#include <cstring>

#include "core/shapes.hpp"

namespace nd::detail {
namespace {

/// Points a command's fields at copies in the list. Once that is full, its lists are empty.
class Keeper {
public:
    static constexpr bool isReader = false;

    explicit Keeper(CallList& list) noexcept : list_(list) {}

    template <class T>
    void items(std::span<const T>& given) noexcept {
        const T* const copy = list_.keep(given);
        given = {copy, copy != nullptr ? given.size() : 0};
    }
    void extents(Extents& lengths) noexcept { items(lengths); }

    void read(Strided& operand, std::size_t rank) noexcept {
        if (operand.strides != nullptr) {
            operand.strides = list_.keep(Extents{operand.strides, rank});
        }
        if (operand.isNumber) {
            operand.data = list_.keep(
                std::span{static_cast<const std::byte*>(operand.data), itemSize(operand.dtype)});
        }
    }
    void write(Strided& operand, std::size_t rank) noexcept { read(operand, rank); }
    void update(Strided& operand, std::size_t rank) noexcept { read(operand, rank); }
    void term(Strided& operand, std::size_t rank) noexcept { read(operand, rank); }

    // These are part of the command, or point to tensors.
    static void plain(const auto& /*value*/) noexcept {}
    static void bytes(const auto&... /*values*/) noexcept {}
    static void tunable(const auto& /*value*/) noexcept {}
    static std::nullptr_t input(const auto& /*value*/) noexcept { return nullptr; }
    static void read(const void* /*address*/) noexcept {}
    static void write(const void* /*address*/) noexcept {}
    static void update(const void* /*address*/) noexcept {}

private:
    CallList& list_;
};

template <class C>
void addTo(CallList& list, CallList::Position position, C command) {
    Keeper keeper{list};
    command.fields(keeper);
    list.add(position, [command](Scratch& scratch) { command.launch(cpuBackend, scratch); });
}

/// A copy of one run of bytes is spared the kernel's look at its layout.
void addTo(CallList& list, CallList::Position position, const command::Copy& copy) {
    const auto& [shape, in, out] = copy;
    const auto bytes = static_cast<std::size_t>(command::product(shape)) * itemSize(in.dtype);
    if (in.dtype != out.dtype || in.isNumber || bytes == 0 || !isCompact(shape, in.strides) ||
        !isCompact(shape, out.strides)) {
        addTo<command::Copy>(list, position, copy);
        return;
    }
    list.add(position, [to = out.data, from = in.data, bytes](Scratch& /*scratch*/) {
        std::memcpy(to, from, bytes);
    });
}

}  // namespace

// The call is listed first, since the kernel moves the position when it takes its scratch.
template <class C>
void ListingBackend::record(const C& command, Scratch& scratch) const {
    if constexpr (std::is_same_v<C, command::Random>) {
        list_.giveUpStep();  // or each run would draw the same numbers
    } else {
        addTo(list_, position_, command);
    }
    command.launch(cpuBackend, scratch);
}

std::int64_t ListingBackend::packedBytes(const ConvolutionShape& shape,
                                         WeightPacking packing) const {
    return cpuBackend.packedBytes(shape, packing);
}

void ListingBackend::packWeights(const ConvolutionShape& shape, WeightPacking packing,
                                 const PlainWeights& weights, std::byte* packed) const {
    list_.giveUpStep();
    cpuBackend.packWeights(shape, packing, weights, packed);
}

template class CommandBackend<ListingBackend>;

}  // namespace nd::detail
