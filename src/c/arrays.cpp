// Handles, exchange and gradients.

#include <fmt/format.h>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/dlpack.hpp>
#include <nd/io.hpp>

#include "c/boundary.hpp"

struct nd_array {
    nd::NDArray array;
};

namespace nd::c {
namespace {

template <class List>
List dimsFrom(const char* name, const std::int64_t* values, std::size_t rank) {
    List list;
    for (const std::int64_t value : listOf(name, values, rank)) {
        list.append(value);
    }
    return list;
}

/// Gives the handle its memory first, so that a failure cannot drop what the array has taken over.
template <class Make>
nd_status giveArray(const char* call, nd_array** result, const Make& make) noexcept {
    return guarded(call, [&] {
        nd_array*& handle = cleared(result);
        std::unique_ptr<nd_array, decltype(&nd_array_release)> made{handleFor({}),
                                                                    nd_array_release};
        made->array = make();
        handle = made.release();
    });
}

}  // namespace

const NDArray& arrayOf(const char* name, const nd_array* handle) {
    return notNull(name, handle)->array;
}

nd_array* handleFor(NDArray&& array) {
    return std::pmr::polymorphic_allocator<>{pool()}.new_object<nd_array>(std::move(array));
}

std::pmr::vector<NDArray> arraysOf(const char* name, nd_array* const* handles, std::size_t count) {
    std::pmr::vector<NDArray> arrays{pool()};
    arrays.reserve(count);
    for (const nd_array* const handle : listOf(name, handles, count)) {
        arrays.push_back(arrayOf("an array in a list", handle));
    }
    return arrays;
}

nd_array_info infoOf(DType dtype, const Shape& shape) noexcept {
    nd_array_info info{.rank = shape.size(),
                       .size = 1,
                       .dtype = static_cast<nd_dtype>(dtype),
                       .is_in_scope = true};
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        info.shape[axis] = shape.data()[axis];
        info.strides[axis] = std::exchange(info.size, info.size * info.shape[axis]);
    }
    return info;
}

}  // namespace nd::c

using namespace nd::c;

void nd_array_release(nd_array* array) {
    if (array != nullptr) {
        std::pmr::polymorphic_allocator<>{pool()}.delete_object(array);
    }
}

nd_status nd_array_from_data(const void* data, nd_dtype dtype, const int64_t* shape, size_t rank,
                             nd_array** result) {
    return giveArray(__func__, result, [&] {
        return nd::wrap({data, dtypeFrom(dtype), dimsFrom<nd::Shape>("shape", shape, rank)}).dup();
    });
}

nd_status nd_array_wrap(void* data, nd_dtype dtype, const int64_t* shape, size_t rank,
                        const nd_wrap_options* options, nd_array** result) {
    struct Owner {
        nd_wrap_options taken{};  // set once nothing can fail
        ~Owner() {
            if (taken.release != nullptr) {
                taken.release(taken.context);
            }
        }
    };
    return giveArray(__func__, result, [&] {
        const nd_wrap_options given = optionsFrom(options);
        const auto owner = given.release != nullptr ? std::make_shared<Owner>() : nullptr;
        nd::ForeignMemory memory{
            data,         dtypeFrom(dtype), dimsFrom<nd::Shape>("shape", shape, rank),
            std::nullopt, !given.read_only, owner};
        if (given.strides != nullptr) {
            memory.strides = dimsFrom<nd::Strides>("strides", given.strides, rank);
        }
        nd::NDArray array = nd::wrap(std::move(memory));
        if (owner != nullptr) {
            owner->taken = given;
        }
        return array;
    });
}

nd_status nd_array_describe(const nd_array* array, nd_array_info* info) {
    nd_array_info found{};
    const nd_status status = guarded(__func__, [&] {
        const nd::NDArray& x = arrayOf("array", array);
        found = infoOf(x.dtype(), x.shape());
        std::ranges::copy(x.strides(), found.strides);
        found.device = x.device() == nd::Device::cpu() ? ND_CPU : ND_CUDA(x.device().index);
        found.requires_grad = x.requiresGrad();
        found.is_in_scope = x.isInScope();
    });
    return status == ND_OK ? deliver(__func__, found, info) : status;
}

nd_status nd_array_read(const nd_array* array, void* data, nd_dtype dtype, size_t count) {
    return guarded(__func__, [&] {
        const nd::NDArray& x = arrayOf("array", array);
        if (dtypeFrom(dtype) != x.dtype() || std::cmp_not_equal(count, x.size())) {
            throw nd::Error{
                fmt::format("nd_array_read: the array has {} of {}, but the room is for {} of {}",
                            x.size(), toString(x.dtype()), count, toString(dtypeFrom(dtype)))};
        }
        const nd::NoGrad noGrad;
        nd::wrap({data, x.dtype(), x.shape(), std::nullopt, true}).assign(x);
    });
}

nd_status nd_array_detach(const nd_array* array, nd_array** result) {
    return giveArray(__func__, result, [&] { return arrayOf("array", array).detach(); });
}

nd_status nd_array_to_dlpack(const nd_array* array, DLManagedTensor** result) {
    return guarded(__func__, [&] {
        DLManagedTensor*& tensor = cleared(result);
        tensor = nd::toDLPack(arrayOf("array", array));
    });
}

nd_status nd_array_to_dlpack_versioned(const nd_array* array, DLManagedTensorVersioned** result) {
    return guarded(__func__, [&] {
        DLManagedTensorVersioned*& tensor = cleared(result);
        tensor = nd::toDLPackVersioned(arrayOf("array", array));
    });
}

nd_status nd_array_from_dlpack(DLManagedTensor* tensor, nd_array** result) {
    return giveArray(__func__, result, [&] { return nd::fromDLPack(tensor); });
}

nd_status nd_array_from_dlpack_versioned(DLManagedTensorVersioned* tensor, nd_array** result) {
    return giveArray(__func__, result, [&] { return nd::fromDLPackVersioned(tensor); });
}

nd_status nd_array_load(const char* path, nd_array** result) {
    return giveArray(__func__, result, [&] { return nd::load(notNull("path", path)); });
}

nd_status nd_array_save(const nd_array* array, const char* path) {
    return guarded(__func__, [&] { nd::save(notNull("path", path), arrayOf("array", array)); });
}

nd_status nd_set_requires_grad(const nd_array* array, bool required) {
    return guarded(__func__, [&] { arrayOf("array", array).setRequiresGrad(required); });
}

nd_status nd_backward(const nd_array* y, const nd_array* gradient) {
    return guarded(__func__, [&] {
        gradient == nullptr ? arrayOf("y", y).backward()
                            : arrayOf("y", y).backward(gradient->array);
    });
}

nd_status nd_grad(const nd_array* array, nd_array** result) {
    return giveArray(__func__, result, [&] { return arrayOf("array", array).grad(); });
}

nd_status nd_zero_grad(const nd_array* array) {
    return guarded(__func__, [&] { arrayOf("array", array).zeroGrad(); });
}
