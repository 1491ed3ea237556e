#include "io/safetensors_header.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <set>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "io/error_context.hpp"
#include "io/json.hpp"

namespace nd::detail {
namespace {

using Json = nlohmann::json;

[[noreturn]] void failSyntax(std::size_t position) {
    fail("the header is not valid JSON in UTF-8, at its byte {}", position);
}

/// Collects the entries from the parser's events. A JSON tree would hide repeated keys, and take
/// many times the memory of its text.
class EntryCollector final : public Json::json_sax_t {
public:
    std::vector<TensorEntry> take() noexcept { return std::move(entries_); }

    bool start_object(std::size_t /*size*/) override {
        return enter(depth_ == Outside || depth_ == InHeader);
    }

    bool start_array(std::size_t /*size*/) override {
        return enter(depth_ == InEntry && (field_ == Field::Shape || field_ == Field::Offsets));
    }

    bool end_object() override {
        if (--depth_ == InHeader && !inMetadata()) {
            finishEntry();
        }
        return true;
    }

    bool end_array() override {
        --depth_;
        return true;
    }

    bool key(std::string& key) override {
        if (depth_ == InHeader) {
            startEntry(key);
        } else if (depth_ == InEntry) {
            startField(key);
        }
        return true;
    }

    bool string(std::string& value) override {
        if (depth_ == InEntry && field_ == Field::DType) {
            entry_.dtype = value;
            return true;
        }
        return allow(depth_ == InEntry && inMetadata());
    }

    bool number_unsigned(std::uint64_t value) override {
        if (depth_ == InList && field_ == Field::Shape) {
            if (entry_.shape.size() == maxRank) {
                failEntry(fmt::format("it has more than {} dimensions", maxRank));
            }
            entry_.shape.append(value);
            return allow(value <= INT64_MAX);
        }
        if (depth_ == InList && field_ == Field::Offsets) {
            (offsetCount_++ == 0 ? entry_.begin : entry_.end) = value;
            return true;
        }
        return allow(false);
    }

    bool null() override { return allow(depth_ == InHeader && inMetadata()); }
    bool boolean(bool /*value*/) override { return allow(false); }
    bool number_integer(std::int64_t /*value*/) override { return allow(false); }
    bool number_float(double /*value*/, const std::string& /*text*/) override {
        return allow(false);
    }
    bool binary(Json::binary_t& /*value*/) override { return allow(false); }

    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const Json::exception& /*error*/) override {
        failSyntax(position);
    }

private:
    enum Depth : std::uint8_t { Outside, InHeader, InEntry, InList };
    enum class Field : std::uint8_t { DType, Shape, Offsets, Other };
    static constexpr std::array<std::string_view, 3> fieldNames{"dtype", "shape", "data_offsets"};

    bool inMetadata() const noexcept { return entry_.name == safetensorsMetadataKey; }

    /// Throws for a value that is not `expected`, unless it is within a field that nd ignores.
    bool allow(bool expected) const {
        if (expected || (depth_ >= InEntry && field_ == Field::Other && !inMetadata())) {
            return true;
        }
        if (depth_ == Outside) {
            fail("the header is not a JSON object");
        }
        if (inMetadata()) {
            fail("{} must map names to strings", safetensorsMetadataKey);
        }
        failMalformed();
    }

    bool enter(bool expected) {
        allow(expected);
        if (++depth_ > deepestJson) {
            fail("the header is nested more than {} levels deep", deepestJson);
        }
        return true;
    }

    void startEntry(const std::string& name) {
        if (!names_.insert(name).second) {
            fail("two arrays have the same name, {}", inQuotes(name));
        }
        entry_ = {.name = name};
        seen_.reset();
        offsetCount_ = 0;
    }

    void startField(std::string_view name) {
        const auto index =
            static_cast<std::size_t>(std::ranges::find(fieldNames, name) - fieldNames.begin());
        field_ = inMetadata() ? Field::Other : static_cast<Field>(index);
        if (field_ != Field::Other) {
            allow(!seen_[index]);
            seen_.set(index);
        }
    }

    void finishEntry() {
        if (!seen_.all() || offsetCount_ != 2) {
            failMalformed();
        }
        entries_.push_back(entry_);
    }

    [[noreturn]] void failEntry(std::string_view cause) const {
        fail("{}: {}", arrayContext(entry_.name), cause);
    }

    [[noreturn]] void failMalformed() const {
        failEntry(
            "its entry must have one each of dtype (a string), shape (a list of lengths) and "
            "data_offsets (two positions)");
    }

    std::vector<TensorEntry> entries_;
    std::set<std::string> names_;
    std::size_t depth_ = Outside;

    // The entry that is being read.
    TensorEntry entry_;
    Field field_ = Field::Other;
    std::bitset<fieldNames.size()> seen_;
    std::size_t offsetCount_ = 0;
};

}  // namespace

std::vector<TensorEntry> parseSafetensorsHeader(std::string_view json) {
    // The parser would take a NUL for the end, and ignore what follows.
    if (const std::size_t nul = json.find('\0'); nul != std::string_view::npos) {
        failSyntax(nul + 1);
    }
    EntryCollector collector;
    Json::sax_parse(json.begin(), json.end(), &collector);
    return collector.take();
}

std::string formatSafetensorsHeader(std::span<const TensorEntry> entries) {
    std::string items;
    for (const TensorEntry& entry : entries) {
        items += fmt::format(R"({}{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                             items.empty() ? "" : ",", Json(entry.name).dump(), entry.dtype,
                             fmt::join(entry.shape, ","), entry.begin, entry.end);
    }
    return '{' + items + '}';
}

}  // namespace nd::detail
