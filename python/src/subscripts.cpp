// `x[key]`, by NumPy's rules. A key becomes a view, and then index arrays into that.

#include <typeinfo>

#include <fmt/format.h>

#include <nd/creation.hpp>
#include <nd/indexing.hpp>
#include <nd/views.hpp>

#include "conversion.hpp"
#include "interpreter_lock.hpp"

namespace nd::python {
namespace {

using bindings::IndexingError;

std::optional<Index> boundIn(nb::handle object) {
    if (object.is_none()) {
        return std::nullopt;
    }
    const std::optional<std::int64_t> bound = integerIn(object);
    if (!bound) {
        throw bindings::ArgumentError{
            fmt::format("a slice takes integers, but not {}", typeNameOf(object))};
    }
    return *bound;
}

/// What is wrong with a key is an `IndexError` to Python.
template <class Body>
auto indexing(const Body& body) try {
    return body();
} catch (const Error& error) {
    if (typeid(error) == typeid(Error)) {
        throw IndexingError{error.what()};
    }
    throw;
}

class Key {
public:
    Key(const NDArray& x, nb::handle key) {
        std::vector<Entry> entries;
        if (PyTuple_Check(key.ptr())) {
            for (const nb::handle each : key) {
                entries.push_back(entryFor(each));
            }
        } else {
            entries.push_back(entryFor(key));
        }
        std::size_t named = 0;
        for (const Entry& entry : entries) {
            named += entry.axes;
        }
        if (named > x.ndim()) {
            throw IndexingError{fmt::format("{} subscripts are too many for the shape {}", named,
                                            toString(x.shape()))};
        }
        for (const Entry& entry : entries) {
            add(entry, x.shape(), x.ndim() - named);
        }
        view_ = indexing([&] { return x(subscripts_); });
        // Index arrays that other subscripts part give their axes first.
        if (isParted_ && !indices_.empty()) {
            Axes front;
            while (front.size() < indexedAxes_.size()) {
                front.append(front.size());
            }
            view_ = moveAxis(view_, std::exchange(indexedAxes_, front), front);
        }
    }

    NDArray read() const {
        if (indices_.empty()) {
            return view_;
        }
        const Unlocked unlocked{workOn(view_, indices_[0])};
        return indexing([&] { return takeAt(view_, indices_, indexedAxes_[0]); });
    }

    void write(nb::handle value) const {
        const std::optional<Scalar> number = numberIn(value);
        const NDArray values = number                 ? NDArray{}
                               : isListOrTuple(value) ? arrayFromItems(value, view_.dtype())
                                                      : requireArray("the value", value);
        const Unlocked unlocked{view_.size()};
        if (indices_.empty()) {
            number ? view_.assign(*number) : view_.assign(values);
        } else {
            const NDArray given = number ? full({}, *number, view_.dtype(), view_.device())
                                         : values.to(view_.device());
            indexing([&] { assignAt(view_, indices_, given, indexedAxes_[0]); });
        }
    }

private:
    enum class Kind : std::uint8_t { Position, Range, NewAxis, Ellipsis, Indices, Mask };

    struct Entry {
        Kind kind;
        std::size_t axes;  ///< of the array, that it names
        Subscript subscript = Slice{};
        NDArray array{};
    };

    static Entry entryFor(nb::handle object) {
        if (PySlice_Check(object.ptr())) {
            const auto* const range = reinterpret_cast<PySliceObject*>(object.ptr());
            return {Kind::Range, 1,
                    Slice{boundIn(range->start), boundIn(range->stop),
                          boundIn(range->step).value_or(1)}};
        }
        if (object.is_none() || object.is(nb::ellipsis{})) {
            return object.is_none() ? Entry{Kind::NewAxis, 0, newAxis}
                                    : Entry{Kind::Ellipsis, 0, ellipsis};
        }
        // PyTorch's tensors of one element have `__index__` too, whatever their shape and dtype.
        const bool isForeign = !PyLong_Check(object.ptr()) && arrayIn(object) == nullptr &&
                               nb::hasattr(object, "__dlpack__");
        if (const std::optional<std::int64_t> position =
                isForeign ? std::nullopt : integerIn(object)) {
            return {Kind::Position, 1, *position};
        }
        const bool isEmptyList = isListOrTuple(object) && nb::len(object) == 0;
        const std::optional<NDArray> x = isEmptyList ? zeros({0}, DType::Int64) : arrayFrom(object);
        if (!x || (x->dtype() != DType::Bool && !isInteger(x->dtype()))) {
            throw IndexingError{
                fmt::format("a subscript is an integer, a slice, None, an ellipsis, or an array of "
                            "integers or of bool, but not {}",
                            x ? toString(x->dtype()) : typeNameOf(object))};
        }
        return x->dtype() == DType::Bool ? Entry{Kind::Mask, x->ndim(), Slice{}, *x}
                                         : Entry{Kind::Indices, 1, Slice{}, *x};
    }

    void add(const Entry& entry, const Shape& shape, std::size_t unnamed) {
        const bool picks = entry.kind == Kind::Position || entry.array.defined();
        isParted_ = isParted_ || (picks && hasPicked_ && !lastPicked_);
        hasPicked_ = hasPicked_ || picks;
        lastPicked_ = picks;
        if (entry.kind == Kind::Mask) {
            addMask(entry.array, shape);
        } else if (entry.kind == Kind::Indices) {
            addIndices(entry.array, Slice{});
        } else {
            subscripts_.push_back(entry.subscript);
            viewAxis_ += entry.kind == Kind::Ellipsis   ? unnamed
                         : entry.kind == Kind::Position ? 0
                                                        : 1;
        }
        ownAxis_ += entry.kind == Kind::Ellipsis ? unnamed : entry.axes;
    }

    void addMask(const NDArray& mask, const Shape& shape) {
        for (std::size_t axis = 0; axis < mask.ndim(); ++axis) {
            const std::int64_t length = mask.shape()[axis];
            if (ownAxis_ + axis >= shape.size() ||
                (length != 0 && length != shape[ownAxis_ + axis])) {
                throw IndexingError{
                    fmt::format("a mask of the shape {} does not suit the shape {} at axis {}",
                                toString(mask.shape()), toString(shape), ownAxis_ + axis)};
            }
        }
        for (const NDArray& positions : nonzero(mask.ndim() == 0 ? ravel(mask) : mask)) {
            addIndices(positions, mask.ndim() == 0 ? newAxis : Slice{});
        }
    }

    void addIndices(const NDArray& positions, const Subscript& subscript) {
        subscripts_.push_back(subscript);
        indices_.push_back(positions);
        indexedAxes_.append(viewAxis_++);
    }

    std::vector<Subscript> subscripts_;
    std::vector<NDArray> indices_;
    Axes indexedAxes_;  // of the view
    NDArray view_;

    // While the entries are added.
    std::size_t ownAxis_ = 0;
    std::size_t viewAxis_ = 0;
    bool hasPicked_ = false;
    bool lastPicked_ = false;
    bool isParted_ = false;
};

std::int64_t lengthOf(const NDArray& x) {
    if (x.ndim() == 0) {
        throw bindings::ArgumentError{"an array with no dimensions has no length"};
    }
    return x.shape()[0];
}

}  // namespace

void bindSubscripts(nb::class_<NDArray>& array) {
    using namespace nb::literals;
    array
        .def(
            "__getitem__",
            [](const NDArray& x, nb::handle key) { return objectOf(Key{x, key}.read()); },
            "key"_a.none(), nb::sig("def __getitem__(self, key: object, /) -> Array"),
            "As in NumPy: a view, or with arrays in the key, a copy.")
        .def(
            "__setitem__",
            [](const NDArray& x, nb::handle key, nb::handle value) { Key{x, key}.write(value); },
            "key"_a.none(), "value"_a,
            nb::sig("def __setitem__(self, key: object, value: nd._typing.ArrayLike, /) -> None"),
            "It records no gradient. put_at gives a copy that has one.")
        .def("__len__", lengthOf)
        .def(
            "__iter__",
            [](nb::pointer_and_handle<NDArray> self) {
                const nb::module_ builtins = nb::module_::import_("builtins");
                return builtins.attr("map")(self.h.attr("__getitem__"),
                                            builtins.attr("range")(lengthOf(*self.p)));
            },
            nb::sig("def __iter__(self) -> collections.abc.Iterator[Array]"));
}

}  // namespace nd::python
