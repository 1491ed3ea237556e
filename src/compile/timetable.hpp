#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compile/listing.hpp"

namespace nd::detail {

/// When a program's slots have bytes, and when its commands run.
struct Timetable {
    struct Action {
        enum class Kind : std::uint8_t {
            Place,   ///< gives a lazy slot bytes
            Drop,    ///< after a slot's last use, or to make room
            Run,     ///< a command
            Repeat,  ///< a command that has run before, for a result that was dropped
        };

        Kind kind;
        std::uint32_t number;  ///< of the slot or the command

        bool runs() const noexcept { return kind == Kind::Run || kind == Kind::Repeat; }
    };

    std::vector<Action> actions;
    std::size_t peak = 0;  ///< of the bytes that it places
    std::size_t repeats = 0;
};

/// Runs the commands in order. Where their slots would take more than `room` bytes, it drops those
/// that are cheapest to compute again, as far as there are any.
///
/// The choice follows Dynamic Tensor Rematerialization (Kirisame et al., ICLR 2021), but knows when
/// each result is needed next.
Timetable makeTimetable(const Listing& listing, std::size_t room);

}  // namespace nd::detail
