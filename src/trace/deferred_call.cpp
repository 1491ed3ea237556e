#include "trace/deferred_call.hpp"

#include <algorithm>
#include <ranges>

#include "array/value_table.hpp"
#include "autograd/tape.hpp"
#include "core/assigned.hpp"
#include "workspace/scopes/thread_state.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {
namespace {

using RecordedKind = StepList::Value::Kind;

/// A recording that has cost this many steps more than it will save is given up.
constexpr double mostStepsInVain = 512;

/// Temporaries that were made at once, such as noise or masks, are held until the program runs.
/// They may take this many times the room of the largest result, and these bytes.
constexpr std::size_t mostHeldResults = 4;
constexpr std::size_t spareHeldBytes = 64 << 10;

Buffer& bufferBehind(const NDArray& x) noexcept {
    return asBuffer(ArrayAccess::buffer(x));
}

/// Whether someone has a pointer to the elements. A write through that raises no version.
bool mayChangeUnseen(const NDArray& x) noexcept {
    const Buffer& buffer = bufferBehind(x);
    return buffer.isExposedToWrites() || buffer.isPinned() ||
           buffer.state() == Buffer::State::Foreign;
}

bool isParameter(const NDArray& x) noexcept {
    const Buffer& buffer = bufferBehind(x);
    return buffer.isLeaf() && buffer.state() == Buffer::State::Heap && x.isContiguous() &&
           !mayChangeUnseen(x);
}

bool isFewNumbers(const NDArray& x) noexcept {
    return x.ndim() <= 1 && x.isContiguous() && byteCount(x) <= sizeof(StepList::Value::numbers);
}

/// What packing saves on a product, in units of about 15 ps: one for each weight that is read, and
/// for each eight multiply-adds.
double workOf(const Primitive& primitive, const Invocation& invocation) {
    const bool isConvolution = primitive.as<prim::Convolution>() != nullptr;
    if (!isConvolution && primitive.as<prim::Matmul>() == nullptr) {
        return 0;
    }
    const NDArray& weights = *invocation.inputs[1].array;
    if (mayChangeUnseen(weights)) {
        return 0;
    }
    const std::int64_t depth = isConvolution ? weights.size() / weights.shape()[0]
                                             : invocation.inputs[0].array->shape()[-1];
    return static_cast<double>(weights.size()) +
           static_cast<double>(invocation.results[0].size()) * static_cast<double>(depth) / 8;
}

/// In the same units: a step takes half a microsecond to record, and more for each array to search.
constexpr double workOfRecording = 1 << 15;
constexpr double workOfSearch = 1 << 8;

}  // namespace

DeferredCall::Scope::Scope(DeferredCall& call, WorkspaceCore& workspace, ArrayList inputs,
                           bool isPure)
    : call_(call) {
    const std::scoped_lock lock{call.mutex_};
    call.recording_.clear();
    call.known_.clear();
    call.holdsArrays_ = true;
    call.gain_ = 0;
    call.heldBytes_ = 0;
    call.largestBytes_ = 0;
    call.isPure_ = isPure;
    call.isSelfContained_ = true;
    for (const NDArray& input : inputs) {
        if (call.needsCopy(input)) {
            call.largestBytes_ = std::max(call.largestBytes_, byteCount(input));
        }
        call.isSelfContained_ =
            call.isSelfContained_ && !bufferBehind(input).isLeaf() &&
            std::ranges::count(call.known_, &bufferBehind(input), &Known::buffer) == 0;
        call.bind(
            input,
            call.addValue({.kind = RecordedKind::Array, .dtype = input.dtype(), .array = input}));
    }
    call.isRecording_ = true;
    call.workspace_ = &workspace;
    workspace.pendingWork = &call;
    activeDeferral = &call;
}

DeferredCall::Scope::~Scope() {
    const std::scoped_lock lock{call_.mutex_};
    call_.stop();
    call_.workspace_->pendingWork = nullptr;
    activeDeferral = nullptr;
}

// A parameter that the code itself changes would need a new program in each call.
void DeferredCall::Scope::noteUse(const char* /*op*/, Buffer& buffer, bool writes) {
    const std::scoped_lock lock{call_.mutex_};
    if (!call_.isRecording_ || call_.isBusy_) {
        return;
    }
    const auto isHere = [&](const auto& entry) {
        return ArrayAccess::buffer(entry.array).get() == &buffer;
    };
    if (std::ranges::any_of(call_.placeholders_, isHere) ||
        (writes && (buffer.isLeaf() || std::ranges::any_of(call_.recording_.values, isHere)))) {
        call_.finish();
    }
}

bool DeferredCall::isOpenHere() const noexcept {
    return isRecording_ && !isBusy_ && activeTracer == nullptr && servingWorkspace() == workspace_;
}

bool DeferredCall::hasGoneTooFar() const noexcept {
    return gain_ < -mostStepsInVain * workOfRecording ||
           heldBytes_ > mostHeldResults * largestBytes_ + spareHeldBytes;
}

// Only a user's code can write through a pointer during the call.
bool DeferredCall::needsCopy(const NDArray& x) const noexcept {
    return !isPure_ && mayChangeUnseen(x);
}

// Any other array could be gone by the end of the call, or change on another thread, where no watch
// hears of it. One on the heap that has been written to is likely such a state.
bool DeferredCall::canTake(const NDArray& x) const {
    if (!x.defined() || x.device() != Device::cpu()) {
        return false;
    }
    if (find(x) != absent && !needsCopy(x)) {
        return true;
    }
    if (lacksElements(x) || !x.isInScope()) {
        return false;
    }
    if (mayChangeUnseen(x)) {
        return x.isContiguous();  // the copy of a broadcast view could be huge
    }
    const Buffer& buffer = bufferBehind(x);
    return isParameter(x) || isFewNumbers(x) || buffer.workspace() == workspace_ ||
           (buffer.state() == Buffer::State::Heap && buffer.version() <= 1);
}

bool DeferredCall::lacksElements(const NDArray& x) const noexcept {
    return std::ranges::any_of(placeholders_, [&](const Placeholder& placeholder) {
        return &bufferBehind(placeholder.array) == &bufferBehind(x);
    });
}

// Arrays of one layout are equal, but one that has it only at these lengths should not be
// preferred.
ValueId DeferredCall::find(const NDArray& x) const noexcept {
    ValueId alike = absent;
    for (const Known& known : std::views::reverse(known_)) {
        if (known.buffer == &bufferBehind(x) && recording_.values[known.value].dtype == x.dtype() &&
            known.layout.offset == ArrayAccess::offset(x) && known.layout.shape == x.shape() &&
            known.layout.strides == x.strides()) {
            if (known.identity == ArrayAccess::identity(x)) {
                return known.value;
            }
            alike = known.value;
        }
    }
    return alike;
}

ValueId DeferredCall::addValue(StepList::Value value) {
    recording_.values.push_back(std::move(value));
    return static_cast<ValueId>(recording_.values.size() - 1);
}

void DeferredCall::bind(const NDArray& x, ValueId value) {
    known_.push_back({&bufferBehind(x), ArrayAccess::identity(x), layoutOf(x), value});
    if (bufferBehind(x).bornIn() >= watchNumber) {
        bufferBehind(x).becomeOld();
    }
}

ValueId DeferredCall::valueOf(const Input& input) {
    const auto addNumbers = [&](const void* data, DType dtype, std::optional<std::int64_t> count) {
        StepList::Value value{.kind = RecordedKind::Numbers, .dtype = dtype, .count = count};
        std::copy_n(static_cast<const std::byte*>(data),
                    static_cast<std::size_t>(count.value_or(1)) * itemSize(dtype),
                    value.numbers.data());
        return addValue(std::move(value));
    };
    if (input.array == nullptr) {
        return input.isGiven() ? addNumbers(input.numbers, input.dtype, input.count) : absent;
    }
    const NDArray& x = *input.array;
    const ValueId known = find(x);
    if (known != absent && !needsCopy(x)) {
        return known;
    }
    isSelfContained_ = isSelfContained_ && isParameter(x);
    const Buffer& buffer = bufferBehind(x);
    if (known == absent && !isParameter(x) && isFewNumbers(x)) {
        return addNumbers(buffer.address() + byteOffset(x), x.dtype(),
                          x.ndim() == 0 ? std::nullopt : std::optional{x.size()});
    }
    if (needsCopy(x)) {
        const Assigned busy{isBusy_, true};
        heldBytes_ += byteCount(x);
        return addValue({.kind = RecordedKind::Array,
                         .dtype = x.dtype(),
                         .array = compactCopy("feedForward", x, x.dtype())});
    }
    const ValueId value =
        addValue({.kind = isParameter(x) ? RecordedKind::Parameter : RecordedKind::Array,
                  .dtype = x.dtype(),
                  .array = x,
                  .version = buffer.version(),
                  .address = buffer.address()});
    heldBytes_ += buffer.workspace() == workspace_ ? buffer.size() : 0;
    bind(x, value);
    return value;
}

// If it fails half way, the lists have only entries that no step refers to.
void DeferredCall::addStep(const char* op, const Primitive& primitive,
                           std::span<const Input> inputs, std::span<const NDArray> results) {
    const auto first = static_cast<std::uint32_t>(recording_.ids.size());

    for (const Input& input : inputs) {
        recording_.ids.push_back(valueOf(input));
    }
    gain_ -= workOfRecording + workOfSearch * static_cast<double>(known_.size());
    for (const NDArray& result : results) {
        if (result.defined() && bufferBehind(result).workspace() == workspace_) {
            largestBytes_ = std::max(largestBytes_, bufferBehind(result).size());
        }
        recording_.ids.push_back(result.defined() ? addValue({.dtype = result.dtype()}) : absent);
    }
    recording_.steps.push_back(
        {op, runningNetwork != nullptr ? runningNetwork->layerName() : std::string_view{},
         primitive, first, static_cast<std::uint32_t>(inputs.size()),
         static_cast<std::uint32_t>(results.size())});
}

bool DeferredCall::defer(const Primitive& primitive, const Invocation& invocation) {
    const std::scoped_lock lock{mutex_};
    if (hasGoneTooFar()) {
        finish();
    }
    if (!isOpenHere() || invocation.target != nullptr || primitive.as<prim::ShapeOf>() != nullptr) {
        return false;
    }
    forgetDead();
    Invocation dry = invocation;
    dry.lackingElements = 0;
    bool isWorthIt = false;
    for (std::size_t i = 0; i < invocation.inputs.size(); ++i) {
        if (const NDArray* const x = invocation.inputs[i].array) {
            if (!canTake(*x)) {
                return false;
            }
            const ValueId known = find(*x);
            isWorthIt = isWorthIt || known != absent || isParameter(*x);
            *dry.lackingElements |= i < 32 && lacksElements(*x) ? 1U << i : 0;
        }
    }
    const Assigned busy{isBusy_, true};
    if (!isWorthIt || !applyDry(primitive, dry)) {
        return false;
    }
    const NDArray* const source = invocation.inputs[0].array;
    const auto isView = [&](const NDArray& result) {
        return source != nullptr && result.defined() &&
               &bufferBehind(result) == &bufferBehind(*source);
    };
    if (std::ranges::any_of(invocation.results, isView) && needsCopy(*source)) {
        return true;  // each step that reads such a view gets a copy of its own
    }
    addStep(invocation.op, primitive, invocation.inputs, invocation.results);
    gain_ += workOf(primitive, invocation);
    const std::span<const ValueId> ids = recording_.resultsOf(recording_.steps.back());
    for (std::size_t i = 0; i < ids.size(); ++i) {
        const NDArray& result = invocation.results[i];
        if (ids[i] == absent) {
            continue;
        }
        if (!isView(result)) {
            placeholders_.push_back({result, ids[i]});
        } else if (find(*source) == absent) {
            continue;  // a view of numbers, whose buffer nothing holds
        }
        bind(result, ids[i]);
    }
    return true;
}

// The target's old elements stay until `finish`, so earlier steps may still read them.
bool DeferredCall::deferCopy(const char* op, const NDArray& source, const NDArray& target) {
    const std::scoped_lock lock{mutex_};
    if (!isOpenHere() || !canTake(source) || find(source) == absent ||
        source.shape() != target.shape() || target.device() != Device::cpu() ||
        !target.isContiguous()) {
        return false;
    }
    const Buffer& buffer = bufferBehind(target);
    if (buffer.workspace() != workspace_ || mayChangeUnseen(target) || buffer.isExposed() ||
        buffer.isLeaf() || ArrayAccess::offset(target) != 0) {
        return false;
    }
    // The rest of a buffer that is a placeholder, or that a step reads, may not be left out.
    const auto old = std::ranges::find(placeholders_, &buffer, [](const Placeholder& placeholder) {
        return &bufferBehind(placeholder.array);
    });
    if (old != placeholders_.end() && byteCount(old->array) != byteCount(target)) {
        return false;
    }
    const Assigned busy{isBusy_, true};
    writeData(op, target);
    addStep(op, prim::Cast{target.dtype()}, std::array{Input{source}}, {&target, 1});
    const ValueId value = recording_.ids.back();
    if (old != placeholders_.end()) {
        *old = {target, value};
    } else {
        placeholders_.push_back({target, value});
    }
    forget(buffer);
    bind(target, value);
    return true;
}

void DeferredCall::forget(const Buffer& buffer) noexcept {
    std::erase_if(known_, [&](const Known& known) { return known.buffer == &buffer; });
}

void DeferredCall::forgetDead() noexcept {
    std::erase_if(placeholders_, [&](const Placeholder& placeholder) {
        const Buffer& buffer = bufferBehind(placeholder.array);
        if (!buffer.isShared()) {
            forget(buffer);
        }
        return !buffer.isShared();
    });
}

void DeferredCall::stop() noexcept {
    isRecording_ = false;
    placeholders_.clear();
    known_.clear();
}

// If it fails, nothing has changed, and the next use tries again.
void DeferredCall::finish() {
    const std::scoped_lock lock{mutex_};
    if (!isRecording_ || isBusy_) {
        return;
    }
    const Assigned busy{isBusy_, true};
    const Assigned unwatched{watchNumber, 0};
    const Assigned untraced{activeTracer, nullptr};
    const Assigned undeferred{activeDeferral, nullptr};
    const NoGrad noGrad;
    forgetDead();
    for (const Placeholder& placeholder : placeholders_) {
        recording_.values[placeholder.value].lastUse = StepList::wanted;
    }
    ValueTable results{recording_.values.size()};
    recording_.run(results.values());
    // A result may be a view of a buffer that has since become a placeholder.
    for (const Placeholder& placeholder : placeholders_) {
        if (NDArray& result = results.values()[placeholder.value]; lacksElements(result)) {
            result = compactCopy("feedForward", result, result.dtype());
        }
    }
    for (const Placeholder& placeholder : placeholders_) {
        copyInto("feedForward", results.values()[placeholder.value], placeholder.array);
    }
    stop();
    recording_.clear();
}

bool DeferredCall::close(std::span<NDArray> outputs) {
    const std::scoped_lock lock{mutex_};
    // Apart from the outputs, only this object may have a handle to a placeholder.
    const auto isKept = [&](const Placeholder& placeholder) {
        const Record* const buffer = ArrayAccess::buffer(placeholder.array).get();
        const auto isOn = [&](const NDArray& x) { return ArrayAccess::buffer(x).get() == buffer; };
        return std::cmp_greater(
            buffer->references(),
            1 + std::ranges::count_if(outputs, isOn) +
                std::ranges::count_if(recording_.values, isOn, &StepList::Value::array));
    };
    if (!isRecording_ || recording_.steps.empty() || std::ranges::any_of(placeholders_, isKept) ||
        !std::ranges::all_of(outputs, [&](const NDArray& x) { return canTake(x); })) {
        finish();
        return false;
    }
    for (const NDArray& output : outputs) {
        recording_.outputs.push_back(valueOf(output));
    }
    stop();
    std::ranges::fill(outputs, NDArray{});
    return true;
}

void DeferredCall::runSteps(std::span<NDArray> outputs) {
    for (const ValueId id : recording_.outputs) {
        recording_.values[id].lastUse = StepList::wanted;
    }
    ValueTable results{recording_.values.size()};
    recording_.run(results.values());
    std::ranges::transform(recording_.outputs, outputs.begin(), [&](ValueId id) {
        const StepList::Value& value = recording_.values[id];
        return value.kind == RecordedKind::Result ? results.values()[id] : value.asArray();
    });
}

void DeferredCall::releaseArrays() noexcept {
    if (std::exchange(holdsArrays_, false)) {
        for (StepList::Value& value : recording_.values) {
            value.array = {};
        }
    }
}

void DeferredCall::abandon() noexcept {
    try {
        finish();
    } catch (const std::exception&) {
        const std::scoped_lock lock{mutex_};
        stop();  // the caller gets the error that ended the call
    }
}

}  // namespace nd::detail
