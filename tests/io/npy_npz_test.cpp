#include <complex>

#include "io/file_test.hpp"

namespace nd::test {
namespace {

using namespace std::string_literals;
using Npy = FileTest;
using Npz = FileTest;
constexpr std::endian big = std::endian::big;

TEST_F(Npy, ReadsFortranOrder) {
    const std::string matrix = "{'descr': '<i4', 'fortran_order': True, 'shape': (2, 3), }";
    expectLoaded(load(fileOf(npyWithHeader(matrix, bytesOf({1, 4, 2, 5, 3, 6})))),
                 array({{1, 2, 3}, {4, 5, 6}}));

    const std::string cube = "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 2, 2), }";
    const std::string data = bytesOf<std::uint16_t>({0, 4, 2, 6, 1, 5, 3, 7}, big);
    expectLoaded(load(fileOf(npyWithHeader(cube, data))),
                 astype(reshape(arange(8), {2, 2, 2}), DType::UInt16));
}

TEST_F(Npy, ReadsEachVersionAndNamesAnUnknownOne) {
    const std::string data = bytesOf({1.5F, -2.0F});
    for (const int version : {1, 2, 3}) {
        expectLoaded(load(fileOf(npy("<f4", "(2,)", data, version))), array({1.5F, -2.0F}));
    }
    expectRefused(load, npy("<f4", "(2,)", data, 9), "version 9.0");
}

TEST_F(Npy, ReadsBigEndianData) {
    expectLoaded(load(fileOf(npy(">i2", "(2,)", "\x01\x02\xFF\xFE"))), array<short>({258, -2}));
    expectLoaded(load(fileOf(npy(">f4", "(1,)", "\x3F\xC0\0\0"s))), array({1.5F}));
    expectLoaded(load(fileOf(npy(">f8", "(2,)", bytesOf({0.1, -7.0}, big)))), array({0.1, -7.0}));
}

TEST_F(Npy, LoadsUnsignedTypesWithTheirWholeRange) {
    expectLoaded(load(fileOf(npy("<u2", "(3,)", bytesOf<std::uint16_t>({1, 65535, 2})))),
                 array<std::uint16_t>({1, 65535, 2}));
    expectLoaded(load(fileOf(npy(">u4", "(2,)", bytesOf({UINT32_MAX, 3U}, big)))),
                 array({UINT32_MAX, 3U}));
    expectLoaded(load(fileOf(npy("<u8", "(1,)", bytesOf({UINT64_MAX})))), array({UINT64_MAX}));
}

TEST_F(Npy, SwapsTheBytesOfEachPartOfAComplexNumber) {
    expectLoaded(load(fileOf(npy(">c8", "(1,)", bytesOf({1.5F, -2.0F}, big)))),
                 array({std::complex{1.5F, -2.0F}}));
    expectLoaded(load(fileOf(npy(">c16", "(1,)", bytesOf({0.1, 7.0}, big)))),
                 array({std::complex{0.1, 7.0}}));
}

TEST_F(Npy, NormalisesBools) {
    const NDArray flags = load(fileOf(npy("|b1", "(4,)", "\0\1\2\xFF"s)));
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(flags.data<const bool>()), 4), "\0\1\1\1"s);
}

TEST_F(Npy, NamesADTypeThatItCannotLoad) {
    expectRefused(load, npy("<c32", "(0,)", ""), R"("<c32" (complex long double))");
    expectRefused(load, npy("|O", "(0,)", ""), "pickled");
    expectRefused(load, npy("<U5", "(0,)", ""), "<U5");
    expectRefused(load, npy("", "(0,)", ""), R"(dtype "")");
    expectRefused(load, npyWithHeader("{'descr': [('a', '<f4')]}", ""), "structured");
}

TEST_F(Npy, ReadsHeadersAsOtherWritersSpellThem) {
    for (const std::string& header : {
             R"({"shape":(1,2),"fortran_order":False,"descr":"<i4"})"s,
             "{'descr': '=i4', 'fortran_order': False, 'shape': (1L, 2L), }"s,
             " { 'descr' : 'i4' ,\n'fortran_order' : False , 'shape' : ( 1 , 2 , ) }"s,
             "{'descr':'<i4','fortran_order':False,'shape':(1,2)}" + std::string(70'000, ' '),
         }) {
        expectLoaded(load(fileOf(npyWithHeader(header, bytesOf({7, 8}), 2))), array({{7, 8}}));
    }
}

TEST_F(Npy, RefusesABadHeader) {
    expectRefused(load, npyWithHeader("{'descr': '<f4', 'shape': ()}", ""), "lacks");
    expectRefused(load, npyWithHeader("{'shape': (), 'shape': ()}", ""), "repeated key");
    expectRefused(load, npyWithHeader("{'fortran_order': 0}", ""), "True or False");
    expectRefused(load, npyWithHeader("{'descr", ""), "expected a string");
    expectRefused(load, npyWithHeader("{} x", ""), "expected its end");
    expectRefused(load, npy("<f4", "(2, -3)", ""), "negative");
    expectRefused(load, npy("<f4", "(2.5,)", ""), "damaged");
    expectRefused(load, npy("<f4", "(99999999999999999999,)", ""), "below 2^63");
    expectRefused(load, npy("<f4", "(4294967296, 4294967296)", ""), "overflows");
    expectRefused(load, npy("<f4", "(1,1,1,1,1,1,1,1,1)", "1234"), "at most 8 dimensions");
    expectRefused(load, "\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "the limit");
}

TEST_F(Npy, RefusesTooLittleAndTooMuchData) {
    expectRefused(load, npy("<f4", "(2,)", "1234567"), "should take 8 bytes, but only 7");
    expectRefused(load, npy("<f4", "(1073741825,)", "1234"), "should take 4294967300 bytes");
    expectRefused(load, npy("<f4", "(2,)", "123456789"), "trailing bytes");
}

TEST_F(Npy, WritesTheBytesThatNumPyWrites) {
    save(folder / "a.npy", array({{1.0F, 2.0F, 3.0F}, {4.0F, 5.0F, 6.0F}}));
    std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }";
    header.resize(117, ' ');  // the data starts at byte 128
    EXPECT_EQ(readFile(folder / "a.npy"),
              npyWithHeader(header, bytesOf({1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F})));
}

TEST_F(Npy, RoundTripsShapesWithOneElementOrNone) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{1}}) {
        save(folder / "a.npy", full(shape, 2.5));
        expectLoaded(load(folder / "a.npy"), full(shape, 2.5));
    }
}

TEST_F(Npy, RoundTripsEveryDTypeButBFloat16) {
    for (const DType dtype : allDTypes) {
        const NDArray values = astype(array({{0, 1}, {2, 100}}), dtype);
        if (dtype == DType::BFloat16) {
            EXPECT_ERROR(save(folder / "a.npy", values), Error, "no form for bfloat16");
        } else {
            save(folder / "a.npy", values);
            expectLoaded(load(folder / "a.npy"), values);
        }
    }
}

ZipMember pairMember(const std::string& name) {
    return {name, npy("<i4", "(2,)", bytesOf({1, 2}))};
}

TEST_F(Npz, ReadsStoredAndDeflatedMembersWithAndWithoutZip64) {
    // The zeros compress too well for their size to be believed without a dry run.
    const ZipMember blank{"b.npy", npy("<f4", "(5000,)", std::string(20'000, '\0'))};
    for (const ZipStyle style : {ZipStyle{0}, ZipStyle{8}, ZipStyle{0, true}, ZipStyle{8, true}}) {
        expectLoaded(loadAll(fileOf(zip({pairMember("a.npy"), blank}, style))),
                     {{"a", array({1, 2})}, {"b", zeros({5000})}});
    }
}

TEST_F(Npz, ReadsWhatAStreamingWriterMade) {
    for (const bool zip64 : {false, true}) {
        std::string file =
            zip({pairMember("a.npy"), pairMember("b.npy")}, {.zip64 = zip64, .streamed = true});
        expectLoaded(loadAll(fileOf(file)), {{"a", array({1, 2})}, {"b", array({1, 2})}});
        file[file.find("PK\7\x08") - 1] ^= 1;
        expectRefused(loadAll, file, "CRC");
    }
}

TEST_F(Npz, LoadsNamedArraysFromBesideStrings) {
    const std::string file =
        zip({pairMember("a.npy"), {"classes.npy", npy("<U1", "(1,)", "a\0\0\0"s)}});
    expectRefused(loadAll, file, R"(array "classes": the dtype)");
    expectRefused(loadAll, file, "call loadNamed");
    expectLoaded(loadNamed(fileOf(file), {"a"}), {{"a", array({1, 2})}});
    EXPECT_THAT(loadNamed(fileOf(file), {}), ::testing::IsEmpty());
    EXPECT_ERROR(loadNamed(fileOf(file), {"a", "b"}), Error, R"(it has no array "b")");
}

TEST_F(Npz, DropsOneSuffixFromNamesAndSkipsFolders) {
    const std::string file =
        zip({{"dir/", ""}, pairMember("dir/a.npy"), pairMember("b"), pairMember("c.npy.npy")});
    const NDArray pair = array({1, 2});
    expectLoaded(loadAll(fileOf(file)), {{"dir/a", pair}, {"b", pair}, {"c.npy", pair}});
}

TEST_F(Npz, RefusesBadMembers) {
    expectRefused(loadAll, zip({pairMember("a.npy"), pairMember("a.npy")}), "the same name");
    expectRefused(loadAll, zip({pairMember("a.npy"), pairMember("a")}), "the same name");
    expectRefused(loadAll, zip({pairMember("caf\xE9.npy")}), R"("caf\xe9.npy" is not UTF-8)");
    expectRefused(loadAll, zip({{"data.pkl", "not an array"}}),
                  R"("data.pkl": it is not in the npy format)");
    expectRefused(loadAll, zip({{"a.npy", npy("<i4", "(2,)", "1234")}}),
                  R"(array "a": it is truncated)");
    expectRefused(loadAll, zip({{"a.npy", npy("<i4", "()", "12345")}}, {8}), "trailing bytes");
    expectRefused(loadAll, zip({pairMember("a.npy")}, {12}), "compression method 12");
    expectRefused(loadAll, zip({pairMember("a.npy")}, {.method = 8, .encrypted = true}),
                  "encrypted");
}

TEST_F(Npz, RefusesADamagedArchive) {
    std::string file = zip({pairMember("a.npy")});
    expectRefused(loadAll, file.substr(0, file.size() - 30), "truncated");
    expectRefused(loadAll, file + "more", "trailing bytes");
    expectRefused(loadAll, file.substr(0, file.size() - 22) + zip({}), "zip archive");
    file[file.find("PK\1\2") - 1] ^= 1;
    expectRefused(loadAll, file, "CRC");
}

TEST_F(Npz, RefusesMembersThatOverlap) {
    const ZipMember outer{.name = "a.npy", .claimedSize = 1000, .claimedStoredSize = 1000};
    const ZipMember inner{"b.npy", std::string(1000, 'x')};
    expectRefused(loadAll, zip({outer, inner}), "members claim more than");
}

TEST_F(Npz, StoresEachArrayAsItsNpyFileAndTheSameEveryTime) {
    const NDArray values = arange(5);
    save(folder / "a.npy", values);
    saveAll(folder / "a.npz", {{"x", values}});
    const std::string file = readFile(folder / "a.npz");
    EXPECT_THAT(file, ::testing::HasSubstr("x.npy" + readFile(folder / "a.npy") + "PK\1\2"));
    EXPECT_EQ(file.substr(8, 6), "\0\0\0\0\x21\0"s);  // stored, at midnight on 1 January 1980
}

TEST_F(Npz, RefusesWhatItCannotHold) {
    const std::filesystem::path path = folder / "a.npz";
    EXPECT_ERROR(saveAll(path, {{"w", zeros({1}, DType::BFloat16)}}), Error,
                 R"(array "w": npy has no form for bfloat16)");
    EXPECT_ERROR(saveAll(path, {{"a\0b"s, zeros({1})}}), Error, "no NUL");
    EXPECT_ERROR(saveAll(path, {{std::string(65'532, 'n'), zeros({1})}}), Error, "65531 bytes");
    EXPECT_THAT(namesInFolder(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace nd::test
