#pragma once

#include <mutex>

#include <nd/random.hpp>

namespace nd::python {

/// Python's threads may share a generator, and a long draw lets go of the GIL.
struct LockedGenerator {
    explicit LockedGenerator(const Generator& given) : generator(given) {}

    Generator split() {
        const std::scoped_lock lock{mutex};
        return generator.split();
    }

    Generator generator;
    std::mutex mutex;
};

}  // namespace nd::python
