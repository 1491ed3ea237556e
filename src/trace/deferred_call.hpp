#pragma once

#include <mutex>
#include <vector>

#include "array/deferral.hpp"
#include "trace/step_list.hpp"
#include "workspace/buffers/buffer_watch.hpp"

namespace nd::detail {

class WorkspaceCore;

/// Records what C++ code computes on the host from its inputs and from parameters, and runs no
/// kernel.
///
/// Each primitive still checks its inputs, and gives arrays of the right shapes: *placeholders*. If
/// anything needs the elements of one, or is about to change an array that a step has read, the
/// steps so far are run, and the code goes on with no recording. So it cannot tell the difference.
/// An array to which someone has a pointer is never taken for a constant, and each step that reads
/// it gets a copy.
///
/// One object serves call after call, and makes no heap call once its lists have grown.
class DeferredCall final : public Deferral {
public:
    /// The thread's work is deferred while this lives. The workspace is open and current.
    /// `isPure` says that only nd's own code runs.
    class Scope final : BufferWatch {
    public:
        Scope(DeferredCall& call, WorkspaceCore& workspace, ArrayList inputs, bool isPure);
        ~Scope();

    private:
        void noteUse(const char* op, Buffer& buffer, bool writes) override;

        DeferredCall& call_;
    };

    bool defer(const Primitive& primitive, const Invocation& invocation) override;
    bool deferCopy(const char* op, const NDArray& source, const NDArray& target) override;
    void finish() override;

    /// Ends the recording, and empties the handles, which a program of it is to fill. If it returns
    /// false, the steps have been run instead, and the outputs have their elements.
    bool close(std::span<NDArray> outputs);

    /// After `close`, fills the handles step by step, in place of a program.
    void runSteps(std::span<NDArray> outputs);

    /// Runs the steps only if the code has kept a placeholder. For a call that has failed.
    void abandon() noexcept;

    /// Whether packed weights would save more time than the recording has taken.
    bool repaysRecording() const noexcept { return gain_ >= 0; }

    /// The inputs are its first values.
    const StepList& recording() const noexcept { return recording_; }

    /// Drops the recording's handles, and keeps its numbers.
    void releaseArrays() noexcept;

    /// Whether the code used no array but its inputs, which were all different, and parameters.
    bool isSelfContained() const noexcept { return isSelfContained_; }

private:
    /// An array that is a value of the recording.
    struct Known {
        const Buffer* buffer;
        std::uint64_t identity;
        Layout layout;
        ValueId value;
    };

    /// A whole buffer that is to get the elements of a value.
    struct Placeholder {
        NDArray array;
        ValueId value;
    };

    bool isOpenHere() const noexcept;
    bool hasGoneTooFar() const noexcept;
    bool needsCopy(const NDArray& x) const noexcept;
    bool canTake(const NDArray& x) const;

    bool lacksElements(const NDArray& x) const noexcept;
    ValueId find(const NDArray& x) const noexcept;
    ValueId valueOf(const Input& input);
    ValueId addValue(StepList::Value value);
    void bind(const NDArray& x, ValueId value);
    void addStep(const char* op, const Primitive& primitive, std::span<const Input> inputs,
                 std::span<const NDArray> results);
    void forget(const Buffer& buffer) noexcept;
    void forgetDead() noexcept;
    void stop() noexcept;

    std::recursive_mutex mutex_;  // another thread that reads a placeholder finishes the work
    bool isRecording_ = false;
    bool isBusy_ = false;
    bool holdsArrays_ = false;
    bool isPure_ = false;
    bool isSelfContained_ = false;
    double gain_ = 0;               // of packing, less the cost of recording
    std::size_t heldBytes_ = 0;     // of the temporaries that steps are to read
    std::size_t largestBytes_ = 0;  // of any result
    WorkspaceCore* workspace_ = nullptr;
    StepList recording_;
    std::vector<Known> known_;
    std::vector<Placeholder> placeholders_;
};

}  // namespace nd::detail
