#include "program/runners/routines.hpp"

#include "array/value_table.hpp"
#include "core/fail.hpp"

namespace nd::detail {
namespace {

using BodyRunner = std::function<void(std::size_t, ArrayList, std::span<NDArray>)>;

class CapturingCall final : public RoutineCall {
public:
    CapturingCall(std::span<const NDArray> captured, const BodyRunner& runner)
        : captured_(captured), runner_(runner) {}

    void runBody(std::size_t body, ArrayList own, std::span<NDArray> outputs) const override {
        ValueTable table{0};
        std::vector<NDArray>& all = table.values();
        all.insert(all.end(), own.begin(), own.end());
        all.insert(all.end(), captured_.begin(), captured_.end());
        runner_(body, all, outputs);
    }

private:
    std::span<const NDArray> captured_;
    const BodyRunner& runner_;
};

}  // namespace

void runRoutine(const Step& step, Device device, ArrayList inputs, std::span<NDArray> results,
                const BodyRunner& runBody) try {
    const Routine& routine = *step.routine;
    CapturingCall call{inputs.last(routine.captured), runBody};
    call.inputs = {inputs.data(), inputs.size() - routine.captured};
    call.results = results;
    call.device = device;
    routine.run(call);
} catch (Error& error) {
    addContext(error, step.label);
    throw;
}

}  // namespace nd::detail
