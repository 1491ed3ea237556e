#include "program/runners/interpreter.hpp"

#include <algorithm>
#include <bit>
#include <memory>

#include "array/grad_mode.hpp"
#include "array/value_table.hpp"
#include "core/fail.hpp"
#include "primitive/apply.hpp"
#include "program/runners/frame.hpp"
#include "program/runners/routines.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "feedForward";

/// Default values on the stack, or if there are many, in the current workspace.
template <class T>
    requires std::is_trivially_destructible_v<T>
class ScratchList {
public:
    explicit ScratchList(std::size_t size) {
        std::byte* bytes = inline_.data();
        if (size * sizeof(T) > inline_.size()) {
            buffer_ = newHostBuffer(op, size * sizeof(T) + alignof(T));
            bytes = alignUp(asBuffer(buffer_).address(), alignof(T));
        }
        items_ = {reinterpret_cast<T*>(bytes), size};
        std::uninitialized_value_construct(items_.begin(), items_.end());
    }
    ScratchList(const ScratchList&) = delete;
    ScratchList& operator=(const ScratchList&) = delete;

    std::span<T> items() const noexcept { return items_; }

private:
    alignas(T) std::array<std::byte, 8 * sizeof(T)> inline_;
    Ref buffer_;
    std::span<T> items_;
};

/// The results that `apply` needs room for. It must be no more, since a split counts them.
std::size_t roomFor(const Step& step) {
    const std::size_t kept = step.primitive.visit(
        []<class P>(const P& /*primitive*/) { return std::bit_width(traitsOf<P>().kept); });
    return std::max(step.outputs.size(), kept);
}

void checkArrays(const Program& program, Device device, ArrayList inputs) {
    const ScratchList<Tensor> tensors{inputs.size()};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        checkUsable(op, inputs[i]);
        if (inputs[i].device() != device) {
            fail("{}: the model is on {}, but input \"{}\" is on {}", op, device,
                 program.inputs[i].name, inputs[i].device());
        }
        tensors.items()[i].dtype = inputs[i].dtype();
        tensors.items()[i].shape = inputs[i].shape();
    }
    const Invocation nothing{.op = op, .device = device};
    Application thrower{nothing, {}};
    checkInputs(program, tensors.items(), thrower);
}

/// An array on the host with the shape of another, whose elements mean nothing.
NDArray shapeOnHost(const NDArray& x) {
    Layout layout;
    for (const std::int64_t length : x.shape()) {
        layout.append(length, 0);
    }
    return viewOf(allocate(op, {}, x.dtype(), Device::cpu()), layout);
}

/// The values of one run. On a GPU, a value that is the same in each run with these shapes may be
/// on the host, and is copied when a kernel first needs it.
class Interpreter {
public:
    Interpreter(const Program& program, Device device, ArrayList inputs)
        : program_(program),
          device_(device),
          values_(program.values.size()),
          known_(device == Device::cpu() ? 0 : program.values.size()),
          results_(0) {
        std::ranges::copy(inputs, values_.values().begin());
        auto id = static_cast<ValueId>(inputs.size());
        for (const NDArray& constant : program.constants) {
            const std::size_t number = id - inputs.size();
            if (number < program.deviceConstants.size()) {
                hold(id, program.deviceConstants[number]);
            }
            hold(id++, constant);
        }
    }

    void run(const Step& step) {
        if (step.routine != nullptr) {
            callRoutine(step);
            return;
        }
        const bool onHost = runsOnHost(step);
        const unsigned sizeInputs = onHost || isOnCpu() ? 0 : step.primitive.sizeInputs();
        const ScratchList<Input> inputs{step.inputs.size()};
        NDArray standIn;
        for (std::size_t i = 0; i < step.inputs.size(); ++i) {
            const ValueId id = step.inputs[i];
            if (id == absent) {
                continue;
            }
            if ((onHost || (i < bits && (sizeInputs >> i & 1U) != 0)) && isKnown(id)) {
                inputs.items()[i] = known_.values()[id];
            } else {
                inputs.items()[i] = onHost ? (standIn = shapeOnHost(onDevice(id))) : onDevice(id);
            }
        }
        std::vector<NDArray>& results = results_.values();
        results.resize(roomFor(step));
        Invocation request{step.origin.op, inputs.items(), results, 0, device_, step.label};
        for (std::size_t i = 0; i < std::min(results.size(), bits); ++i) {
            request.unwanted |= i >= step.outputs.size() || step.outputs[i] == absent ? 1U << i : 0;
        }
        request.device = onHost ? Device::cpu() : device_;
        applyAny(step.primitive, request);
        auto& table = onHost ? known_ : values_;
        for (std::size_t i = 0; i < step.outputs.size(); ++i) {
            if (step.outputs[i] != absent) {
                table.values()[step.outputs[i]] = std::move(results[i]);
            }
        }
        results.clear();
    }

    void drop(ValueId id) noexcept {
        values_.values()[id] = {};
        if (!isOnCpu()) {
            known_.values()[id] = {};
        }
    }

    /// On whichever device it is.
    const NDArray& at(ValueId id) { return (isKnown(id) ? known_ : values_).values()[id]; }

    NDArray output(ValueId id) {
        const NDArray& value = onDevice(id);
        const auto shares = [&](const NDArray& constant) {
            return ArrayAccess::buffer(constant).get() == ArrayAccess::buffer(value).get();
        };
        if (std::ranges::any_of(program_.constants, shares) ||
            std::ranges::any_of(program_.deviceConstants, shares)) {
            return value.dup();
        }
        return value;
    }

private:
    static constexpr std::size_t bits = 32;
    static constexpr std::int64_t mostFloatsOnHost = 4096;

    void callRoutine(const Step& step) {
        ValueTable inputs{0};
        for (const ValueId id : step.inputs) {
            inputs.values().push_back(id == absent ? NDArray{} : onDevice(id));
        }
        const auto runBody = [&](std::size_t body, ArrayList given, std::span<NDArray> outputs) {
            interpret(*step.routine->bodies[body], device_, given, outputs);
        };
        ValueTable results{step.outputs.size()};
        runRoutine(step, device_, inputs.values(), results.values(), std::cref(runBody));
        for (std::size_t i = 0; i < step.outputs.size(); ++i) {
            if (step.outputs[i] != absent) {
                values_.values()[step.outputs[i]] = std::move(results.values()[i]);
            }
        }
    }

    bool isOnCpu() const noexcept { return device_ == Device::cpu(); }
    bool isKnown(ValueId id) { return !isOnCpu() && known_.values()[id].defined(); }

    /// A parameter may change between runs, so it never counts as known.
    void hold(ValueId id, const NDArray& constant) {
        if (!constant.defined()) {
            return;
        }
        if (!isOnCpu() && constant.device() == Device::cpu() && !nodeOf(constant) &&
            activeTracer == nullptr) {
            known_.values()[id] = constant;
        } else if (NDArray& value = values_.values()[id];
                   !value.defined() || value.device() != device_) {
            value = constant;
        }
    }

    /// A tracer could not follow a value from the host to the device.
    bool runsOnHost(const Step& step) {
        if (isOnCpu() || !step.followsShapes || activeTracer != nullptr) {
            return false;
        }
        return step.primitive.as<prim::ShapeOf>() != nullptr ||
               std::ranges::all_of(step.inputs, [&](ValueId id) {
                   return id == absent || (isKnown(id) && (!isFloating(at(id).dtype()) ||
                                                           at(id).size() <= mostFloatsOnHost));
               });
    }

    const NDArray& onDevice(ValueId id) {
        NDArray& value = values_.values()[id];
        if (value.defined() && value.device() == device_) [[likely]] {
            return value;
        }
        if (!isKnown(id)) {
            return value = value.to(device_);
        }
        const Suspension suspended;
        const Tensor source = Tensor::of(at(id));
        return value = constantOn(op, source.shape, source.dtype, device_, [&](std::byte* data) {
                   cpuBackend.copy(source.shape, source.strided(),
                                   Tensor::compact(data, source.dtype, source.shape).strided());
               });
    }

    const Program& program_;
    Device device_;
    ValueTable values_;
    ValueTable known_;  // empty unless the device is a GPU
    ValueTable results_;
};

}  // namespace

void interpret(const Program& program, Device device, ArrayList inputs, std::span<NDArray> outputs,
               const std::function<void(ValueId, const NDArray&)>& observe) {
    checkArrays(program, device, inputs);
    Interpreter interpreter{program, device, inputs};
    const auto tell = [&](ValueId id) {
        if (observe && id != absent) {
            observe(id, interpreter.at(id));
        }
    };
    for (ValueId id = 0; id < inputs.size() + program.constants.size(); ++id) {
        tell(id);
    }
    for (const Step& step : program.steps) {
        interpreter.run(step);
        std::ranges::for_each(step.outputs, tell);
        std::ranges::for_each(step.lastUses, [&](ValueId id) { interpreter.drop(id); });
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        outputs[i] = interpreter.output(program.outputs[i]);
    }
}

}  // namespace nd::detail
