#include "cuda/driver/collective.hpp"

#include "cuda/driver/status.hpp"

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <nccl.h>

#include <bit>

namespace nd::detail::cuda {
namespace {

template <class Function>
Function* find(const char* name) {
    static void* const library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    void* const address = library != nullptr ? dlsym(library, name) : nullptr;
    if (address == nullptr) {
        throwFailure("NCCL", "loading", "libnccl.so.2 is missing or too old");
    }
    return reinterpret_cast<Function*>(address);
}

void check(const char* action, ncclResult_t status) {
    if (status != ncclSuccess) {
        cudaGetLastError();
        throwFailure("NCCL", action,
                     find<decltype(ncclGetErrorString)>("ncclGetErrorString")(status));
    }
}

}  // namespace

GroupId Collective::newGroup() {
    ncclUniqueId id{};
    check("making a group", find<decltype(ncclGetUniqueId)>("ncclGetUniqueId")(&id));
    return std::bit_cast<GroupId>(id);
}

void Collective::join(const GroupId& group, int rank, int count) {
    ncclComm_t joined = nullptr;
    check("joining the ranks", find<decltype(ncclCommInitRank)>("ncclCommInitRank")(
                                   &joined, count, std::bit_cast<ncclUniqueId>(group), rank));
    communicator_ = joined;
}

void Collective::sum(cudaStream_t stream, Compact elements, std::int64_t count) const {
    static auto* const allReduce = find<decltype(ncclAllReduce)>("ncclAllReduce");
    check("a sum", allReduce(elements.data, elements.data, static_cast<std::size_t>(count),
                             elements.dtype == DType::Float32 ? ncclFloat32 : ncclFloat64, ncclSum,
                             static_cast<ncclComm_t>(communicator_), stream));
}

}  // namespace nd::detail::cuda

#else

namespace nd::detail::cuda {

GroupId Collective::newGroup() {
    throwFailure("NCCL", "loading", "nd was built without it");
}

void Collective::join(const GroupId& /*group*/, int /*rank*/, int /*count*/) {
    newGroup();
}

void Collective::sum(cudaStream_t /*stream*/, Compact /*elements*/, std::int64_t /*count*/) const {
    newGroup();
}

}  // namespace nd::detail::cuda

#endif
