#include "trace/recorder.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>
#include <unordered_map>

#include "autograd/tape.hpp"
#include "core/fail.hpp"
#include "primitive/apply.hpp"

namespace nd::detail {
namespace {

std::string runningLayer() {
    return runningNetwork != nullptr ? std::string{runningNetwork->layerName()} : std::string{};
}

bool isView(const Primitive& primitive) {
    return primitive.visit([]<class P>(const P& /*primitive*/) { return traitsOf<P>().isView; });
}

using Identity = std::uint64_t;

/// What is known of one array.
struct Binding {
    /// How a view was taken. It is taken again after a write to its buffer.
    struct Derivation {
        Identity parent;
        std::size_t step;
        std::size_t result;
    };

    ValueId value;  ///< absent for a view that has to be taken again
    Identity root;  ///< the array at the start of its derivations
    std::optional<Derivation> derivation{};
};

/// What is known of one buffer.
struct Storage {
    Ref buffer;
    bool isNew;           ///< whether the traced code made it, and so may write to it
    bool varies = false;  ///< whether it depends on the inputs' elements
    bool isLent = false;  ///< whether the code has a pointer, so that it may change at any time
    std::map<Identity, Binding> arrays{};
    std::vector<std::string> users{};  ///< layers
};

/// Dead storages are looked for once the new ones hold this much for each that has to be visited,
/// which keeps both time and memory linear.
constexpr std::size_t bytesPerVisit = 256;

class Recorder final : public Tracer, private BufferWatch {
public:
    Recorder(Snapshots& snapshots, Products products)
        : snapshots_(snapshots), products_(products) {}

    Trace run(const TracedFunction& function, ArrayList examples) {
        std::vector<NDArray> arrays;
        for (const NDArray& example : examples) {
            const NDArray& input = arrays.emplace_back(snapshotOf(example));
            storageOf(input).varies = true;
            bindAsRoot(input, addValue({input.dtype(), input.shape()}));
        }
        try {
            const Assigned traced{activeTracer, this};
            arrays = function(arrays);
        } catch (const Untraceable&) {
            throw;
        } catch (...) {
            if (refusal_.empty()) {
                throw;
            }
        }
        if (!refusal_.empty()) {
            fail<Untraceable>("{}", refusal_);
        }
        for (const NDArray& output : arrays) {
            trace_.outputs.push_back(valueOf("output", output));
        }
        arrays.clear();
        checkNoneIsKept();
        return pruned(std::move(trace_), examples.size());
    }

    void noteApplied(const char* op, const Primitive& primitive, std::span<const Input> inputs,
                     std::span<const NDArray> results) override {
        Trace::Step step{{op, runningLayer()}, primitive};
        bool varies = false;
        for (const Input& input : inputs) {
            step.inputs.push_back(input.array != nullptr ? valueOf(op, *input.array)
                                  : input.isGiven()      ? addNumbers(input)
                                                         : absent);
            varies = varies || (input.array != nullptr && storageOf(*input.array).varies);
        }
        const NDArray* const viewed = isView(primitive) ? inputs.front().array : nullptr;
        for (const NDArray& result : results) {
            step.outputs.push_back(result.defined() ? addValue({result.dtype(), result.shape()})
                                                    : absent);
            if (!result.defined()) {
                continue;
            }
            Storage& storage = storageOf(result);
            storage.varies = storage.varies || varies;
            if (viewed == nullptr || &storageOf(*viewed) != &storage || storage.isLent) {
                bindAsRoot(result, step.outputs.back());
                continue;
            }
            const Identity parent = ArrayAccess::identity(*viewed);
            storage.arrays.try_emplace(
                ArrayAccess::identity(result), step.outputs.back(), storage.arrays.at(parent).root,
                Binding::Derivation{parent, trace_.steps.size(), step.outputs.size() - 1});
        }
        while (!step.outputs.empty() && step.outputs.back() == absent &&
               primitive.as<prim::Split>() == nullptr) {
            step.outputs.pop_back();
        }
        trace_.steps.push_back(std::move(step));
        if (unsweptBytes_ >= bytesPerVisit * storages_.size()) {
            forgetDead();
        }
    }

    bool allowsBlank(const NDArray& x) const override {
        const auto found = storages_.find(&asBuffer(ArrayAccess::buffer(x)));
        return products_ == Products::Blank && found != storages_.end() && found->second.varies;
    }

    void noteCopy(const char* op, const NDArray& source, const NDArray& target) override {
        ValueId value = valueOf(op, source);
        Shape shape = source.shape();
        while (shape.size() > target.ndim() && shape[0] == 1) {
            shape = axesOf(shape, 1, shape.size());
            value = add(op, prim::Squeeze{}, {value, addNumbers(Axes{0})}, source.dtype());
        }
        broadcastStrides(op, shape, compactStrides(shape), target.shape());
        if (source.dtype() != target.dtype()) {
            value = add(op, prim::Cast{target.dtype()}, {value}, target.dtype());
        }
        // The user's shapes may be equal at these lengths alone.
        const bool broadcasts = shape != target.shape() || op == std::string_view{"assign"};
        write(op, target, value, storageOf(source).varies, broadcasts);
    }

    void noteFill(const char* op, const NDArray& target, const Scalar& value) override {
        TypedScalar element{op, value, target.dtype()};
        write(op, target, addNumbers({element.operand().data, element.operand().dtype}), false,
              true);
    }

    void noteLent(const NDArray& array) override {
        Storage& storage = storageOf(array);
        storage.isLent = storage.isNew;
    }

    [[noreturn]] void refuse(const char* op, const char* cause) override {
        refusal_ = fmt::format("layer \"{}\": {}: it {}", runningLayer(), op, cause);
        fail<Untraceable>("{}: it {}", op, cause);
    }

private:
    void noteUse(const char* op, Buffer& buffer, bool writes) override {
        const auto found = storages_.find(&buffer);
        const bool isKnown = found != storages_.end();
        if (writes && (!isKnown || !found->second.isNew)) {
            refuseWrite(op);
        }
        if (activeTracer == nullptr || !isKnown) {
            return;
        }
        if (found->second.varies) {
            refuse(op,
                   "reads elements that depend on the inputs, in code that a program cannot hold. "
                   "Compute with ops instead, such as where");
        }
        if (writes) {
            found->second.arrays.clear();
        }
    }

    [[noreturn]] void refuseWrite(const char* op) {
        refuse(op,
               "writes to an array that outlasts the call. Pass such a state as an input and an "
               "output, or to read it, call data<const T>()");
    }

    Storage& storageOf(const NDArray& array) {
        Buffer& buffer = bufferOf("trace", array);
        const bool isNew = buffer.bornIn() >= number() && buffer.state() != Buffer::State::Foreign;
        const auto [entry, isAdded] =
            storages_.try_emplace(&buffer, ArrayAccess::buffer(array), isNew);
        Storage& storage = entry->second;
        unsweptBytes_ += isAdded ? sizeof storage + buffer.size() : 0;
        if (buffer.bornIn() >= number()) {
            buffer.becomeOld();
        }
        if (std::string layer = runningLayer();
            !layer.empty() && std::ranges::count(storage.users, layer) == 0) {
            storage.users.push_back(std::move(layer));
        }
        return storage;
    }

    void forgetDead() {
        unsweptBytes_ = 0;
        std::erase_if(storages_, [](const auto& entry) { return entry.first->references() == 1; });
    }

    void checkNoneIsKept() {
        forgetDead();
        for (const auto& [buffer, storage] : storages_) {
            if (storage.isNew && storage.varies) {
                std::string names;
                for (const std::string& user : storage.users) {
                    names += fmt::format("{} \"{}\"", names.empty() ? "layer" : " or", user);
                }
                fail<Untraceable>(
                    "{}: it keeps an array that depends on the inputs. Pass such a state as an "
                    "input and an output",
                    names.empty() ? "a layer" : names);
            }
        }
    }

    ValueId addValue(Trace::Value value) {
        trace_.values.push_back(std::move(value));
        return static_cast<ValueId>(trace_.values.size() - 1);
    }

    ValueId addNumbers(const Input& input) {
        const Shape shape = input.count ? Shape{*input.count} : Shape{};
        const NDArray numbers = allocateOnHeap("trace", shape, input.dtype, Device::cpu());
        if (numbers.size() > 0) {
            std::memcpy(writeData("trace", numbers), input.numbers, byteCount(numbers));
        }
        return addValue({input.dtype, shape, numbers});
    }

    /// A step that stands for a write. Its shape is not noted.
    ValueId add(const char* op, Primitive primitive, std::vector<ValueId> inputs, DType dtype) {
        const ValueId result = addValue({dtype, {}});
        trace_.steps.push_back({{op, runningLayer()}, primitive, std::move(inputs), {result}});
        return result;
    }

    void bindAsRoot(const NDArray& array, ValueId value) {
        const Identity identity = ArrayAccess::identity(array);
        storageOf(array).arrays.insert_or_assign(identity, Binding{value, identity});
    }

    ValueId valueOf(const char* op, const NDArray& array) {
        Storage& storage = storageOf(array);
        const Identity identity = ArrayAccess::identity(array);
        if (storage.isLent || !storage.arrays.contains(identity)) {
            if (storage.varies) {
                refuse(op, "uses a view that a program cannot hold. Use a dup() of its source");
            }
            bindAsRoot(array, addValue(storage.isNew ? Trace::Value{array.dtype(), array.shape(),
                                                                    snapshotOf(array)}
                                                     : snapshots_.of(array)));
        }
        return valueOf(storage, identity);
    }

    ValueId valueOf(Storage& storage, Identity array) {
        auto& [value, root, derivation] = storage.arrays.at(array);
        if (value == absent && derivation) {
            value = derive(*derivation, valueOf(storage, derivation->parent));
        }
        return value;
    }

    /// The same view of another value, which has the shape of the parent.
    ValueId derive(const Binding::Derivation& derivation, ValueId parent) {
        Trace::Step step = trace_.steps[derivation.step];
        step.inputs.front() = parent;
        for (ValueId& output : step.outputs) {
            if (output != absent) {
                output = addValue({trace_.values[parent].dtype, trace_.values[output].shape});
            }
        }
        return trace_.steps.emplace_back(std::move(step)).outputs[derivation.result];
    }

    /// The target gets the value itself. So if nothing reads the arrays that it is a view of, the
    /// trace is that of a length at which it is a copy.
    void write(const char* op, const NDArray& target, ValueId value, bool varies, bool broadcasts) {
        Storage& storage = storageOf(target);
        if (!storage.isNew) {
            refuseWrite(op);
        }
        if (storage.isLent && varies) {
            refuse(op, "writes to an array whose data() it took. Write to a dup() of that");
        }
        if (!target.isContiguous()) {
            checkNotBroadcast(op, target);
        }
        storage.varies = storage.varies || varies;
        const Identity identity = ArrayAccess::identity(target);
        const bool isKnown = storage.arrays.contains(identity);
        if (broadcasts) {
            const ValueId shape =
                isKnown ? shapeOf(op, valueOf(storage, identity)) : addNumbers(target.shape());
            value = add(op, prim::Broadcast{}, {value, shape}, target.dtype());
        }
        if (!isKnown) {
            bindAsRoot(target, value);
        }
        std::map<Identity, ValueId> written{{identity, value}};
        const Binding* array = &storage.arrays.at(identity);
        for (; array->derivation; array = &storage.arrays.at(array->derivation->parent)) {
            const Identity parent = array->derivation->parent;
            written[parent] = value = put(op, *array->derivation, valueOf(storage, parent), value);
        }
        const Identity root = array->root;
        std::erase_if(storage.arrays, [&](const auto& entry) { return entry.second.root != root; });
        for (auto& [other, binding] : storage.arrays) {
            binding.value = written.contains(other) ? written.at(other) : absent;
        }
    }

    ValueId shapeOf(const char* op, ValueId value) {
        return add(op, prim::ShapeOf{}, {value}, DType::Int64);
    }

    /// The parent after a write to its view. The same view of its positions tells where to write.
    ValueId put(const char* op, const Binding::Derivation& view, ValueId parent, ValueId values) {
        if (trace_.steps[view.step].primitive.as<prim::Broadcast>() != nullptr) {
            refuse(op, "writes through a broadcast view. Write to its source");
        }
        constexpr DType integers = DType::Int64;
        const auto reshape = [&](ValueId x, ValueId shape) {
            return add(op, prim::Reshape{}, {x, shape}, trace_.values[x].dtype);
        };
        const auto flatten = [&](ValueId x) { return reshape(x, addNumbers(Shape{-1})); };
        const auto number = [&](std::int64_t n) { return addNumbers(Input{n}); };

        const ValueId shape = shapeOf(op, parent);
        const ValueId flat = flatten(parent);
        const ValueId size = add(op, prim::Squeeze{}, {shapeOf(op, flat)}, integers);
        const ValueId all = add(op, prim::Range{}, {number(0), size, number(1)}, integers);
        const ValueId places = flatten(derive(view, reshape(all, shape)));
        const prim::Scatter scatter{.rule = prim::IndexRule::Trusted, .broadcasts = false};
        return reshape(
            add(op, scatter, {flat, places, flatten(values)}, trace_.values[parent].dtype), shape);
    }

    Snapshots& snapshots_;
    Products products_;
    Trace trace_;
    std::unordered_map<const Buffer*, Storage> storages_;
    std::size_t unsweptBytes_ = 0;
    std::string refusal_;
};

}  // namespace

Trace recordTrace(const TracedFunction& function, ArrayList inputs, Snapshots& snapshots,
                  Products products) {
    const Assigned untraced{activeTracer, nullptr};
    const Assigned outermost{runningNetwork, nullptr};
    return Recorder{snapshots, products}.run(function, inputs);
}

}  // namespace nd::detail
