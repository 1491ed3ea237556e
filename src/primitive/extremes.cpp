#include "primitive/extremes.hpp"

#include "array/extremes.hpp"
#include "array/value_table.hpp"
#include "primitive/apply.hpp"

namespace nd::detail {
namespace {

void inheritFromFirst(Application& applied) {
    inheritExtremes(applied.op(), applied.result(), {&applied.array(0), 1});
}

}  // namespace

void noteExtremesOf(const prim::Cast& /*cast*/, Application& applied) {
    inheritFromFirst(applied);
}

void noteExtremesOf(const prim::Reshape& /*reshape*/, Application& applied) {
    inheritFromFirst(applied);
}

void noteExtremesOf(const prim::Take& /*take*/, Application& applied) {
    inheritFromFirst(applied);
}

void noteExtremesOf(const prim::Gather& /*gather*/, Application& applied) {
    inheritFromFirst(applied);
}

void noteExtremesOf(const prim::Concat& /*concat*/, Application& applied) {
    ValueTable sources{0};
    for (std::size_t i = 0; i < applied.inputs().size(); ++i) {
        sources.values().push_back(applied.array(i));
    }
    inheritExtremes(applied.op(), applied.result(), sources.values());
}

void noteExtremesOf(const prim::Reduce& reduce, Application& applied) {
    if (givesPositions(reduce.op) && applied.result().dtype() == DType::Int64) {
        noteExtremes(applied.result(),
                     {0, applied.context().in(0).size() / applied.result().size() - 1});
    }
}

void noteExtremesOf(const prim::Sort& sort, Application& applied) {
    noteExtremes(applied.result(), {0, applied.context().in(0).shape[sort.axis] - 1});
}

}  // namespace nd::detail
