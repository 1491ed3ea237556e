#pragma once

#include "primitive/context.hpp"
#include "program/runners/frame.hpp"

namespace nd::detail {

/// What all runners of a whole program share: they keep its values in a frame.
class ProgramRunner : public Runner {
public:
    explicit ProgramRunner(const Program& program) : program_(program), frame_(program) {}
    ProgramRunner(const ProgramRunner&) = delete;
    ProgramRunner& operator=(const ProgramRunner&) = delete;

    const Program& program() const noexcept { return program_; }
    Frame& frame() noexcept { return frame_; }

    /// It leaves room to multiply a length by a window's size.
    std::int64_t mostElements() const final { return std::int64_t{1} << 40; }

    std::byte* make(ValueId value, const Tensor& tensor, std::size_t bytes) final;
    void share(ValueId value, ValueId source, const Tensor& view) final;

protected:
    ~ProgramRunner() = default;

    /// Runs the steps until one fails, on inputs that are in the frame and were checked. It makes
    /// no heap call of its own.
    void runAll();

    /// Runs one step on the values of a frame, and on a device.
    void runStep(std::size_t number, Frame& frame, Device device);

    /// For a routine, or a step that extends a cache. Returns whether it has run the step.
    virtual bool runOnArrays(const Step& /*step*/) { return false; }

    virtual void beginStep(std::size_t number) = 0;
    virtual void endStep() {}
    virtual std::byte* allocate(ValueId value, std::size_t bytes) = 0;

    /// Notes that `value` is a view of `source`.
    virtual void alias(ValueId value, ValueId source) = 0;

    /// Notes that no later step reads the value.
    virtual void drop(ValueId value) = 0;

private:
    const Program& program_;
    Frame frame_;
    Frame* current_ = &frame_;
};

}  // namespace nd::detail
