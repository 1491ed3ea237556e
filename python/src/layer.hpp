#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include <nd/layer.hpp>

#include "module.hpp"

namespace nd::python {

/// The Python objects that a network is made of. C++ keeps them alive, where the collector cannot
/// see it, so the network tells the collector of them.
class Parts {
public:
    /// Calls `add` with the layer in an object. Throws `ArgumentError` for another kind of object.
    void addLayer(nb::handle object, const std::function<void(std::shared_ptr<Layer>)>& add);

    /// For a graph, whose layers C++ has been given.
    void keep(nb::handle object);

    /// Whether the layer is one of them, or at any depth, a part of one.
    bool has(const Layer& layer) const;

    /// As `tp_traverse`.
    int traverse(visitproc visit, void* arg) const;

private:
    struct Part {
        std::shared_ptr<const nb::object> object;
        const Layer* layer = nullptr;
    };

    std::vector<Part> parts_;
};

/// The slots of a class whose `partsOf(instance)` gives its parts, or null.
template <class T, const Parts* (*partsOf)(const T&)>
nb::type_slots slotsWithParts() {
    const traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
        Py_VISIT(Py_TYPE(self));
        const Parts* const parts = nb::inst_ready(self) ? partsOf(*nb::inst_ptr<T>(self)) : nullptr;
        return parts != nullptr ? parts->traverse(visit, arg) : 0;
    };
    static std::array slots{PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                            PyType_Slot{}};
    return {slots.data()};
}

/// Whether the innermost `compute` that is running in Python is training.
bool isTraining() noexcept;

/// Sets that while it lives.
class Computing {
public:
    /// `parts` are those of the layer that computes, if one does.
    explicit Computing(bool trains, const Parts* parts = nullptr) noexcept;
    ~Computing();
    Computing(const Computing&) = delete;
    Computing& operator=(const Computing&) = delete;

    bool trains() const noexcept { return trains_; }

    /// Whether a running layer has this one among its parts, or none is running.
    static bool mayCall(const Layer& layer);

private:
    bool trains_;
    const Parts* parts_;
    const Computing* outer_;
};

/// Null unless the object is a `Graph`.
const Graph* graphIn(nb::handle object);

void bindLayer(nb::module_& module);

}  // namespace nd::python
