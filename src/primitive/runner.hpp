#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <nd/ndarray.hpp>

#include "array/range_check.hpp"
#include "backend/stand_in_backend.hpp"
#include "core/dtypes.hpp"
#include "core/format.hpp"

namespace nd::detail {

struct Tensor;

/// The number of a value in a program.
using ValueId = std::uint32_t;
inline constexpr ValueId absent = UINT32_MAX;

/// The text of a failure, which needs no heap. It is cut if it is too long, and ends with a zero.
using Message = std::array<char, 400>;

/// A shape, on its way into a `Message`.
struct ShapeText {
    Extents lengths;
};

template <class T>
decltype(auto) shown(const T& value) {
    if constexpr (std::is_same_v<T, DType>) {
        return nameOf(value);
    } else if constexpr (std::is_convertible_v<const T&, Extents>) {
        return ShapeText{value};
    } else {
        return (value);
    }
}

template <class... Args>
using Format = fmt::format_string<decltype(shown(std::declval<const Args&>()))...>;

void writeMessage(Message& message, std::string_view label, fmt::string_view format,
                  fmt::format_args arguments) noexcept;

/// Puts the label, unless it is empty, before the text.
template <class... Args>
void setMessage(Message& message, std::string_view label, Format<Args...> format,
                const Args&... args) noexcept {
    [&](const auto&... values) {
        writeMessage(message, label, formatText(format), fmt::make_format_args(values...));
    }(shown(args)...);
}

/// The state that a recurrent step hands from one run to the next.
struct CarriedState {
    std::byte* data = nullptr;  ///< null if no state is carried; the step advances it in place
    bool isStarted = false;     ///< false in the first run
};

/// Gives a run its memory, and hears of its failure. `Scratch::take` may be called any number of
/// times, and its bytes last until the end of the step.
///
/// Throwing calls the heap, so a runner for real time only notes a failure. It then gives null for
/// memory, and the run ends when the step returns.
class Runner : public Scratch {
public:
    /// Whether the memory is planned from one run for all others. Primitives then copy and share by
    /// arrangements alone, and take no short cut that depends on lengths.
    virtual bool isPlanned() const = 0;

    /// The bytes of a new value, which has all of `tensor` but its data.
    virtual std::byte* make(ValueId value, const Tensor& tensor, std::size_t bytes) = 0;

    /// Notes that `value` is a view of `source`.
    virtual void share(ValueId value, ValueId source, const Tensor& view) = 0;

    /// For a view that turns out to need the elements of this input.
    virtual void fetch(ValueId /*value*/) {}

    /// `starts` are the values, maybe absent, from which the step would otherwise take its state.
    virtual CarriedState carriedState(std::size_t /*bytes*/, std::span<const ValueId> /*starts*/) {
        return {};
    }

    /// Whether the step's tensors are in the host's memory.
    bool isOnHost() const noexcept { return device_ == Device::cpu(); }
    Device device() const noexcept { return device_; }
    const Backend& backend() const { return standIn_ != nullptr ? *standIn_ : backendFor(device_); }

    /// In a dry run, a primitive checks its inputs and makes its results, and launches no kernel.
    bool isDry = false;

    /// In a dry run, whether an input has its elements. If not, the run gives up, and counts as
    /// failed.
    virtual bool hasElements(ValueId /*value*/) { return true; }

    /// Notes that the primitive's own code, and no kernel, reads the elements of this value. With
    /// `absent`, it writes some.
    virtual void noteHostAccess(ValueId /*value*/) {}

    /// A literal that names the step in the memory report.
    const char* op() const noexcept { return op_; }

    /// The most elements that one tensor may have.
    virtual std::int64_t mostElements() const { return INT64_MAX; }

    virtual std::byte* takeOnHost(std::size_t bytes) { return take(bytes); }

    // These four are called only for a step that is not on the host.

    /// The value's elements on the host, if they are there too.
    virtual const Tensor* knownOnHost(ValueId /*value*/) const { return nullptr; }

    /// Bounds for a value's integers, if they can be had without a wait.
    virtual std::optional<Extremes> extremesOf(ValueId /*value*/) const { return std::nullopt; }

    /// The tensor on the host is compact.
    void download(const Tensor& from, const Tensor& to) const;
    void upload(const Tensor& from, const Tensor& to) const;

    /// Throws or returns, as the runner reports failures. Only the first of a run counts.
    template <class... Args>
    [[gnu::cold, gnu::noinline]] void fail(std::string_view label, Format<Args...> format,
                                           const Args&... args) {
        if (!hasFailed_) {
            Message message;
            setMessage(message, label, format, args...);
            report(message);
            hasFailed_ = true;
        }
    }

    bool hasFailed() const noexcept { return hasFailed_; }

protected:
    ~Runner() = default;

    virtual void report(const Message& message) = 0;
    void setFailed(bool failed) noexcept { hasFailed_ = failed; }

    void setStep(const char* op, Device device) noexcept {
        op_ = op;
        device_ = device;
    }

    /// Sends the kernel calls there, or with null, to the device again.
    void setBackend(const Backend* standIn) noexcept { standIn_ = standIn; }

    /// A copy of a tensor of the host's, on the step's device.
    NDArray constantOf(const Tensor& tensor) const;

private:
    const char* op_ = "feedForward";
    Device device_;
    const Backend* standIn_ = nullptr;
    bool hasFailed_ = false;
};

}  // namespace nd::detail

template <>
struct fmt::formatter<nd::detail::ShapeText> : fmt::formatter<fmt::string_view> {
    fmt::format_context::iterator format(nd::detail::ShapeText shape,
                                         fmt::format_context& context) const;
};
