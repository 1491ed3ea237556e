#include <nd/dlpack.hpp>

#include <unistd.h>

#include <array>
#include <memory>
#include <thread>

#include <dlpack/dlpack.h>

#include <nd/complex.hpp>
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

/// `DLManagedTensorVersioned` as DLPack 1.0 lays it out, whichever header is installed.
struct Versioned {
    std::uint32_t major;
    std::uint32_t minor;
    void* context;
    void (*deleter)(DLManagedTensorVersioned*);
    std::uint64_t flags;
    DLTensor tensor;

    DLManagedTensorVersioned* official() {
        return reinterpret_cast<DLManagedTensorVersioned*>(this);
    }
};
constexpr std::uint64_t readOnly = 1;
constexpr std::uint64_t isCopied = 2;

#ifdef DLPACK_MAJOR_VERSION
static_assert(offsetof(Versioned, deleter) == offsetof(DLManagedTensorVersioned, deleter) &&
              offsetof(Versioned, flags) == offsetof(DLManagedTensorVersioned, flags) &&
              offsetof(Versioned, tensor) == offsetof(DLManagedTensorVersioned, dl_tensor) &&
              readOnly == DLPACK_FLAG_BITMASK_READ_ONLY &&
              isCopied == DLPACK_FLAG_BITMASK_IS_COPIED);
#endif

std::shared_ptr<Versioned> lendVersioned(const NDArray& x) {
    return {reinterpret_cast<Versioned*>(toDLPackVersioned(x)),
            [](Versioned* lent) { lent->deleter(lent->official()); }};
}

std::vector<std::int64_t> stridesOf(const DLTensor& tensor) {
    return {tensor.strides, tensor.strides + tensor.ndim};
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
        {DType::Bool, 6},    {DType::UInt8, 1},     {DType::Int8, 0},       {DType::Int16, 0},
        {DType::Int32, 0},   {DType::Int64, 0},     {DType::Float16, 2},    {DType::BFloat16, 4},
        {DType::Float32, 2}, {DType::Float64, 2},   {DType::UInt16, 1},     {DType::UInt32, 1},
        {DType::UInt64, 1},  {DType::Complex64, 5}, {DType::Complex128, 5},
    };
    for (const auto& [dtype, code] : codes) {
        DLManagedTensor* const tensor = toDLPack(ones({}, dtype));
        const DLDataType type = tensor->dl_tensor.dtype;
        EXPECT_THAT((std::array<std::size_t, 3>{type.code, type.bits, type.lanes}),
                    ElementsAre(code, 8 * itemSize(dtype), 1));
        const NDArray back = fromDLPack(tensor);
        EXPECT_EQ(back.dtype(), dtype);
        EXPECT_EQ(real(back).item<int>(), 1);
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

TEST(ToDLPack, ASmallLoanKeepsAboutItsOwnSize) {
    const auto pageBytes = static_cast<std::size_t>(getpagesize());
    const WorkspaceConfiguration alwaysSpills{.policyLearning = LearningPolicy::None};
    for (const auto& configuration : {WorkspaceConfiguration::planned(), alwaysSpills}) {
        const std::size_t before = getWorkspaceManager().reservedBytes();
        std::vector<Received> loans;
        for (int cycle = 0; cycle < 20; ++cycle) {
            const WorkspaceScope scope{configuration, "step"};
            const NDArray large = full({1 << 20}, static_cast<float>(cycle));
            loans.push_back(lend(large[5].dup()));
            loans.push_back(lend(large[300'000]));
            loans.push_back(lend(large[299'999]));
        }
        const std::size_t block = 4 << 20;
        EXPECT_LE(getWorkspaceManager().reservedBytes() - before, block + 60 * pageBytes);
        getWorkspaceManager().destroyWorkspace("step");
        EXPECT_LE(getWorkspaceManager().reservedBytes() - before, 60 * pageBytes);
        for (std::size_t i = 0; i < loans.size(); ++i) {
            EXPECT_THAT(floatsOf(loans[i], 1), ElementsAre(i / 3));
        }
        loans.clear();
        EXPECT_EQ(getWorkspaceManager().reservedBytes(), before);
    }
}

TEST(ToDLPack, KeepsEachLentPartOfOneArray) {
    for (int cycle = 0; cycle < 2; ++cycle) {  // a spill, and then a place in the block
        std::vector<Received> loans;
        {
            const WorkspaceScope scope{"step"};
            const NDArray x = ones({100, 10'000});
            for (const int row : {50, 10, 90}) {
                loans.push_back(lend(x[row]));
            }
            loans.push_back(lend(x[Slice{0, 0}]));
        }
        getWorkspaceManager().destroyWorkspace("step");
        for (std::size_t i = 0; i < 3; ++i) {
            EXPECT_EQ(floatsOf(loans[i], 10'000), std::vector(10'000, 1.0F));
        }
        const WorkspaceScope scope{"step"};
        ones({100, 10'000});
    }
}

TEST(ToDLPack, CopiesAFlippedViewSoThatNoStrideIsNegative) {
    std::array<float, 6> values{0, 1, 2, 3, 4, 5};
    const NDArray x = wrap(values.data(), {2, 3});
    const Received received = lend(flip(x, {1}));
    EXPECT_THAT(stridesOf(received->dl_tensor), ElementsAre(3, 1));
    EXPECT_THAT(floatsOf(received, 6), ElementsAre(2, 1, 0, 5, 4, 3));
    EXPECT_EQ(lendVersioned(flip(x, {1}))->flags, isCopied);

    const auto repeated = lendVersioned(broadcastTo(flip(x[0]), {1000, 3}));
    EXPECT_EQ(repeated->flags, isCopied | readOnly);
    EXPECT_THAT(stridesOf(repeated->tensor), ElementsAre(0, 1));
    EXPECT_EQ(*static_cast<float*>(repeated->tensor.data), 2);

    const auto oneRow = lendVersioned(flip(x, {0})[Slice{0, 1}]);
    EXPECT_EQ(oneRow->tensor.data, &values[3]);
    EXPECT_THAT(stridesOf(oneRow->tensor), ::testing::Each(::testing::Ge(0)));
}

TEST(ToDLPackVersioned, SharesTheMemoryAndFlagsWhatMustNotBeWritten) {
    float value = 1;
    const auto writable = lendVersioned(wrap(&value, {}));
    EXPECT_EQ(writable->major, 1U);
    EXPECT_EQ(writable->flags, 0U);
    EXPECT_EQ(writable->tensor.data, &value);
    for (const NDArray& x : {wrap(&std::as_const(value), {}), broadcastTo(wrap(&value, {}), {3})}) {
        const auto lent = lendVersioned(x);
        EXPECT_EQ(lent->flags, readOnly);
        EXPECT_EQ(lent->tensor.data, &value);
    }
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

TEST_F(FromDLPack, TakesAVersionedTensorOfAnyMinorVersionAndHeedsItsFlags) {
    const auto count = [](DLManagedTensorVersioned* self) {
        ++*static_cast<int*>(reinterpret_cast<Versioned*>(self)->context);
    };
    Versioned versioned{1, 99, &deletions, count, isCopied, tensor};
    fromDLPackVersioned(versioned.official())[1].assign(9);
    EXPECT_THAT(values, ElementsAre(0, 1, 2, 9, 9, 9, 6));
    EXPECT_EQ(deletions, 1);

    versioned.flags = readOnly;
    EXPECT_ERROR(fromDLPackVersioned(versioned.official()).assign(0), Error, "read-only");
    EXPECT_EQ(deletions, 2);

    versioned.major = 2;
    EXPECT_ERROR(fromDLPackVersioned(versioned.official()), Error, "version 2.99");
    EXPECT_EQ(deletions, 2);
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
    expectRefused(tensor.dtype, {kDLComplex, 32, 1}, "complex32");
    expectRefused(tensor.dtype, {kDLUInt, 4, 1}, "uint4");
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
