#include <nd/layer.hpp>

#include <algorithm>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "nn/callers_place.hpp"
#include "nn/graph_state.hpp"
#include "nn/layer_access.hpp"
#include "nn/network_run.hpp"
#include "nn/parameters.hpp"

namespace nd {

using namespace detail;

namespace {

using Role = LeafNode::Role;

/// Whether a layer takes the array itself in this role, and not a copy.
bool isShared(const NDArray& array, Role role) {
    const LeafNode* const leaf = LeafNode::ownedBy(array);
    return leaf != nullptr && (leaf->role() == Role::Statistic) == (role == Role::Statistic) &&
           asBuffer(ArrayAccess::buffer(array)).state() == Buffer::State::Heap &&
           array.isContiguous();
}

void insertSorted(std::vector<const Record*>& nodes, const Record* node) {
    nodes.insert(std::ranges::lower_bound(nodes, node), node);
}

}  // namespace

const LayerWorkspaceManager& detail::callersPlace() {
    static const auto& manager = *new LayerWorkspaceManager;  // a global's destructor may need it
    return manager;
}

std::uint64_t detail::newLayerSerial() noexcept {
    static constinit std::atomic<std::uint64_t> last{0};
    return last.fetch_add(1, std::memory_order_relaxed);
}

void detail::throwEmptySublayer() {
    fail("Sublayer: the handle refers to no layer. Assign it the result of addLayer");
}

LayerCall::LayerCall(ArrayList inputs, bool training,
                     const LayerWorkspaceManager& workspaces) noexcept
    : values_(inputs.data()),
      count_(inputs.size()),
      training_(training),
      bornIn_(watchNumber),
      workspaces_(workspaces) {}

LayerCall::LayerCall(std::span<const NDArray> values, std::span<const std::size_t> picks,
                     bool training, const LayerWorkspaceManager& workspaces) noexcept
    : LayerCall({values.data(), values.size()}, training, workspaces) {
    picks_ = picks.data();
    count_ = picks.size();
}

LayerCall::LayerCall(const LayerCall& other) noexcept
    : values_(other.values_),
      picks_(other.picks_),
      count_(other.count_),
      training_(other.training_),
      isCopy_(true),
      bornIn_(other.bornIn_),
      workspaces_(other.workspaces_) {}

void LayerCall::checkLastsLongEnough() const {
    if (watchNumber > bornIn_ && !isCopy_) {
        fail(
            "recompute: the function refers to a LayerCall, which will be gone when backward runs "
            "it again. Capture a copy, as in [this, call], and not [&]");
    }
}

bool LayerCall::training() const {
    checkLastsLongEnough();
    return training_;
}

const LayerWorkspaceManager& LayerCall::workspaces() const {
    checkLastsLongEnough();
    return workspaces_;
}

const NDArray& LayerCall::input(std::size_t index) const {
    if (watchNumber > bornIn_) {
        fail(
            "recompute: the function reads a layer's input, which will be gone when backward runs "
            "it again. Pass the input to recompute, and use the function's argument");
    }
    if (index >= count_) {
        fail("input: the layer has {} inputs, so there is none at {}", count_, index);
    }
    return values_[picks_ == nullptr ? index : picks_[index]];
}

NDArray LayerCall::passOn(const std::string& name, Layer& layer, ArrayList inputs) const try {
    checkLastsLongEnough();
    return LayerAccess::compute(layer, {inputs, training_, workspaces_});
} catch (Error& error) {
    nameLayer(error, name);
    throw;
}

NDArray Layer::forward(const NDArray& x, bool training) {
    return forward(ArrayList{&x, 1}, training);
}

NDArray Layer::forward(ArrayList inputs, bool training) {
    Layer* const self = this;
    NetworkRun run{{&self, 1}, inputs};
    return run.compute(*this, {}, {inputs, training, callersPlace()});
}

void Layer::loadParameters(const std::map<std::string, NDArray>& values) {
    detail::loadParameters("layer", parameters_, values);
}

void Layer::moveTo(Device device) {
    backendFor(device);
    moveParameters("moveTo", parameters_, device);
}

NDArray Layer::addParameter(const std::string& name, const NDArray& initial) {
    return add("addParameter", name, initial, false);
}

NDArray Layer::addStatistic(const std::string& name, const NDArray& initial) {
    return add("addStatistic", name, initial, true);
}

NDArray Layer::add(const char* op, const std::string& name, const NDArray& initial,
                   bool isStatistic) {
    if (name.empty() || parameters_.contains(name)) {
        fail("{}: the name \"{}\" is empty or taken", op, name);
    }
    if (!isFloating(initial.dtype())) {
        fail("{}: \"{}\" must be floating, but is {}", op, name, initial.dtype());
    }
    const Buffer& buffer = bufferOf(op, initial);
    if (TapeNode* const node = asNode(nodeOf(initial));
        !isStatistic && buffer.isLeaf() && node != nullptr && node->asLeaf() == nullptr) {
        fail(
            "{}: \"{}\" is a view of a parameter, which cannot be shared. Pass that parameter "
            "itself, and call {} in compute; or for a copy, pass the view's dup()",
            op, name, static_cast<OpNode*>(node)->name());
    }
    const Role role = isStatistic ? Role::Statistic : Role::Parameter;
    NDArray parameter = initial;
    if (isShared(initial, role)) {
        LeafNode::ownedBy(initial)->becomeParameter(initial);
    } else {
        parameter = allocateOnHeap(op, initial.shape(), initial.dtype(), buffer.device());
        copyInto(op, initial, parameter);
        ArrayAccess::node(parameter) = LeafNode::create(parameter, role);
    }
    std::map<std::string, NDArray> entry{{name, parameter}};
    insertSorted(leaves_, nodeOf(parameter).get());
    parameters_.merge(entry);
    return parameter;
}

void Layer::addLayers(const std::string& name, const Graph& graph) {
    Sublayers layers;
    for (auto& [part, layer] : GraphAccess::layersOf(graph)) {
        layers.emplace(dotted(name, part), std::move(layer));
    }
    nest(name, std::move(layers));
}

// All that can fail comes before the first change.
void Layer::nest(const std::string& name, Sublayers layers) {
    constexpr const char* op = "addLayer";
    std::map<std::string, NDArray> added;
    for (const auto& [part, layer] : layers) {
        if (name.empty() || sublayers_.contains(part)) {
            fail("{}: the name \"{}\" is empty or taken", op, name.empty() ? name : part);
        }
        if (layer == nullptr) {
            fail("{}: the layer \"{}\" is null", op, part);
        }
        for (const auto& [inner, parameter] : layer->parameters_) {
            const std::string whole = fmt::format("{}.{}", part, inner);
            if (parameters_.contains(whole) || !added.emplace(whole, parameter).second) {
                fail("{}: two parameters would be called \"{}\"", op, whole);
            }
        }
    }
    leaves_.reserve(leaves_.size() + added.size());
    DistinctStreams streams;
    for (const Sublayers* const list : {&sublayers_, &layers}) {
        for (const auto& [part, layer] : *list) {
            streams.admit(*layer);
        }
    }
    for (const auto& [whole, parameter] : added) {
        insertSorted(leaves_, nodeOf(parameter).get());
    }
    parameters_.merge(added);
    sublayers_.merge(layers);
}

}  // namespace nd
