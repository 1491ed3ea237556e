#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <nd/detail/ref.hpp>
#include <nd/device.hpp>
#include <nd/dtype.hpp>
#include <nd/export.hpp>
#include <nd/scalar.hpp>
#include <nd/shape.hpp>
#include <nd/subscript.hpp>

namespace nd {

namespace detail {
struct ArrayAccess;
[[noreturn]] ND_API void throwNoSuchArray(std::size_t index, std::size_t count);
}  // namespace detail

/// A view (dtype, shape, strides) on a counted buffer. Copying the handle shares the buffer, so
/// `const` protects the handle and not the elements.
///
/// An array is made in the thread's current workspace, or on the heap if there is none. One from a
/// workspace is valid until that cycle ends; after that, any use of its data throws
/// `StaleArrayError`. Rings and `EscapePolicy::Detach` let it live on. A handle may be dropped at
/// any time, on any thread.
class ND_API NDArray {
public:
    /// A handle to nothing. Any use of its data throws `Error`.
    NDArray() = default;

    NDArray(const NDArray&) = default;
    NDArray(NDArray&&) noexcept = default;

    /// Rebinds the handle. `x[0] = y` does not compile: to write elements, call `assign`.
    NDArray& operator=(const NDArray&) & = default;
    NDArray& operator=(NDArray&&) & noexcept = default;

    /// Whether the handle refers to an array, be it stale.
    bool defined() const noexcept { return static_cast<bool>(buffer_); }

    const Shape& shape() const& noexcept { return shape_; }
    const Strides& strides() const& noexcept { return strides_; }
    Shape shape() const&& noexcept { return shape_; }
    Strides strides() const&& noexcept { return strides_; }
    DType dtype() const noexcept { return dtype_; }
    std::size_t ndim() const noexcept { return shape_.size(); }
    Device device() const;

    /// The number of elements.
    std::int64_t size() const noexcept { return defined() ? size_ : 0; }

    /// Whether the elements lie side by side in row-major order.
    bool isContiguous() const noexcept { return contiguous_; }

    // Elements ------------------------------------------------------------------------------------

    /// The first element. Throws `Error` unless the array is contiguous and of type `T`.
    /// `data<float>()` counts as a write and `data<const float>()` as a read. The pointer is valid
    /// while the array is valid and has a handle, and nothing checks its later use. For an array on
    /// a GPU it points to the host's side, which is current only until the next op on the array.
    template <class T>
        requires Element<std::remove_const_t<T>>
    T* data() const {
        return static_cast<T*>(rawData(dtypeOf<std::remove_const_t<T>>(), !std::is_const_v<T>));
    }

    /// The only element, rounded or truncated as by `astype`. Throws `Error` unless `size()` is 1,
    /// and for a value outside the range of `T`, as NaN is for an integer.
    template <Element T>
    T item() const {
        T value{};
        copyOut("item", &value, 1, dtypeOf<T>());
        return value;
    }

    /// The elements in row-major order, converted and checked as by `item`.
    template <Element T>
    std::vector<T> toVector() const {
        using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;
        std::vector<Stored> values(static_cast<std::size_t>(size()));
        copyOut("toVector", values.data(), size(), dtypeOf<T>());
        if constexpr (std::is_same_v<T, bool>) {
            return {values.begin(), values.end()};
        } else {
            return values;
        }
    }

    /// Overwrites the elements with `values`, broadcast and converted, from any device; the two may
    /// overlap. It records no gradient, and so throws `Error` for values that require one, unless
    /// under `NoGrad`.
    void assign(const NDArray& values) const;
    void assign(Scalar value) const;

    /// A view: `x(1, Slice{0, 8, 2})` is NumPy's `x[1, 0:8:2]`.
    template <class... Subscripts>
        requires(std::is_convertible_v<Subscripts, Subscript> && ...)
    NDArray operator()(const Subscripts&... subscripts) const {
        return (*this)(std::initializer_list<Subscript>{Subscript{subscripts}...});
    }
    NDArray operator[](const Subscript& first) const { return (*this)(std::span{&first, 1}); }

    /// The same for subscripts whose number is known only when the program runs.
    NDArray operator()(std::span<const Subscript> subscripts) const;

    // Copies. A copy is compact, and passes gradients on to the original --------------------------

    /// A copy in the current workspace.
    [[nodiscard]] NDArray dup() const;

    /// The array itself if it is on `device`, else a copy there.
    [[nodiscard]] NDArray to(Device device) const;

    /// Whether the array was made in a workspace.
    bool isAttached() const noexcept;

    /// Whether its data may be used: false once it is stale.
    bool isInScope() const noexcept;

    /// A copy on the heap. An array that is in no workspace, such as one from `wrap`, is returned
    /// as it is, here and by the `leverage` calls. To cut a gradient, call `stopGradient`.
    [[nodiscard]] NDArray detach() const;

    /// A copy in the workspace that was current when the current one was entered, or on the heap.
    [[nodiscard]] NDArray leverage() const;

    /// A copy in the workspace `id`, or the array itself if it is there. Throws `WorkspaceError` if
    /// that is closed. For an unknown id it returns the array itself, or throws
    /// `NoSuchWorkspaceError` with `enforceExistence`.
    [[nodiscard]] NDArray leverageTo(std::string_view id, bool enforceExistence = false) const;

    /// As `leverageTo` if the workspace `id` is open, else as `detach`.
    [[nodiscard]] NDArray leverageOrDetach(std::string_view id) const;

    /// A copy in the current workspace. With none, the array itself, or `detach()` if asked.
    [[nodiscard]] NDArray migrate(bool detachIfNoWorkspace = false) const;

    // Gradients -----------------------------------------------------------------------------------

    /// Whether `backward` would reach this array or the arrays that it was computed from.
    bool requiresGrad() const noexcept;

    /// Makes the array collect a gradient, through all its handles; a view is another array. Throws
    /// `Error` unless the dtype is floating, and for a result that already carries a gradient. A
    /// layer's statistic never collects one.
    ///
    /// `false` freezes it, for all its handles and at once: `backward` adds nothing to it, and no
    /// optimizer changes it. For a result or a copy, `false` cuts this handle from its history.
    const NDArray& setRequiresGrad(bool required = true) const& {
        setCollecting(required);
        return *this;
    }
    NDArray& setRequiresGrad(bool required = true) & {
        setCollecting(required);
        return *this;
    }
    NDArray setRequiresGrad(bool required = true) && {
        return std::move(setRequiresGrad(required));
    }

    /// Adds the gradient of this single number to `grad()` of each array that collects one. It can
    /// pass through an op once, and only while the cycle that ran the op is open. Several threads
    /// may add to one gradient at once.
    ///
    /// If it fails, the gradients that were empty before it are empty again. Others that it has
    /// added to are incomplete until `zeroGrad`, and an optimizer refuses them.
    void backward() const;

    /// For a result of any shape, given the gradient with respect to it.
    void backward(const NDArray& gradient) const;

    /// The gradient collected so far, or zeros. It lives on the heap, and later passes update it in
    /// place. Throws `Error` unless `setRequiresGrad` was called, and after a failed `backward` has
    /// left it incomplete.
    NDArray grad() const;

    /// Starts the collected gradient again from zero.
    void zeroGrad() const;

private:
    friend struct detail::ArrayAccess;

    NDArray(detail::Ref buffer, const NDArray& model) noexcept
        : buffer_(std::move(buffer)),
          size_(model.size_),
          shape_(model.shape_),
          strides_(model.strides_),
          dtype_(model.dtype_) {}

    void setCollecting(bool required) const;
    void* rawData(DType expected, bool forWriting) const;
    void copyOut(const char* op, void* out, std::int64_t count, DType dtype) const;

    detail::Ref buffer_;
    mutable detail::Ref node_;
    std::int64_t offset_ = 0;  // in elements, from the start of the buffer
    std::int64_t size_ = 0;
    Shape shape_;
    Strides strides_;
    DType dtype_ = DType::Float32;
    bool contiguous_ = true;
    std::uint64_t identity_ : 48 = 0;  // among the arrays on its buffer: 0 for the first
};

/// Some arrays as an argument: `{a, b}`, a vector, an array or a span. It owns nothing, so it must
/// not outlive the call.
class ArrayList : public std::span<const NDArray> {
public:
    using std::span<const NDArray>::span;
    constexpr ArrayList(std::initializer_list<NDArray> arrays) noexcept
        : span(arrays.begin(), arrays.size()) {}

    /// Throws `Error` if there is no such array.
    const NDArray& operator[](std::size_t index) const {
        if (index >= size()) {
            detail::throwNoSuchArray(index, size());
        }
        return data()[index];
    }
};

/// Throws `StaleArrayError`, starting with `message`, if the array is stale.
ND_API void assertValidArray(const NDArray& array, std::string_view message);

/// The elements in nested brackets. Past 1000 elements, only the edges of each dimension.
ND_API std::string toString(const NDArray& array);
ND_API std::ostream& operator<<(std::ostream& out, const NDArray& array);

}  // namespace nd
