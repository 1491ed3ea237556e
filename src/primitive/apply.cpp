#include "primitive/apply.hpp"

#include <memory>

#include "array/extremes.hpp"
#include "array/grad_mode.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"

namespace nd::detail {
namespace {

bool hasBit(unsigned bits, std::size_t position) noexcept {
    return position < 32 && contains(bits, position);
}

}  // namespace

Application::Application(const Invocation& invocation, Traits traits)
    : invocation_(invocation), results_(invocation.results) {
    const std::span<const Input> inputs = invocation.inputs;
    setStep(invocation.op, invocation.device ? *invocation.device
                                             : bufferOf(invocation.op, *inputs[0].array).device());
    const std::size_t count = inputs.size() + results_.size();
    std::byte* table = table_.data();
    if (count > mostInline) [[unlikely]] {
        largeTable_ = newHostBuffer(op(), (count + 1) * (sizeof(Tensor) + sizeof(ValueId)));
        table = alignUp(asBuffer(largeTable_).address(), alignof(Tensor));
    }
    values_ = reinterpret_cast<Tensor*>(table);
    ids_ = reinterpret_cast<ValueId*>(table + count * sizeof(Tensor));

    for (ValueId input = 0; input < inputs.size(); ++input) {
        ids_[input] = inputs[input].isGiven() ? input : absent;
        if (ids_[input] != absent) {
            bind(input, traits);
        }
    }
    const unsigned unwanted = invocation.unwanted & ~(isTracked_ ? traits.kept : 0);
    for (ValueId result = 0; result < results_.size(); ++result) {
        ids_[inputs.size() + result] = hasBit(unwanted, result) ? absent : result;
    }
    tracer_ = std::exchange(activeTracer, nullptr);
    isDry = invocation.lackingElements ||
            (traits.isCostly && tracer_ != nullptr && isOnHost() && tracer_->allowsBlank(array(0)));
}

Application::~Application() {
    activeTracer = tracer_;
}

void Application::bind(ValueId input, Traits traits) {
    const Input& given = invocation_.inputs[input];
    if (given.array == nullptr) {
        Tensor& numbers = *new (values_ + input) Tensor{
            static_cast<std::byte*>(const_cast<void*>(given.numbers)), given.dtype};
        if (given.count) {
            numbers.shape.append(*given.count);
            numbers.strides.append(1);
        }
        return;
    }
    const NDArray& x = *given.array;
    Buffer& buffer = bufferOf(op(), x);
    if (buffer.device() != device() &&
        !(hasBit(traits.sizeInputs, input) && buffer.device() == Device::cpu())) [[unlikely]] {
        throwMixedDevices(op(), device(), buffer.device());
    }
    if (isComplex(x.dtype()) && !traits.takesComplex) [[unlikely]] {
        refuseComplex(op(), x.dtype());
    }
    std::byte* data = nullptr;
    if (traits.isView && input == 0) {
        buffer.check(op());
        data = buffer.unreadAddress(op());
    } else {
        const Assigned paused{activeTracer, nullptr};
        data = buffer.read(op());
    }
    new (values_ + input) Tensor{data + byteOffset(x), x.dtype(),
                                 x.isContiguous() ? Arrangement::RowMajor : Arrangement::Loose,
                                 x.shape(), x.strides()};
    isTracked_ = isTracked_ || tracks(x);
}

void Application::fetch(ValueId value) {
    readData(op(), *invocation_.inputs[value].array);
}

bool Application::hasElements(ValueId value) {
    if (hasBit(invocation_.lackingElements.value_or(0), value)) {
        setFailed(true);
    }
    return !hasFailed();
}

const Tensor* Application::knownOnHost(ValueId value) const {
    const NDArray* const x = invocation_.inputs[value].array;
    return x == nullptr || x->device() == Device::cpu() ? values_ + value : nullptr;
}

std::optional<Extremes> Application::extremesOf(ValueId value) const {
    return knownExtremes(op(), array(value), array(value).size());
}

std::byte* Application::keep(Ref buffer) {
    return alignUp(asBuffer(scratch_.append(std::move(buffer))).read(op()), defaultAlignment);
}

// A workspace may align to less.
std::byte* Application::take(std::size_t bytes) {
    return keep(newBuffer(op(), bytes + defaultAlignment, device()));
}

std::byte* Application::takeOnHost(std::size_t bytes) {
    const Suspension suspended;
    return keep(newHostBuffer(op(), bytes + defaultAlignment));
}

std::byte* Application::make(ValueId value, const Tensor& tensor, std::size_t bytes) {
    if (value == 0 && invocation_.target != nullptr) {
        return writeData(op(), *invocation_.target);
    }
    Ref buffer = newBuffer(op(), bytes, device());
    std::byte* const data = asBuffer(buffer).write(op());
    if (isDry && tracer_ != nullptr) [[unlikely]] {
        std::fill_n(data, bytes, std::byte{0});
    }
    results_[value] =
        tensor.arrangement == Arrangement::RowMajor
            ? ArrayAccess::compact(std::move(buffer), tensor.dtype, tensor.shape)
            : ArrayAccess::view(std::move(buffer), tensor.dtype, {tensor.shape, tensor.strides});
    return data;
}

void Application::share(ValueId value, ValueId source, const Tensor& view) {
    const NDArray& x = *invocation_.inputs[source].array;
    const std::int64_t step =
        (view.data - values_[source].data) / static_cast<std::int64_t>(itemSize(x.dtype()));
    results_[value] = viewOf(x, {view.shape, view.strides, ArrayAccess::offset(x) + step});
}

void Application::report(const Message& message) {
    detail::fail("{}", message.data());
}

const NDArray& Application::array(std::size_t input) const noexcept {
    static const NDArray none;
    return input < inputs().size() && inputs()[input].array != nullptr ? *inputs()[input].array
                                                                       : none;
}

void Application::refuseGradient(const char* form) const {
    if (std::ranges::any_of(results_,
                            [](const NDArray& x) { return x.defined() && isInexact(x.dtype()); })) {
        detail::fail("{}: an input requires a gradient, but {} has none",
                     invocation_.label.empty() ? op() : invocation_.label, form);
    }
}

void Application::trace(const Primitive& primitive) const {
    tracer_->noteApplied(op(), primitive, invocation_.inputs, results_);
}

bool applyDry(const Primitive& primitive, const Invocation& invocation) {
    const bool isMade = primitive.visit([&]<class P>(const P& chosen) {
        Application applied{invocation, traitsOf<P>()};
        chosen.run(applied.context());
        return !applied.hasFailed();
    });
    if (!isMade) {
        std::ranges::fill(invocation.results, NDArray{});
    }
    return isMade;
}

void applyAny(const Primitive& primitive, const Invocation& invocation) {
    primitive.visit([&](const auto& chosen) { apply(chosen, invocation); });
}

}  // namespace nd::detail
