#include "io/safetensors_index.hpp"

#include "io/error_context.hpp"
#include "io/file_format.hpp"
#include "io/json.hpp"
#include "io/safetensors.hpp"

namespace nd::detail {
namespace {

constexpr std::uint64_t largestIndex = 100'000'000;  // as for a header

/// The wanted names, by the shard that has them.
std::map<std::string, Names> namesByShard(InputFile& index, Wanted wanted) {
    if (index.size() > largestIndex) {
        fail("an index takes at most 100 MB, and this has {} bytes", index.size());
    }
    const nlohmann::json whole = parseJson(index.readString("the index", index.size()));
    if (!whole.contains("weight_map") || !whole["weight_map"].is_object()) {
        fail(
            "it is JSON, but not the index of a sharded safetensors model: it has no "
            "\"weight_map\"");
    }
    std::map<std::string, Names> shards;
    for (const auto& [name, shard] : whole["weight_map"].items()) {
        const std::string file = shard.is_string() ? shard.get<std::string>() : "";
        if (file.empty() || file.find_first_of(std::string_view{"/\0", 2}) != std::string::npos) {
            fail("{}: its shard must be the name of a file beside the index", arrayContext(name));
        }
        if (isWanted(wanted, name)) {
            shards[file].insert(name);
        }
    }
    return shards;
}

}  // namespace

NamedArrays readShards(const char* op, InputFile& index, const std::filesystem::path& folder,
                       Wanted wanted) {
    NamedArrays arrays;
    for (const auto& [shard, names] : namesByShard(index, wanted)) {
        try {
            InputFile file{folder / shard};
            if (const FileFormat format = identify(file); format != FileFormat::Safetensors) {
                failWrongFormat(format, "a safetensors file");
            }
            NamedArrays found = readSafetensors(op, file, &names);
            checkAllFound(names, found);
            arrays.merge(found);
        } catch (Error& error) {
            addContext(error, "shard " + inQuotes(shard));
            throw;
        }
    }
    return arrays;
}

}  // namespace nd::detail
