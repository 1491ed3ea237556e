#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "cuda/kernel_stream.hpp"
#include "device/simulator/memory.hpp"

// Stands in for src/cuda/driver/launch.hpp, so that the GPU's kernels compile for the host.

#define ND_DEVICE
#define ND_NO_INLINE
#define ND_UNROLL

namespace nd::test::simulator {

using Task = std::function<void()>;

/// Queues a kernel, or adds it to the stream's capture.
void submit(const detail::cuda::KernelStream& stream, Task kernel);

}  // namespace nd::test::simulator

namespace nd::detail::cuda {

template <class T>
T* reach(T* address) {
    return reinterpret_cast<T*>(test::simulator::translate(address, sizeof(T), alignof(T)));
}

/// One thread does the work of all members, and combines their terms in the order that they would.
class Team {
public:
    explicit Team(int size) : size_(size) {}

    static bool isFirst() { return true; }

    template <class Body>
    void forEach(std::int64_t count, const Body& body) const {
        for (std::int64_t i = count; i-- > 0;) {
            body(i);
        }
    }

    template <class T, class Term, class Combine>
    T fold(std::int64_t count, T identity, const Term& term, const Combine& combine) const {
        std::array<T, blockThreads> shares;
        for (int rank = 0; rank < size_; ++rank) {
            shares[rank] = identity;
            for (std::int64_t i = rank; i < count; i += size_) {
                shares[rank] = combine(shares[rank], term(i));
            }
        }
        for (int first = 0; first < size_ && size_ > 1; first += warpThreads) {
            for (int distance = warpThreads / 2; distance > 0; distance /= 2) {
                for (int rank = first; rank < first + distance; ++rank) {
                    shares[rank] = combine(shares[rank], shares[rank + distance]);
                }
            }
            shares[0] = first > 0 ? combine(shares[0], shares[first]) : shares[0];
        }
        return shares[0];
    }

    template <class Term>
    auto sum(std::int64_t count, const Term& term) const {
        using T = decltype(term(count));
        return fold(count, T{0}, term, [](T a, T b) { return a + b; });
    }

private:
    int size_;
};

/// The threads run last to first, since a kernel may count on no order.
template <class Body>
void forEach(const KernelStream& stream, std::int64_t count, const Body& body) {
    if (count > 0) {
        test::simulator::submit(stream, [count, body] { Team{1}.forEach(count, body); });
    }
}

template <class Body>
void forEachRow(const KernelStream& stream, std::int64_t rows, std::int64_t length,
                const Body& body) {
    const Team team{teamSizeFor(length)};
    forEach(stream, rows, [team, body](std::int64_t row) { body(team, row); });
}

}  // namespace nd::detail::cuda
