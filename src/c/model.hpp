#pragma once

#include <string>
#include <vector>

#include <nd/graph.hpp>

#include "c/boundary.hpp"

namespace nd::c {

/// Names as C takes them.
class NameList {
public:
    explicit NameList(std::vector<std::string> names) : names_(std::move(names)) {
        for (const std::string& name : names_) {
            pointers_.push_back(name.c_str());
        }
    }
    NameList(const NameList&) = delete;
    NameList& operator=(const NameList&) = delete;
    ~NameList() = default;

    std::size_t size() const noexcept { return names_.size(); }

    /// `list` is null for a null handle. It makes no heap call.
    static nd_status give(const char* call, const NameList* list, const char* const** names,
                          std::size_t* count) noexcept {
        if (list == nullptr || names == nullptr || count == nullptr) {
            return failBriefly(call, "an argument is null");
        }
        *names = list->pointers_.data();
        *count = list->size();
        return ND_OK;
    }

private:
    std::vector<std::string> names_;
    std::vector<const char*> pointers_;
};

}  // namespace nd::c

struct nd_model {
    nd::Graph graph;
    nd::c::NameList inputs{graph.inputNames()};
    nd::c::NameList outputs{graph.outputNames()};
};
