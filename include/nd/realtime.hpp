#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <nd/graph.hpp>

namespace nd {

struct RealtimeOptions {
    /// Outputs, and the input that each becomes in the next run. A run passes and receives neither.
    std::map<std::string, std::string> feedback{};

    /// Whether each forward LSTM and GRU starts from the state in which the last run left it. One
    /// whose first state depends on the elements of an input always starts from that.
    bool carryState = false;

    /// The most that `memoryBytes` may be.
    std::optional<std::size_t> memoryLimit{};

    /// By default a graph with layers of your own runs only at the lengths at which preparing has
    /// checked them. Set this if no layer's C++ code branches on a length: it skips the check.
    bool trustLengths = false;
};

/// Compact, row-major elements that a run reads.
struct RealtimeInput {
    template <Element T>
    RealtimeInput(const T* elements, const Shape& lengths) noexcept
        : data(elements), dtype(dtypeOf<T>()), shape(lengths) {}

    /// The array must be contiguous and outlive the run. Throws `Error` if it is not, or is stale.
    ND_API explicit RealtimeInput(const NDArray& array);

    const void* data;
    DType dtype;
    Shape shape;
};

/// Room for the elements that a run writes, which are compact and row-major.
struct RealtimeOutput {
    template <Element T>
    RealtimeOutput(T* elements, Index count) noexcept
        : data(elements), dtype(dtypeOf<T>()), capacity(count) {}

    /// As for an input. It counts as a write to the array.
    ND_API explicit RealtimeOutput(const NDArray& array);

    void* data;
    DType dtype;
    std::int64_t capacity;
};

enum class RunStatus : std::uint8_t {
    Ok,
    WrongArguments,  ///< in their number, a dtype, or a shape that the model does not take
    InputTooLarge,   ///< along some axis, for what was prepared
    OutputTooSmall,
    Failed,  ///< an operator refused its inputs, such as an index that is out of range
};

/// A graph that is prepared for a thread which must not wait: a run makes no heap call, takes no
/// lock and makes no system call.
///
/// It owns its memory, and outlives the graph. Any thread may use it, one at a time. It computes on
/// that thread alone. A state that has become subnormal is set to zero between runs.
class ND_API RealtimeGraph {
public:
    /// `largest` has an example of each input, in the order of `Graph::inputNames`, in the largest
    /// shape that a run will have. The layers are traced on them, and on parts of them. One that is
    /// fed back is also the first state. Layers' parameters are copied, and a loaded model's
    /// weights shared.
    ///
    /// Throws `Error`, and names it, for a layer that reads an input's elements on the host, keeps
    /// state of its own, or has a shape that depends on elements.
    /// Throws `WorkspaceFullError`, which gives the whole need, if that is above the limit.
    RealtimeGraph(const Graph& graph, ArrayList largest, const RealtimeOptions& options = {});
    RealtimeGraph(RealtimeGraph&& other) noexcept;
    RealtimeGraph& operator=(RealtimeGraph&& other) noexcept;
    ~RealtimeGraph();

    /// The arguments follow `inputNames` and `outputNames`. Unless the status is `Ok`, the outputs
    /// and the state are as they were.
    [[nodiscard]] RunStatus run(std::span<const RealtimeInput> inputs,
                                std::span<const RealtimeOutput> outputs) noexcept;

    [[nodiscard]] RunStatus run(std::initializer_list<RealtimeInput> inputs,
                                std::initializer_list<RealtimeOutput> outputs) noexcept {
        return run(std::span{inputs.begin(), inputs.size()},
                   std::span{outputs.begin(), outputs.size()});
    }

    /// Why the last run, save or restore failed, or "". The text lasts until the next one.
    const char* message() const noexcept;

    /// Goes back to the first state. It is as safe to call as `run`.
    void reset() noexcept;

    /// The size of a saved state: a header, and all that is carried or fed back. This and the next
    /// two are as safe to call as `run`.
    std::size_t stateBytes() const noexcept;

    /// Writes the state to the first `stateBytes` of the room, or returns `OutputTooSmall`.
    [[nodiscard]] RunStatus saveState(std::span<std::byte> room) noexcept;

    /// Goes on from a saved state. Returns `WrongArguments`, and changes nothing, unless these are
    /// the `stateBytes` that a graph with the same layout of its state saved.
    [[nodiscard]] RunStatus restoreState(std::span<const std::byte> saved) noexcept;

    /// The graph's, without those that are fed back.
    const std::vector<std::string>& inputNames() const;
    const std::vector<std::string>& outputNames() const;

    /// That of the last run that succeeded, or before one, that for the largest inputs. These two
    /// throw `Error` if there is no such output, and are otherwise as safe to call as `run`.
    const Shape& outputShape(std::size_t output) const;
    DType outputDType(std::size_t output) const;

    /// All that a run writes to: the activations, the state, and a table of the model's values.
    std::size_t memoryBytes() const;

    /// The block for activations and scratch, and the most of them that are live at one time.
    std::size_t activationBytes() const;
    std::size_t peakLiveBytes() const;

private:
    class State;

    State& state() const;

    std::unique_ptr<State> state_;
};

}  // namespace nd
