#pragma once

#include <deque>
#include <vector>

#include "infer/workspace_runner.hpp"

namespace nd::detail::infer {

/// Runs a program on a GPU. The steps that follow from shapes alone run on the host, where their
/// results are wanted, and those that a kernel reads are copied over as constants of the run.
class DeviceRunner final : public WorkspaceRunner {
public:
    explicit DeviceRunner(const Program& program);

    bool isOnHost() const override { return onHost_; }
    const Backend& backend() const override;
    std::byte* take(std::size_t bytes) override;
    std::byte* make(ValueId value, std::size_t bytes) override;
    void share(ValueId value, ValueId source) override;

    const Tensor* knownOnHost(ValueId value) const override;
    std::byte* takeOnHost(std::size_t bytes) override;
    void download(const Tensor& from, const Tensor& to) override;
    void upload(const Tensor& from, const Tensor& to) override;
    void checkIndices(std::string_view label, const Tensor& indices, std::int64_t length) override;

private:
    void runSteps(ArrayList inputs) override;
    void release() noexcept override;
    void bringOver(ValueId value);
    NDArray constantOf(const Tensor& tensor) const;

    Frame hostFrame_;
    bool onHost_ = false;
    std::vector<bool> isKnown_;                     // on the host
    std::vector<bool> isThere_;                     // on the device
    std::deque<std::vector<std::byte>> hostBytes_;  // all that the host takes in one run
};

}  // namespace nd::detail::infer
