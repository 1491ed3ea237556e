#pragma once

#include <utility>

#include <nd/export.hpp>

namespace nd::detail {

class Record;

ND_API void retain(Record& record) noexcept;
ND_API void release(Record& record) noexcept;

/// A counted reference to a buffer or a tape node. It may be dropped on any thread.
class Ref {
public:
    Ref() = default;

    /// Takes over one reference that the caller holds.
    explicit Ref(Record* record) noexcept : record_(record) {}

    Ref(const Ref& other) noexcept : record_(other.record_) {
        if (record_ != nullptr) {
            retain(*record_);
        }
    }
    Ref(Ref&& other) noexcept : record_(std::exchange(other.record_, nullptr)) {}

    Ref& operator=(Ref other) noexcept {
        std::swap(record_, other.record_);
        return *this;
    }

    ~Ref() {
        if (record_ != nullptr) {
            release(*record_);
        }
    }

    Record* get() const noexcept { return record_; }
    explicit operator bool() const noexcept { return record_ != nullptr; }

private:
    Record* record_ = nullptr;
};

}  // namespace nd::detail
