#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "backend/commands.hpp"
#include "compile/words.hpp"

namespace nd::detail {

/// Where the lists of the last command that was read are.
using CommandRoom =
    std::tuple<std::array<Strided, 3>, std::array<ChainValue, ChainCall::mostValues>,
               std::array<ChainLink, ChainCall::mostLinks>, std::array<RecurrentCall, 2>,
               std::array<UpdatePart, UpdateCall::mostParts>>;

enum class OperandUse : std::uint8_t { Read, Write, Update };

/// Turns words back into commands, whose extents and strides point into those words. `Meanings`
/// gives what the word of an operand stands for:
///
///     void* place(const Word& word, OperandUse use)
///     const void* number(const Word& word, bool isTunable)    in the host's memory
///     const void* numberOnDevice(const Word& word)            null to use the host's
template <class Meanings>
class CommandReader {
public:
    static constexpr bool isReader = true;

    CommandReader(Meanings& meanings, CommandRoom& room) noexcept
        : meanings_(meanings), room_(room) {}

    /// Calls `visit(command)` with the one that starts here, and returns its end.
    template <class Visit>
    const Word* with(const Word* start, const Visit& visit) {
        static constexpr auto table =
            readers<Visit>(std::make_index_sequence<std::tuple_size_v<command::All>>{});
        table[static_cast<std::size_t>(*start)](*this, start, visit);
        return next_;
    }

    /// The one that starts here, whose kind is known.
    template <class C>
    C as(const Word* start) {
        next_ = start + 1;
        C command;
        command.fields(*this);
        return command;
    }

    template <class T>
    void items(std::span<const T>& list) noexcept {
        const auto inRoom = [](auto&... lists) {
            return std::get<T*>(std::tuple{lists.data()...});
        };
        list = {std::apply(inRoom, room_), static_cast<std::size_t>(*next_++)};
    }

    template <class T>
    void plain(T& value) noexcept {
        std::memcpy(static_cast<void*>(&value), next_, sizeof value);
        next_ += wordsOf<T>;
    }

    template <class... Ts>
    void bytes(Ts&... values) noexcept {
        const Word word = *next_++;
        int shift = -8;
        ((values = std::bit_cast<Ts>(static_cast<std::uint8_t>(word >> (shift += 8)))), ...);
    }

    void extents(Extents& lengths) noexcept {
        lengths = {next_ + 1, static_cast<std::size_t>(*next_)};
        next_ += 1 + lengths.size();
    }

    template <class T>
    void tunable(T& value) {
        std::memcpy(&value, meanings_.number(*next_++, true), sizeof value);
    }

    /// Returns its address if it is on the device. The value is then 0.
    template <class T>
    const T* input(T& value) {
        const Word& word = *next_++;
        const void* const there = meanings_.numberOnDevice(word);
        value = 0;
        if (there == nullptr) {
            std::memcpy(&value, meanings_.number(word, false), sizeof value);
        }
        return static_cast<const T*>(there);
    }

    void read(auto*& address) { refer(address, OperandUse::Read); }
    void write(auto*& address) { refer(address, OperandUse::Write); }
    void update(auto*& address) { refer(address, OperandUse::Update); }
    void read(Strided& array, std::size_t rank) { refer(array, rank, OperandUse::Read); }
    void write(Strided& array, std::size_t rank) { refer(array, rank, OperandUse::Write); }
    void update(Strided& array, std::size_t rank) { refer(array, rank, OperandUse::Update); }

    void term(Strided& term, std::size_t rank) {
        static constexpr std::array<std::int64_t, maxRank> repeated{};
        if (!operand::isNumber(*next_)) {
            read(term, rank);
            return;
        }
        const Word& word = *next_++;
        const void* const there = meanings_.numberOnDevice(word);
        term.data = const_cast<void*>(there != nullptr ? there : meanings_.number(word, false));
        term.strides = repeated.data();
        term.isNumber = there == nullptr;
        plain(term.dtype);
    }

private:
    template <class Visit, std::size_t... kinds>
    static constexpr auto readers(std::index_sequence<kinds...> /*all*/) {
        return std::array{
            &CommandReader::readAs<std::tuple_element_t<kinds, command::All>, Visit>...};
    }

    template <class C, class Visit>
    static void readAs(CommandReader& reader, const Word* start, const Visit& visit) {
        visit(reader.as<C>(start));
    }

    template <class T>
    void refer(T*& address, OperandUse use) {
        const Word& word = *next_++;
        address = word == operand::none ? nullptr : static_cast<T*>(meanings_.place(word, use));
    }

    void refer(Strided& array, std::size_t rank, OperandUse use) {
        const bool isGiven = *next_ != operand::none;
        refer(array.data, use);
        plain(array.dtype);
        array.strides = isGiven ? next_ : nullptr;
        array.isNumber = false;
        next_ += isGiven ? rank : 0;
    }

    Meanings& meanings_;
    CommandRoom& room_;
    const Word* next_ = nullptr;
};

}  // namespace nd::detail
