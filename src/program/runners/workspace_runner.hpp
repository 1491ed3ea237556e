#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "program/runners/program_runner.hpp"

namespace nd::detail {

class CacheGrowth;

/// Runs a program in the thread's current workspace, or on the heap. It drops each value after its
/// last use, so a workspace learns the lifetimes as it would any user's. Failures are exceptions.
class WorkspaceRunner : public ProgramRunner {
public:
    explicit WorkspaceRunner(const Program& program);
    virtual ~WorkspaceRunner() = default;

    /// One for the program's device.
    static std::unique_ptr<WorkspaceRunner> of(const Program& program);

    /// Calls `deliver(i, array)` for each output. No array shares memory with the program.
    template <class Deliver>
    void run(ArrayList inputs, const Deliver& deliver) {
        const Release release{*this};
        inputs_ = inputs;
        runSteps(inputs);
        setStep("feedForward", program().device);
        scratch_.clear();
        for (std::size_t i = 0; i < program().outputs.size(); ++i) {
            deliver(i, arrayFor(program().outputs[i]));
        }
    }

    /// If it is set, it hears the number of each step that has run.
    std::function<void(std::size_t)> afterStep;

    bool isPlanned() const override { return false; }
    void beginStep(std::size_t number) override;
    void endStep() override;
    std::byte* take(std::size_t bytes) override;
    std::byte* allocate(ValueId value, std::size_t bytes) override;
    void alias(ValueId value, ValueId source) override { buffers_[value] = buffers_[source]; }
    void drop(ValueId value) override { buffers_[value] = {}; }

protected:
    void report(const Message& message) override;
    bool runOnArrays(const Step& step) override;
    virtual void runSteps(ArrayList inputs);
    virtual void release() noexcept;

    /// Makes an array the value, and keeps it until the value is dropped.
    void hold(ValueId value, const NDArray& array);

private:
    struct Release {
        WorkspaceRunner& runner;
        ~Release() { runner.release(); }
    };

    NDArray arrayFor(ValueId value);
    const NDArray* constantFor(ValueId value) const;
    std::size_t withRoom(std::size_t bytes) const;
    void callRoutine(const Step& step);
    bool extendCache(const Step& step);

    ArrayList inputs_;
    CacheGrowth* growth_ = nullptr;
    std::size_t step_ = 0;
    std::vector<Ref> buffers_;
    std::vector<Ref> scratch_;
    std::map<const Program*, std::unique_ptr<WorkspaceRunner>> bodies_;
};

}  // namespace nd::detail
