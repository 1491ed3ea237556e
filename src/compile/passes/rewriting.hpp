#pragma once

#include <deque>

#include "compile/command_reader.hpp"
#include "compile/command_writer.hpp"
#include "compile/listing.hpp"

namespace nd::detail {

/// Lets a pass read and write commands as structs. The address of an operand is that of its word.
class Rewriter {
public:
    /// Returns false if it is of another kind. Its lists last until the next read of one with
    /// lists.
    template <class C>
    bool tryRead(const Listing::Command& command, C& read) {
        if (command.words[0] != command::kindOf<C>()) {
            return false;
        }
        read = CommandReader{*this, room_}.template as<C>(command.words.data());
        return true;
    }

    /// It has the origin and the ops of the model.
    template <class C>
    Listing::Command write(Listing& listing, C& command, const Listing::Command& model) {
        words_.clear();
        CommandWriter{words_, *this}.add(command);
        Listing::Command written = listing.parse(words_.all());
        written.origin = model.origin;
        written.ops = model.ops;
        return written;
    }

    /// An operand that lies so many bytes after another.
    void* moved(const void* word, std::int64_t bytes) {
        return &operands_.emplace_back(place(word, false) + bytes);
    }

    // For the reader.
    static void* place(const Word& word, OperandUse /*use*/) { return const_cast<Word*>(&word); }
    static const void* number(const Word& word, bool /*isTunable*/) { return &word; }
    static const void* numberOnDevice(const Word& /*word*/) { return nullptr; }

    // For the writer.
    static Word place(const void* word, bool /*writes*/) { return *static_cast<const Word*>(word); }
    static Word number(const void* word, std::size_t /*size*/) { return place(word, false); }
    static bool isNumber(const Strided& term, Extents /*strides*/) { return term.isNumber; }

private:
    CommandRoom room_;
    WordList words_;
    std::deque<Word> operands_;
};

}  // namespace nd::detail
