#include <nd/dlpack.hpp>

#include <array>
#include <memory>
#include <thread>

#include <dlpack/dlpack.h>

#include <nd/creation.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "support/errors.hpp"

namespace nd::test {
namespace {

using ::testing::ElementsAre;

using Received = std::unique_ptr<DLManagedTensor, void (*)(DLManagedTensor*)>;

Received lend(const NDArray& x) {
    DLManagedTensor* const tensor = toDLPack(x);
    return {tensor, tensor->deleter};
}

std::vector<float> floatsOf(const Received& received, std::size_t count) {
    const auto* const data = static_cast<const float*>(received->dl_tensor.data);
    return {data, data + count};
}

TEST(ToDLPack, DescribesAViewWithoutACopy) {
    const NDArray x = zeros({3, 4});
    const Received received = lend(transpose(x[Slice{1}]));
    const DLTensor& tensor = received->dl_tensor;
    EXPECT_EQ(tensor.data, x.data<float>() + 4);
    EXPECT_EQ(tensor.byte_offset, 0);
    EXPECT_EQ(tensor.device.device_type, kDLCPU);
    ASSERT_EQ(tensor.ndim, 2);
    EXPECT_THAT(std::vector(tensor.shape, tensor.shape + 2), ElementsAre(4, 2));
    EXPECT_THAT(std::vector(tensor.strides, tensor.strides + 2), ElementsAre(1, 4));
}

TEST(ToDLPack, GivesEachDTypeItsCodeAndGetsItBack) {
    const std::vector<std::pair<DType, int>> codes{
        {DType::Bool, 6},    {DType::UInt8, 1},   {DType::Int8, 0},    {DType::Int16, 0},
        {DType::Int32, 0},   {DType::Int64, 0},   {DType::Float16, 2}, {DType::BFloat16, 4},
        {DType::Float32, 2}, {DType::Float64, 2},
    };
    for (const auto& [dtype, code] : codes) {
        DLManagedTensor* const tensor = toDLPack(ones({}, dtype));
        const DLDataType type = tensor->dl_tensor.dtype;
        EXPECT_THAT((std::array<std::size_t, 3>{type.code, type.bits, type.lanes}),
                    ElementsAre(code, 8 * itemSize(dtype), 1));
        const NDArray back = fromDLPack(tensor);
        EXPECT_EQ(back.dtype(), dtype);
        EXPECT_EQ(back.item<int>(), 1);
    }
}

TEST(ToDLPack, KeepsTheBytesUntilTheDeleterIsCalled) {
    auto value = std::make_shared<float>(1.0F);
    const std::weak_ptr<float> watcher = value;
    Received received = lend(wrap(value.get(), {}, value));
    value.reset();
    EXPECT_FALSE(watcher.expired());
    received.reset();
    EXPECT_TRUE(watcher.expired());
}

TEST(ToDLPack, KeepsTheBytesPastTheirCycleAndTheirWorkspace) {
    const std::size_t reservedBefore = getWorkspaceManager().reservedBytes();
    std::vector<Received> loans;
    for (int cycle = 0; cycle < 6; ++cycle) {  // the first spills, and later ones use the block
        const WorkspaceScope scope{"step"};
        const NDArray x = full({2}, static_cast<float>(cycle));
        if (cycle % 3 == 0) {
            loans.push_back(lend(x));
        }
    }
    EXPECT_THAT(floatsOf(loans[0], 2), ElementsAre(0, 0));
    EXPECT_THAT(floatsOf(loans[1], 2), ElementsAre(3, 3));

    getWorkspaceManager().destroyWorkspace("step");
    EXPECT_THAT(floatsOf(loans[0], 2), ElementsAre(0, 0));
    EXPECT_THAT(floatsOf(loans[1], 2), ElementsAre(3, 3));
    loans.clear();
    EXPECT_EQ(getWorkspaceManager().reservedBytes(), reservedBefore);
}

TEST(ToDLPack, DoesNotKeepTheArrayItselfValid) {
    NDArray x;
    std::vector<Received> loans;
    {
        const WorkspaceScope scope{"step"};
        x = ones({2});
        loans.push_back(lend(x));
    }
    EXPECT_ERROR(lend(x), StaleArrayError, "toDLPack");
    EXPECT_THAT(floatsOf(loans[0], 2), ElementsAre(1, 1));
}

TEST(ToDLPack, OutlivesTheThreadThatMadeIt) {
    std::vector<Received> loans;
    std::thread{[&] {
        for (int cycle = 0; cycle < 3; ++cycle) {
            const WorkspaceScope scope{"step"};
            loans.push_back(lend(full({2}, static_cast<float>(cycle))));
        }
    }}.join();
    EXPECT_THAT(floatsOf(loans[1], 2), ElementsAre(1, 1));
}

TEST(ToDLPack, RefusesWhatMustNotBeWritten) {
    const float value = 1;
    EXPECT_ERROR(lend(wrap(&value, {})), Error, "read-only");
    EXPECT_ERROR(lend(broadcastTo(ones({1}), {3})), Error, "broadcast");
    EXPECT_ERROR(lend(NDArray{}), Error, "no array");
}

/// Another library's tensor of shape (2, 3), which counts the calls to its deleter.
class FromDLPack : public ::testing::Test {
protected:
    std::array<float, 7> values{0, 1, 2, 3, 4, 5, 6};
    std::array<std::int64_t, 2> shape{2, 3};
    int deletions = 0;
    DLManagedTensor managed{
        {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0},
        &deletions,
        [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); },
    };
    DLTensor& tensor = managed.dl_tensor;
};

TEST_F(FromDLPack, TakesNullStridesAsRowMajorAndSharesTheMemory) {
    const NDArray x = fromDLPack(&managed);
    EXPECT_EQ(x.shape(), (Shape{2, 3}));
    EXPECT_EQ(x.data<float>(), values.data());
}

TEST_F(FromDLPack, AppliesTheByteOffsetAndTheStrides) {
    std::array<std::int64_t, 2> strides{-1, 2};
    tensor.strides = strides.data();
    tensor.byte_offset = 2 * sizeof(float);
    EXPECT_THAT(fromDLPack(&managed).toVector<float>(), ElementsAre(2, 4, 6, 1, 3, 5));
}

TEST_F(FromDLPack, CallsTheDeleterOnceWhenTheLastViewGoes) {
    NDArray row;
    {
        const WorkspaceScope scope{"step"};
        row = fromDLPack(&managed)[1];
    }
    EXPECT_THAT(row.toVector<float>(), ElementsAre(3, 4, 5));
    EXPECT_EQ(deletions, 0);
    std::thread{[&] { row = NDArray{}; }}.join();
    EXPECT_EQ(deletions, 1);
}

TEST_F(FromDLPack, AcceptsTheNullsThatTheProtocolAllows) {
    managed.deleter = nullptr;
    tensor.ndim = 0;
    tensor.shape = nullptr;
    EXPECT_EQ(fromDLPack(&managed).item<float>(), 0);

    shape[0] = 0;
    tensor.ndim = 2;
    tensor.shape = shape.data();
    tensor.data = nullptr;
    EXPECT_EQ(fromDLPack(&managed).shape(), (Shape{0, 3}));
}

TEST_F(FromDLPack, LeavesATensorThatItRefusesWithTheCaller) {
    const DLTensor valid = tensor;
    const auto expectRefused = [&](auto& field, std::decay_t<decltype(field)> value,
                                   const char* cause) {
        field = value;
        EXPECT_ERROR(fromDLPack(&managed), Error, cause);
        tensor = valid;
    };
    std::array<std::int64_t, 2> huge{INT64_MAX, 2};
    std::array<std::int64_t, 2> negative{2, -3};
    expectRefused(tensor.device.device_type, kDLVulkan, "device type 7");
    expectRefused(tensor.dtype, {kDLComplex, 64, 1}, "complex64");
    expectRefused(tensor.dtype, {kDLUInt, 16, 1}, "uint16");
    expectRefused(tensor.dtype, {10, 8, 1}, "code 10");
    expectRefused(tensor.dtype.lanes, 4, "4 lanes");
    expectRefused(tensor.ndim, 9, "9 dimensions");
    expectRefused(tensor.ndim, -1, "-1 dimensions");
    expectRefused(tensor.shape, nullptr, "shape is null");
    expectRefused(tensor.shape, negative.data(), "negative");
    expectRefused(tensor.shape, huge.data(), "overflows");
    expectRefused(tensor.strides, huge.data(), "too large");
    expectRefused(tensor.data, nullptr, "pointer is null");
    expectRefused(tensor.byte_offset, 2, "not aligned");
    expectRefused(tensor.byte_offset, UINT64_MAX - 3, "byte offset");
    EXPECT_EQ(deletions, 0);
    EXPECT_ERROR(fromDLPack(nullptr), Error, "fromDLPack: the tensor is null");
}

}  // namespace
}  // namespace nd::test
