#include "io/file_test.hpp"

namespace nd::test {
namespace {

using namespace std::string_literals;
using Idx = FileTest;
constexpr std::endian big = std::endian::big;

class Safetensors : public FileTest {
protected:
    static std::string withEntries(const std::string& entries, const std::string& data = "") {
        return safetensors('{' + entries + '}', data);
    }

    static std::string byteEntry(const std::string& name, std::uint64_t begin) {
        return tensorEntry(name, "U8", "[2]", begin, begin + 2);
    }
};

TEST_F(Safetensors, ReadsAnOddHeaderAndAnEmptyTensorIntoAlignedMemory) {
    std::string json = '{' + tensorEntry("w", "F64", "[2]", 1, 17) + ',' +
                       tensorEntry("none", "F32", "[0,3]", 1, 1) + ',' +
                       tensorEntry("flag", "BOOL", "[]", 0, 1) + '}';
    json.resize(json.size() | 1U, ' ');
    const Arrays arrays = loadAll(fileOf(safetensors(json, "\7" + bytesOf({0.1, -2.0}))));
    expectLoaded(arrays,
                 {{"w", array({0.1, -2.0})}, {"none", zeros({0, 3})}, {"flag", full({}, true)}});
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(arrays.at("w").data<const double>()) % 64, 0);
}

TEST_F(Safetensors, LoadsNamedArraysFromBesideOnesOfAnyDtype) {
    const std::string file = safetensors(
        '{' + tensorEntry("odd", "F8_E4M3", "[3]", 0, 3) + ',' + byteEntry("b", 3) + '}',
        "123\4\5");
    expectRefused(loadAll, file, "call loadNamed");
    expectLoaded(loadNamed(fileOf(file), {"b"}), {{"b", astype(array({4, 5}), DType::UInt8)}});
}

TEST_F(Safetensors, LoadsShardsThroughTheirIndex) {
    saveAll(folder / "1.safetensors", {{"a", arange(2)}, {"c", arange(4)}});
    saveAll(folder / "2.safetensors", {{"b", arange(3)}});
    const auto indexWith = [](const std::string& entry) {
        return R"({
            "metadata": {"total_size": 72},
            "weight_map": {"a": "1.safetensors", "c": "1.safetensors", )" +
               entry + "}}";
    };
    const std::string index = indexWith(R"("b": "2.safetensors")");
    expectLoaded(loadAll(fileOf("\xEF\xBB\xBF" + index)),
                 {{"a", arange(2)}, {"b", arange(3)}, {"c", arange(4)}});
    expectLoaded(loadNamed(fileOf(indexWith(R"("b": "lost")")), {"c"}), {{"c", arange(4)}});
    expectRefused(loadAll, indexWith(R"("b": "lost")"), R"(shard "lost": cannot open)");
    expectRefused(loadAll, indexWith(R"("b": "1.safetensors")"), R"(it has no array "b")");
    expectRefused(loadAll, indexWith(R"("a": "2.safetensors")"), R"(the key "a" twice)");
    expectRefused(loadAll, indexWith(R"("b": "../2.safetensors")"), "a file beside the index");
    expectRefused(loadAll, indexWith(R"("b": )"), "line 3");
    expectRefused(loadAll, indexWith(R"("b": )" + std::string(200'000, '[')), "more than 128 deep");
    expectRefused(loadAll, R"({"hidden_size": 8})", "not the index of a sharded");
}

TEST_F(Safetensors, IsNotMistakenForAFormatWhoseSignatureItsLengthSpells) {
    for (const std::size_t length : {0x8B1FU, 0x80000U}) {  // gzip and IDX
        std::string json = '{' + byteEntry("a", 0) + '}';
        json.resize(length, ' ');
        EXPECT_EQ(loadAll(fileOf(safetensors(json, "12"))).size(), 1);
    }
}

TEST_F(Safetensors, PassesOverMetadataAndUnknownFields) {
    const std::string entry =
        R"("a":{"x":[{"shape":[null,-1.5]}],"data_offsets":[0,4],"shape":[],"dtype":"I32"})";
    for (const char* metadata : {R"({"format":"pt","shape":"round"})", "{}", "null"}) {
        const std::string json = R"( {"__metadata__":)"s + metadata + ",\n" + entry + "}\n";
        expectLoaded(loadAll(fileOf(safetensors(json, bytesOf({7})))), {{"a", full({}, 7)}});
    }
    for (const char* metadata : {R"({"steps":3})", R"({"a":{}})", R"("text")", "[]"}) {
        expectRefused(loadAll, withEntries(R"("__metadata__":)"s + metadata), "names to strings");
    }
}

TEST_F(Safetensors, LoadsUnsignedTypesAndNamesThoseItCannot) {
    const std::string entries = tensorEntry("a", "U16", "[1]", 0, 2) + ',' +
                                tensorEntry("b", "U32", "[1]", 2, 6) + ',' +
                                tensorEntry("c", "U64", "[1]", 6, 14);
    expectLoaded(loadAll(fileOf(withEntries(entries, std::string(14, '\xFF')))),
                 {{"a", array<std::uint16_t>({65535})},
                  {"b", array({UINT32_MAX})},
                  {"c", array({UINT64_MAX})}});
    expectRefused(loadAll, withEntries(tensorEntry("q", "F8_E4M3", "[1]", 0, 1), "1"),
                  R"(array "q": the dtype "F8_E4M3")");
}

TEST_F(Safetensors, RefusesALayoutThatDoesNotCoverTheDataExactly) {
    const std::string first = byteEntry("a", 0) + ',';
    expectRefused(loadAll, withEntries(first + byteEntry("b", 3), "12345"), "hole");
    expectRefused(loadAll, withEntries(byteEntry("a", 1), "123"), "hole");
    expectRefused(loadAll, withEntries(first + byteEntry("b", 1), "123"), "overlaps");
    expectRefused(loadAll, withEntries(first + byteEntry("b", 0), "12"), "overlaps");
    expectRefused(loadAll, withEntries(first + byteEntry("b", 2), "123"), "truncated");
    expectRefused(loadAll, withEntries(first + byteEntry("b", 2), "12345"), "trailing bytes");
    expectRefused(loadAll, withEntries(first + byteEntry("\\u0061", 2), "1234"), "the same name");
    expectRefused(loadAll, withEntries(tensorEntry("a", "F32", "[2]", 0, 4), "1234"),
                  "takes 8 bytes, but its offsets are 0 and 4");
    expectRefused(loadAll, withEntries(tensorEntry("a", "U8", "[1]", UINT64_MAX, 0)), "offsets");
}

TEST_F(Safetensors, RefusesAMalformedEntry) {
    for (const char* entry : {
             "3",
             "[]",
             R"({"dtype":"U8","shape":[0]})",
             R"({"dtype":8,"shape":[0],"data_offsets":[0,0]})",
             R"({"dtype":"U8","dtype":"U8","shape":[0],"data_offsets":[0,0]})",
             R"({"dtype":"U8","shape":0,"data_offsets":[0,0]})",
             R"({"dtype":"U8","shape":[-1],"data_offsets":[0,0]})",
             R"({"dtype":"U8","shape":[0.0],"data_offsets":[0,0]})",
             R"({"dtype":"U8","shape":[[0]],"data_offsets":[0,0]})",
             R"({"dtype":"U8","shape":[0,9223372036854775808],"data_offsets":[0,0]})",
             R"({"dtype":"U8","shape":[0],"data_offsets":[0]})",
             R"({"dtype":"U8","shape":[0],"data_offsets":[0,0,0]})",
         }) {
        expectRefused(loadAll, withEntries(R"("a":)"s + entry), R"(array "a": its entry must)");
    }
    expectRefused(loadAll, withEntries(tensorEntry("a", "U8", "[1,1,1,1,1,1,1,1,1]", 0, 1), "1"),
                  "more than 8 dimensions");
    expectRefused(loadAll, withEntries(tensorEntry("a", "U8", "[4294967296,4294967296]", 0, 0)),
                  "overflows");
}

TEST_F(Safetensors, RefusesABadHeader) {
    expectRefused(loadAll, safetensors("{", ""), "not valid JSON");
    expectRefused(loadAll, safetensors("{} x", ""), "not valid JSON");
    expectRefused(loadAll, safetensors("{}\0x"s, ""), "not valid JSON");
    expectRefused(loadAll, safetensors(" []", ""), "not a JSON object");
    expectRefused(loadAll, withEntries(byteEntry("caf\xE9", 0), "12"), "UTF-8");
    expectRefused(loadAll, withEntries(R"("a":{"x":)" + std::string(100'000, '[')), "nested");
    expectRefused(loadAll, bytesOf<std::uint64_t>({100'000'000}) + "{}", "truncated");
    expectRefused(loadAll, bytesOf<std::uint64_t>({100'000'001}) + "{}", "limit is 100 MB");
    expectRefused(loadAll, bytesOf({UINT64_MAX}) + "{}", "limit is 100 MB");
}

TEST_F(Safetensors, WritesTheBytesThatThePackageWrites) {
    saveAll(folder / "a.safetensors",
            {{"a", array({true})}, {"c", array({{1.0F, 2.0F}})}, {"b", full({}, 3.0F)}});
    std::string json = '{' + tensorEntry("b", "F32", "[]", 0, 4) + ',' +
                       tensorEntry("c", "F32", "[1,2]", 4, 12) + ',' +
                       tensorEntry("a", "BOOL", "[1]", 12, 13) + '}';
    json.append(-json.size() % 8, ' ');
    EXPECT_EQ(readFile(folder / "a.safetensors"),
              safetensors(json, bytesOf({3.0F, 1.0F, 2.0F}) + '\1'));
}

TEST_F(Safetensors, RoundTripsEveryDTypeButComplex128) {
    Arrays arrays;
    for (const DType dtype : allDTypes) {
        arrays[toString(dtype)] = astype(array({0, 1, 100}), dtype);
    }
    EXPECT_ERROR(saveAll(folder / "a.safetensors", arrays), Error, "no form for complex128");
    arrays.erase("complex128");
    saveAll(folder / "a.safetensors", arrays);
    expectLoaded(loadAll(folder / "a.safetensors"), arrays);
}

TEST_F(Safetensors, RefusesToSaveUnderTheReservedName) {
    EXPECT_ERROR(saveAll(folder / "a.safetensors", {{"__metadata__", ones({1})}}), Error,
                 "reserves");
}

TEST_F(Idx, ReadsEveryElementTypeGzippedOrNot) {
    const auto check = [&]<class T>(char type, std::initializer_list<T> values) {
        const std::string file = idx(type, {1, 2}, bytesOf(values, big));
        expectLoaded(loadIdx(fileOf(file)), reshape(array(values), {1, 2}));
        expectLoaded(loadIdx(fileOf(gzip(file))), reshape(array(values), {1, 2}));
    };
    check(0x08, std::initializer_list<std::uint8_t>{1, 255});
    check(0x09, std::initializer_list<std::int8_t>{1, -128});
    check(0x0B, std::initializer_list<std::int16_t>{258, -2});
    check(0x0C, {70'000, -2});
    check(0x0D, {1.5F, -0.1F});
    check(0x0E, {1.5, -0.1});
}

TEST_F(Idx, ReadsRankZeroAndEmptyArrays) {
    expectLoaded(loadIdx(fileOf(idx(0x0C, {}, bytesOf({5}, big)))), full({}, 5));
    expectLoaded(loadIdx(fileOf(idx(0x0D, {0, 28}, ""))), zeros({0, 28}));
}

TEST_F(Idx, ReadsHighlyCompressedDataFromSeveralGzipStreams) {
    const std::string file = idx(0x08, {300, 400}, std::string(120'000, '\1'));
    const std::string streams = gzip(file.substr(0, 7)) + gzip("") + gzip(file.substr(7));
    expectLoaded(loadIdx(fileOf(streams)), ones({300, 400}, DType::UInt8));
}

TEST_F(Idx, RefusesBadContents) {
    expectRefused(loadIdx, idx(0x0A, {1}, "1"), "element type 0x0A");
    expectRefused(loadIdx, idx(0x08, {1, 1, 1, 1, 1, 1, 1, 1, 1}, "1"), "at most 8 dimensions");
    expectRefused(loadIdx, idx(0x08, {UINT32_MAX, UINT32_MAX}, ""), "overflows");
    expectRefused(loadIdx, idx(0x08, {3}, "12"), "should take 3 bytes, but only 2");
    expectRefused(loadIdx, idx(0x08, {3}, "1234"), "trailing bytes");
    expectRefused(loadIdx, gzip(idx(0x08, {3}, "12")), "should take 3 bytes, but only 2");
    expectRefused(loadIdx, gzip(idx(0x08, {3}, "1234")), "trailing bytes");
    expectRefused(loadIdx, gzip("some text"), "not in the IDX format");
}

TEST_F(Idx, RefusesADamagedGzipStream) {
    std::string file = gzip(idx(0x08, {3}, "123"));
    expectRefused(loadIdx, file.substr(0, file.size() - 1), "gzip stream is truncated");
    EXPECT_EQ(loadIdx(fileOf(file + std::string(512, '\0'))).size(),
              3);                // padding, which gzip ignores too
    file[file.size() - 8] ^= 1;  // in the CRC
    expectRefused(loadIdx, file, "gzip stream is damaged");
}

}  // namespace
}  // namespace nd::test
