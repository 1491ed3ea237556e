#pragma once

#include "primitive/context.hpp"

namespace nd::detail {

/// For a primitive whose kernel only the host has. That runs at once, in a compiled function too.
class HostStep final : public Scratch {
public:
    explicit HostStep(const Context& context) noexcept : context_(context) {}

    [[nodiscard]] bool requireHost() const {
        return context_.require(context_.runner().isOnHost(),
                                "it runs on the host alone. Move the array with to(Device::cpu())");
    }

    /// Whether there are elements to compute.
    bool runs() const { return !context_.hasFailed() && !context_.runner().isDry; }

    const void* read(std::size_t input) const {
        return context_.onHost(input, context_.in(input).dtype).data;
    }

    void* write(const Tensor& out) const {
        void* data = nullptr;
        context_.writeOnHost(out, [&](const Tensor& real) { data = real.data; });
        return data;
    }

    std::byte* take(std::size_t bytes) override { return context_.runner().takeOnHost(bytes); }

private:
    const Context& context_;
};

}  // namespace nd::detail
