#pragma once

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {

inline void check(const char* action, cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) {
        cudaGetLastError();
        if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
            throw OutOfMemoryError{"out of memory: cuDNN was refused its own"};
        }
        throwFailure("cuDNN", action, cudnnGetErrorString(status));
    }
}

/// An object of cuDNN's graph interface. It gets its attributes, is finalized, and can then be
/// used.
class Descriptor {
public:
    using Name = cudnnBackendAttributeName_t;
    using Type = cudnnBackendAttributeType_t;

    explicit Descriptor(cudnnBackendDescriptorType_t type) {
        cudnnBackendDescriptor_t created = nullptr;
        check("making a descriptor", cudnnBackendCreateDescriptor(type, &created));
        handle_.reset(created);
    }

    cudnnBackendDescriptor_t get() const noexcept { return handle_.get(); }

    template <class T>
    Descriptor& set(Name name, Type type, const T* values, std::size_t count) {
        check("describing a convolution",
              cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count),
                                       static_cast<const void*>(values)));
        return *this;
    }

    template <class T>
    Descriptor& set(Name name, Type type, T value) {
        return set(name, type, &value, 1);
    }

    Descriptor& set(Name name, std::int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
    Descriptor& set(Name name, const std::vector<std::int64_t>& values) {
        return set(name, CUDNN_TYPE_INT64, values.data(), values.size());
    }
    Descriptor& set(Name name, const Descriptor& other) {
        return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
    }

    /// False if cuDNN declines it, or fails on it, since another engine or nd's own kernel may do.
    /// A broken installation or a lack of memory throws, and is not worked around.
    [[nodiscard]] bool finalize() const {
        constexpr std::array fatal{CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
                                   CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
                                   CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE,
                                   CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED,
                                   CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED};
        const cudnnStatus_t status = cudnnBackendFinalize(get());
        if (std::ranges::count(fatal, status) > 0) {
            check("planning a convolution", status);
        }
        return status == CUDNN_STATUS_SUCCESS;
    }

    /// Fills the start of `values`, and returns that part.
    template <class T>
    std::span<T> read(Name name, Type type, std::span<T> values) const {
        std::int64_t count = 0;
        check("planning a convolution",
              cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count,
                                       static_cast<void*>(values.data())));
        return values.first(std::min(static_cast<std::size_t>(count), values.size()));
    }

    /// An attribute that is up to `most` descriptors of this type.
    std::vector<Descriptor> children(Name name, cudnnBackendDescriptorType_t type,
                                     std::size_t most) const {
        std::vector<Descriptor> found;
        std::vector<cudnnBackendDescriptor_t> handles;
        while (handles.size() < most) {
            handles.push_back(found.emplace_back(type).get());
        }
        found.erase(found.begin() +
                        std::ssize(read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span{handles})),
                    found.end());
        return found;
    }

private:
    struct Destroy {
        void operator()(cudnnBackendDescriptor_t handle) const noexcept {
            cudnnBackendDestroyDescriptor(handle);
        }
    };

    std::unique_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>, Destroy> handle_;
};

}  // namespace nd::detail::cuda
