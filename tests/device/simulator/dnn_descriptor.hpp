#pragma once

#include <cudnn_graph.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "device/simulator/fault.hpp"

namespace nd::test::simulator {

/// A descriptor of cuDNN's graph interface: a type, and attributes that are lists of one type each.
/// One that it refers to must stay alive.
struct Descriptor {
    using Name = cudnnBackendAttributeName_t;
    using Type = cudnnBackendAttributeType_t;

    struct Attribute {
        Type type;
        std::vector<std::byte> bytes;
    };

    static std::size_t sizeOf(Type type) {
        const std::array wide{CUDNN_TYPE_INT64, CUDNN_TYPE_DOUBLE, CUDNN_TYPE_VOID_PTR,
                              CUDNN_TYPE_HANDLE, CUDNN_TYPE_BACKEND_DESCRIPTOR};
        return std::ranges::count(wide, type) > 0 ? 8 : 4;
    }

    void set(Name name, Type type, std::size_t count, const void* values) {
        const auto* const first = static_cast<const std::byte*>(values);
        attributes[name] = {type, {first, first + count * sizeOf(type)}};
    }

    template <class T>
    std::vector<T> list(Name name, Type type) const {
        const auto found = attributes.find(name);
        require(found != attributes.end(), "a descriptor of cuDNN lacks an attribute");
        require(found->second.type == type, "an attribute of cuDNN has the wrong type");
        const std::vector<std::byte>& bytes = found->second.bytes;
        std::vector<T> values(bytes.size() / sizeOf(type));
        std::ranges::copy(bytes, reinterpret_cast<std::byte*>(values.data()));
        return values;
    }

    template <class T>
    T one(Name name, Type type) const {
        const std::vector<T> values = list<T>(name, type);
        require(values.size() == 1, "an attribute of cuDNN must be one value");
        return values.front();
    }

    std::vector<std::int64_t> numbers(Name name) const {
        return list<std::int64_t>(name, CUDNN_TYPE_INT64);
    }

    const Descriptor& other(Name name) const {
        const auto* const found = one<const Descriptor*>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR);
        require(found->isFinal, "a descriptor of cuDNN was used before it was finalized");
        return *found;
    }

    cudnnBackendDescriptorType_t kind;
    bool isFinal = false;
    std::map<Name, Attribute> attributes;

    // Of a ranking's results, and of what is made from them.
    const Descriptor* graph = nullptr;
    std::size_t engine = 0;
};

}  // namespace nd::test::simulator
