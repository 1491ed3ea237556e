#pragma once

#include "program/ir/draft.hpp"

// What makes a model fast. Shapes are not known yet, so a fused node takes all that the nodes which
// it stands for would have taken.

namespace nd::detail {

/// Reads the unread constants, except those that are only weights, or captured by bodies, or with
/// `sparesTables`, tables too. Returns whether it left any.
bool readConstants(Draft& draft, bool sparesTables);
void readAllConstants(Draft& draft);

/// Takes the rows of an unread table from the weights that were packed from it on the host, as when
/// a language model's embeddings are also its last layer.
void takeFromPackedWeights(Draft& draft);

/// Gives the bodies of routines the constants that they capture, and optimizes them.
void optimizeBodies(Draft& draft, const std::function<Program(Draft&&)>& optimize);

/// Drops the nodes that pass their input on as it is.
void dropIdentities(Draft& draft);

/// Of nodes that compute the same from constants alone, keeps the first.
void mergeEqualConstants(Draft& draft);

/// Computes the nodes whose inputs are all constant, as far as the results stay in proportion to
/// the model's own constants. The other nodes are left to each run.
///
/// It may keep the nodes that widen weights and tables, for later passes, and returns whether it
/// did. A body may never run, so there a node that fails is left to the run too.
enum class Widening : std::uint8_t { Keep, Fold };
bool foldConstants(Draft& draft, Widening widening, bool isBody);

/// Turns a product of levels whose sums are then scaled into one of the values that they stand for.
void restateIntegerProducts(Draft& draft);

/// Gives products, convolutions and attention the precision, and stores large tables in it.
void lowerPrecision(Draft& draft, Precision precision);

/// Gives float32 back to the products whose constant weights were not packed, and so not checked.
void spareUnpackedWeights(Draft& draft);

/// Takes rows from a narrow table, and then widens those alone.
void takeBeforeWidening(Draft& draft);

/// Finds GELU, SiLU and layer normalization where an exporter has spelled them out.
void recognizeFunctions(Draft& draft);

/// Joins two products with a softmax between them.
void fuseAttention(Draft& draft);

/// Packs the constant weights of convolutions and products, in their precision. Batch
/// normalization, scales, biases, a residual and an activation that follow one become part of it.
void fuseProducts(Draft& draft, Device device);

/// Stores constant weights of LSTM and GRU in the order in which the kernels read them.
void transposeRecurrentWeights(Draft& draft);

inline bool isProduct(const Node& node) {
    return node.as<prim::Matmul>() != nullptr || node.as<prim::Convolution>() != nullptr;
}

inline bool takesRows(const Node& node) {
    return node.as<prim::Take>() != nullptr && node.as<prim::Take>()->axis == 0;
}

/// The node that computes a value, if it is this function.
inline Node* producerOf(const Value* value, MapOp op) {
    return value != nullptr && value->producer != nullptr && value->producer->is(op)
               ? value->producer
               : nullptr;
}

/// The node that alone reads the first output of another, if it is this function.
inline Node* readerOf(const Node* node, MapOp op) {
    Node* const reader = node != nullptr ? node->output()->onlyReader() : nullptr;
    return reader != nullptr && reader->is(op) ? reader : nullptr;
}

}  // namespace nd::detail
