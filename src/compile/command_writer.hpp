#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "backend/commands.hpp"
#include "compile/words.hpp"

namespace nd::detail {

/// Writes commands as words. `Names` gives the word for each operand:
///
///     Word place(const void* address, bool writes)
///     Word number(const void* bytes, std::size_t size)
///     bool isNumber(const Strided& term, Extents strides)
template <class Names>
class CommandWriter {
public:
    static constexpr bool isReader = false;

    /// No command has more words, operands or numbers.
    static constexpr std::size_t mostWords = 2048;
    static constexpr std::size_t mostOperands = 256;

    CommandWriter(WordList& words, Names& names)
        : words_(words), names_(names), next_(words.extend(mostWords)) {}

    template <class C>
    void add(C& command) noexcept {
        *next_++ = command::kindOf<C>();
        command.fields(*this);
        words_.endAt(next_);
    }

    template <class T>
    void plain(const T& value) noexcept {
        static_assert(std::has_unique_object_representations_v<T> || std::is_floating_point_v<T>);
        *next_ = 0;
        std::memcpy(next_, &value, sizeof value);
        next_ += wordsOf<T>;
    }

    template <class... Ts>
    void bytes(Ts... values) noexcept {
        Word word = 0;
        int shift = -8;
        ((word |= Word{std::bit_cast<std::uint8_t>(values)} << (shift += 8)), ...);
        *next_++ = word;
    }

    void extents(Extents lengths) noexcept {
        *next_++ = std::ssize(lengths);
        append(lengths.data(), lengths.size());
    }

    template <class T>
    void tunable(const T& value) noexcept {
        *next_++ = names_.number(&value, sizeof value);
    }

    template <class T>
    void items(std::span<const T> list) noexcept {
        *next_++ = std::ssize(list);
    }

    template <class T>
    const T* input(const T& value) noexcept {
        tunable(value);
        return nullptr;
    }

    void read(const void* address) noexcept { refer(address, false); }
    void write(const void* address) noexcept { refer(address, true); }
    void update(const void* address) noexcept { refer(address, true); }
    void read(const Strided& array, std::size_t rank) noexcept { refer(array, rank, false); }
    void write(const Strided& array, std::size_t rank) noexcept { refer(array, rank, true); }
    void update(const Strided& array, std::size_t rank) noexcept { refer(array, rank, true); }

    void term(const Strided& term, std::size_t rank) noexcept {
        if (names_.isNumber(term, {term.strides, rank})) {
            *next_++ = names_.number(term.data, itemSize(term.dtype));
            plain(term.dtype);
        } else {
            read(term, rank);
        }
    }

private:
    void append(const std::int64_t* values, std::size_t count) noexcept {
        if (count == 1) [[likely]] {
            *next_++ = *values;
        } else {
            next_ = std::copy_n(values, count, next_);
        }
    }

    void refer(const void* address, bool writes) noexcept {
        *next_++ = address != nullptr ? names_.place(address, writes) : operand::none;
    }

    void refer(const Strided& array, std::size_t rank, bool writes) noexcept {
        refer(array.data, writes);
        plain(array.dtype);
        if (array.data != nullptr) {
            append(array.strides, rank);
        }
    }

    WordList& words_;
    Names& names_;
    Word* next_;
};

}  // namespace nd::detail
