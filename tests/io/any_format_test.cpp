// What holds for every format: how files are replaced, and what damage can and cannot do.

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <functional>
#include <random>

#include <nd/workspace.hpp>

#include "io/file_test.hpp"
#include "support/heap_probe.hpp"

namespace nd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

/// Makes writes past a size fail, as they do on a full disk.
class FileSizeLimit {
public:
    explicit FileSizeLimit(rlim_t bytes) {
        getrlimit(RLIMIT_FSIZE, &before_);
        const rlimit limit{bytes, before_.rlim_max};
        setrlimit(RLIMIT_FSIZE, &limit);
    }
    ~FileSizeLimit() {
        setrlimit(RLIMIT_FSIZE, &before_);
        std::signal(SIGXFSZ, handler_);
    }
    FileSizeLimit(const FileSizeLimit&) = delete;
    FileSizeLimit& operator=(const FileSizeLimit&) = delete;

private:
    rlimit before_{};
    void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

/// The parameter is the extension.
class Saving : public FileTest, public ::testing::WithParamInterface<std::string> {
protected:
    static void saveTo(const fs::path& target, const NDArray& x) {
        GetParam() == "npy" ? save(target, x) : saveAll(target, {{"x", x}});
    }
    NDArray loaded() const { return GetParam() == "npy" ? load(path) : loadAll(path).at("x"); }

    std::string name = "a." + GetParam();
    fs::path path = folder / name;
};

INSTANTIATE_TEST_SUITE_P(, Saving, ::testing::Values("npy", "npz", "safetensors"),
                         [](const auto& test) { return test.param; });

TEST_P(Saving, TakesAnyView) {
    const NDArray x = reshape(arange(24), {2, 3, 4});
    for (const NDArray& view : {transpose(x), flip(x), x[1], x(Slice{}, 1, Slice{1, 4, 2}),
                                broadcastTo(x(0, 0), {3, 4}), x(Slice{0, 0})}) {
        saveTo(path, view);
        expectLoaded(loaded(), view);
    }
}

TEST_P(Saving, PassesALargeViewThroughASmallBuffer) {
    const NDArray values = astype(arange(251), DType::UInt8);  // a prime, so no piece is in step
    const NDArray view = broadcastTo(values, {2, 4300, 251});
    const HeapCounter heap;
    saveTo(path, view);
    EXPECT_LT(HeapCounter::largestRequest(), view.size() / 2);
    EXPECT_TRUE(loaded().toVector<std::uint8_t>() == view.toVector<std::uint8_t>());
}

TEST_P(Saving, TakesNothingFromTheWorkspaceAndLoadingDoes) {
    const NDArray view = transpose(ones({3, 4}));
    const WorkspaceScope scope{"step"};
    saveTo(path, view);
    EXPECT_EQ(scope->stats().peakLiveBytes, 0);
    EXPECT_TRUE(loaded().isAttached());
}

TEST_P(Saving, RefusesAStaleOrUndefinedArrayBeforeItTouchesAFile) {
    NDArray stale;
    {
        const WorkspaceScope scope{"step"};
        stale = ones({3});
    }
    EXPECT_ERROR(saveTo(folder / "missing" / name, stale), StaleArrayError, name);
    EXPECT_ERROR(saveTo(path, stale), StaleArrayError, "workspace \"step\"");
    EXPECT_ERROR(saveTo(path, NDArray{}), Error, "no array");
    EXPECT_THAT(namesInFolder(), IsEmpty());
}

TEST_P(Saving, LeavesTheOldFileAndNothingElseWhenAWriteFails) {
    saveTo(path, arange(3));
    const std::string message = messageOf([&] {
        const FileSizeLimit limit{1000};
        saveTo(path, arange(1000));
    });
    EXPECT_THAT(message, ::testing::HasSubstr(name + "\": cannot write the file: File too large"));
    EXPECT_THAT(namesInFolder(), ElementsAre(name));
    expectLoaded(loaded(), arange(3));
}

TEST_P(Saving, ReportsEachFailedAllocationAndLeavesNoLitter) {
    const NDArray view = transpose(reshape(arange(6), {2, 3}));
    const Arrays arrays{{"x", view}};
    const bool single = GetParam() == "npy";
    for (std::uint64_t successes = 0; !fs::exists(path); ++successes) {
        try {
            const FailingHeap heap{successes};
            single ? save(path, view) : saveAll(path, arrays);
        } catch (const OutOfMemoryError&) {
            ASSERT_THAT(namesInFolder(), IsEmpty());
        }
    }
    expectLoaded(loaded(), view);
}

TEST_P(Saving, FollowsALinkAndKeepsPermissions) {
    writeFile(path, "old");
    const fs::perms permissions = fs::perms::owner_read | fs::perms::owner_write;
    fs::permissions(path, permissions);
    const std::string link = "link." + GetParam();
    fs::create_symlink(name, folder / link);
    saveTo(folder / link, arange(3));
    expectLoaded(loaded(), arange(3));
    EXPECT_EQ(fs::status(path).permissions(), permissions);
    EXPECT_THAT(namesInFolder(), UnorderedElementsAre(name, link));
}

TEST_P(Saving, LeavesAWriteProtectedFileAlone) {
    writeFile(path, "old");
    fs::permissions(path, fs::perms::owner_read | fs::perms::group_read);
    EXPECT_ERROR(saveTo(path, arange(3)), Error, "it is write-protected");
    EXPECT_EQ(readFile(path), "old");
    EXPECT_THAT(namesInFolder(), UnorderedElementsAre(name));
}

TEST_P(Saving, ReplacesOnlyAFile) {
    EXPECT_ERROR(saveTo(folder / "missing" / name, arange(3)), Error, "No such file or directory");
    fs::create_directory(path);
    EXPECT_ERROR(saveTo(path, arange(3)), Error, "it is a folder");
    fs::remove(path);
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    EXPECT_ERROR(saveTo(path, arange(3)), Error, "it is a pipe");
    EXPECT_THAT(namesInFolder(), ElementsAre(name));
}

using Names = FileTest;

TEST_F(Names, RoundTripWhateverTheirCharacters) {
    Arrays arrays;
    for (const fs::path& path : {folder / "a.npz", folder / "a.safetensors"}) {
        saveAll(path, {});
        EXPECT_THAT(loadAll(path), IsEmpty());
        for (const char* name : {"", "a/b/", "../up", "x.npy", "\"\\\n", "权重 \U0001F600"}) {
            arrays[name] = arange(arrays.size());
        }
        saveAll(path, arrays);
        expectLoaded(loadAll(path), arrays);
    }
}

TEST_F(Names, MustBeUtf8) {
    // Latin-1, a lone continuation, an overlong form, a surrogate, and a code past the last.
    for (const char* name : {"caf\xE9", "\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
        EXPECT_ERROR(saveAll(folder / "a.npz", {{name, ones({1})}}), Error, "not UTF-8");
        EXPECT_ERROR(saveAll(folder / "a.safetensors", {{name, ones({1})}}), Error, "not UTF-8");
    }
}

TEST_F(Names, OfFilesMustSuitTheCall) {
    EXPECT_ERROR(saveAll(folder / "a.npy", {}), Error, ".npz or .safetensors");
    EXPECT_ERROR(save(folder / "a.npz", ones({1})), Error, "call saveAll");
}

using Loading = FileTest;
using Loader = std::function<Arrays(const fs::path&)>;

Arrays loadOne(const fs::path& path) {
    return {{"", load(path)}};
}

Arrays loadOneIdx(const fs::path& path) {
    return {{"", loadIdx(path)}};
}

TEST_F(Loading, SaysWhatAFileIsInstead) {
    ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
    for (const auto loader : {loadOne, loadAll, loadOneIdx}) {
        EXPECT_ERROR(loader(folder / "gone"), Error, "gone\": cannot open the file: No such file");
        EXPECT_ERROR(loader(folder.path()), Error, "it is a folder");
        EXPECT_ERROR(loader(folder / "pipe"), Error, "it is a pipe");
        expectRefused(loader, "", "the file is empty");
        expectRefused(loader, "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
        expectRefused(loader, "<!DOCTYPE html>\n<title>404</title>", "web page");
        expectRefused(loader, "1,2,3\n", "it is not an");
    }
    expectRefused(load, zip({}), "an npz file, not an npy file. Call loadAll");
    expectRefused(load, safetensors("{}", ""), "a safetensors file, not an npy file");
    expectRefused(load, idx(0x08, {1}, "1"), "Call loadIdx");
    expectRefused(load, gzip("x"), "gzip file");
    expectRefused(loadAll, npy("|u1", "()", "1"), "it is an npy file");
}

/// More than any reader's own buffers.
constexpr std::size_t modestRequest = 128 << 10;

TEST_F(Loading, AllocatesNothingForAFalseClaim) {
    // Deflate could expand this much to the 10 MB that are claimed, so only the data can refute it.
    std::string noise(12'000, '\0');
    std::ranges::generate(noise, [random = std::mt19937{1}]() mutable { return char(random()); });
    const std::string inNpy = npy("|u1", "(10000000,)", noise);
    const std::string inIdx = idx(0x08, {10'000'000}, noise);
    const ZipMember member{"a.npy", inNpy, inNpy.size() - noise.size() + 10'000'000};
    const std::string json = '{' + tensorEntry("a", "U8", "[10000000]", 0, 10'000'000) + '}';

    const HeapCounter heap;
    expectRefused(load, inNpy, "truncated");
    expectRefused(loadAll, zip({member}, {0}), "");  // which check comes first varies with libzip
    expectRefused(loadAll, zip({member}, {8, true}), "array \"a\"");
    expectRefused(loadAll, safetensors(json, noise), "truncated");
    expectRefused(loadIdx, inIdx, "truncated");
    expectRefused(loadIdx, gzip(inIdx), "truncated");
    EXPECT_LT(HeapCounter::largestRequest(), modestRequest);
}

struct Sample {
    const char* name;
    Loader loader;
    std::string bytes;
    bool hasChecksum;

    friend std::ostream& operator<<(std::ostream& out, const Sample& sample) {
        return out << sample.name;
    }
};

std::vector<Sample> samples() {
    const std::string data = bytesOf({1, 2, 3, 4, 5, 6});
    const std::string rows = npy("<i4", "(2, 3)", data);
    const std::string columns =
        npyWithHeader("{'descr': '>u2', 'fortran_order': True, 'shape': (3, 4)}", data, 2);
    const std::vector<ZipMember> members{{"a.npy", rows}, {"b.npy", columns}};
    const std::string json = R"({"__metadata__":{"k":"v"},)" +
                             tensorEntry("a", "F32", "[2,2]", 0, 16) + ',' +
                             tensorEntry("b", "U16", "[4]", 16, 24) + '}';
    return {
        {"NpyRows", loadOne, rows, false},
        {"NpyColumns", loadOne, columns, false},
        {"NpzStored", loadAll, zip(members), true},
        {"NpzDeflatedZip64", loadAll, zip(members, {8, true}), true},
        {"Safetensors", loadAll, safetensors(json, data), false},
        {"Idx", loadOneIdx, idx(0x0C, {2, 3}, data), false},
        {"IdxGzipped", loadOneIdx, gzip(idx(0x0C, {2, 3}, data)), true},
    };
}

/// One to three edits, of the kinds that turn small numbers into huge ones and shift fields.
std::string mutated(std::string bytes, std::mt19937& random) {
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
        const std::size_t at = random() % bytes.size();
        const std::size_t count = 1 + random() % 8;
        switch (random() % 6) {
            case 0:
                bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
                break;
            case 1:
                bytes[at] = static_cast<char>(random());
                break;
            case 2:
                bytes.replace(at, count, count, '\xFF');
                break;
            case 3:
                bytes.replace(at, count, count, '\0');
                break;
            case 4:
                bytes.insert(at, count, '9');
                break;
            default:
                bytes.erase(at, count);
        }
    }
    return bytes;
}

class Damage : public FileTest, public ::testing::WithParamInterface<Sample> {};

INSTANTIATE_TEST_SUITE_P(, Damage, ::testing::ValuesIn(samples()),
                         ::testing::PrintToStringParamName{});

TEST_P(Damage, ByTruncationAtAnyByteIsAnError) {
    const Sample& sample = GetParam();
    for (std::size_t size = 0; size < sample.bytes.size(); ++size) {
        expectRefused(sample.loader, sample.bytes.substr(0, size), "");
    }
}

TEST_P(Damage, AtRandomGivesAnErrorOrASoundResult) {
    const Sample& sample = GetParam();
    const Arrays original = sample.loader(fileOf(sample.bytes));
    std::mt19937 random{2024};
    for (int trial = 0; trial < 1000 && !HasFailure(); ++trial) {
        SCOPED_TRACE(trial);
        const fs::path path = fileOf(mutated(sample.bytes, random));
        const HeapCounter heap;
        try {
            const Arrays arrays = sample.loader(path);
            if (sample.hasChecksum) {  // without one, other values make just another valid file
                expectLoaded(arrays, original);
            }
        } catch (const Error& error) {
            EXPECT_THAT(error.what(), ::testing::HasSubstr(path.string()));
        }
        EXPECT_LT(HeapCounter::largestRequest(), modestRequest);
    }
}

}  // namespace
}  // namespace nd::test
