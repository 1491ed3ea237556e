#include <nd/creation.hpp>
#include <nd/indexing.hpp>
#include <nd/train/data.hpp>

#include "array/copy.hpp"
#include "array/extremes.hpp"
#include "array/range_check.hpp"
#include "core/fail.hpp"
#include "train/pixels.hpp"
#include "train/shuffle.hpp"

namespace nd::train {

using namespace detail;

namespace {

constexpr const char* op = "DataSource";

std::int64_t checkedSize(const Dataset& data) {
    checkUsable(op, data.features);
    checkUsable(op, data.labels);
    if (data.labels.ndim() == 0 || data.features.ndim() == 0 || data.labels.shape()[0] == 0 ||
        data.features.shape()[0] != data.labels.shape()[0]) {
        fail(
            "{}: there must be at least one example, and one label for each, but the features have "
            "the shape {} and the labels {}",
            op, data.features.shape(), data.labels.shape());
    }
    return data.labels.shape()[0];
}

/// One wait now spares each batch one, for the check of its labels or tokens.
void learnExtremes(const NDArray& x) {
    if (x.device() != Device::cpu() && mayBeIndices(x.dtype()) && x.isContiguous() &&
        x.size() > 0) {
        noteExtremes(x, findExtremesOnGpu(op, x.device(), {readData(op, x), x.dtype()}, x.size()));
    }
}

/// The first example makes room for `count`.
void placeInBatch(const Batch& example, std::int64_t row, std::int64_t count, Batch& batch) {
    for (std::size_t i = 0; row == 0 && i < example.size(); ++i) {
        checkUsable(op, example[i]);
        Shape shape{count};
        for (const std::int64_t length : example[i].shape()) {
            shape.append(length);
        }
        batch.push_back(empty(shape, example[i].dtype(), example[i].device()));
    }
    if (example.size() != batch.size()) {
        fail("{}: one generated example has {} arrays, and another {}", op, batch.size(),
             example.size());
    }
    for (std::size_t i = 0; i < example.size(); ++i) {
        const NDArray place = batch[i][row];
        if (example[i].shape() != place.shape() || example[i].dtype() != place.dtype()) {
            fail("{}: array {} is {} of shape {} in one generated example, and {} of {} in another",
                 op, i, place.dtype(), place.shape(), example[i].dtype(), example[i].shape());
        }
        copyInto(op, example[i], place);
    }
}

}  // namespace

DataSource::DataSource(const Dataset& data) : size_(checkedSize(data)), arrays_(data) {
    learnExtremes(data.features);
    learnExtremes(data.labels);
    load_ = [data](const NDArray& examples, Generator& /*random*/, Batch& batch) {
        batch.push_back(scaleIfPixels(take(data.features, examples, 0)));
        batch.push_back(take(data.labels, examples, 0));
    };
}

DataSource::DataSource(Index size, Load load, NDArray classes)
    : size_(size), load_(std::move(load)), arrays_{{}, std::move(classes)} {
    if (size_ < 1 || !load_) {
        fail("{}: it needs at least one example, and a function to load them", op);
    }
}

DataSource DataSource::generated(Index epochSize, Generate generate) {
    if (!generate) {
        fail("{}: it needs a function to generate the examples", op);
    }
    const auto load = [make = std::move(generate)](const NDArray& examples, Generator& epoch,
                                                   Batch& batch) {
        Batch example;
        for (std::int64_t row = 0; row < examples.size(); ++row) {
            const auto number = examples[row].item<std::int64_t>();
            Generator own{streamKey(epoch.seed(), {Purpose::example, number})};
            example.clear();
            make(own, example);
            placeInBatch(example, row, examples.size(), batch);
        }
    };
    DataSource source{epochSize, load};
    source.isGenerated_ = true;
    return source;
}

}  // namespace nd::train
