#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <nd/error.hpp>
#include <nd/half.hpp>

#include "cuda/kernel_stream.hpp"
#include "device/simulator/memory.hpp"

// Stands in for src/cuda/driver/launch.hpp, so that the GPU's kernels compile for the host. That
// file says what each name does.

#define ND_DEVICE
#define ND_NO_INLINE
#define ND_UNROLL
#define ND_NO_UNROLL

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

inline float widenHalf(std::uint16_t bits) {
    return std::bit_cast<Float16>(bits);
}

inline std::uint16_t narrowToHalf(float value) {
    return Float16{value}.bits;
}

/// One thread does the work of all members. They take their turns last to first, since a kernel may
/// count on no order.
class Team {
public:
    template <class T>
    class Own {
    public:
        explicit Own(const Team& team)
            : values_(std::make_unique_for_overwrite<T[]>(static_cast<std::size_t>(team.size()))) {}

        T& operator[](int rank) const { return values_[static_cast<std::size_t>(rank)]; }

    private:
        std::unique_ptr<T[]> values_;  // NOLINT(modernize-avoid-c-arrays)
    };

    explicit Team(int size) : size_(size) {}

    int size() const { return size_; }
    static bool isFirst() { return true; }

    template <class Body>
    void each(const Body& body) const {
        for (int rank = size_; rank-- > 0;) {
            body(rank);
        }
    }

    static void meet() {}

    template <class T, class Combine>
    T combine(const Own<T>& values, T /*identity*/, const Combine& combine) const {
        for (int distance = size_ / 2; distance > 0; distance /= 2) {
            for (int rank = 0; rank < distance; ++rank) {
                values[rank] = combine(values[rank], values[rank + distance]);
            }
        }
        return values[0];
    }

    template <class T>
    T sumsBefore(Own<T>& values, T start) const {
        for (int rank = 0; rank < size_; ++rank) {
            start += std::exchange(values[rank], start);
        }
        return start;
    }

private:
    int size_;
};

template <class Body>
void forEach(const KernelStream& stream, std::int64_t count, const Body& body) {
    if (count > 0) {
        test::simulator::submit(stream, [count, body] {
            for (std::int64_t i = count; i-- > 0;) {
                body(i);
            }
        });
    }
}

template <class Body>
void forEachRow(const KernelStream& stream, std::int64_t rows, TeamShape shape, const Body& body) {
    if (!shape.isValid()) {
        throw Error{"a simulated GPU refused the shape of a team"};
    }
    forEach(stream, rows, [shape, body](std::int64_t row) { body(Team{shape.size}, row); });
}

template <class Shared, int threads = blockThreads, class Body>
void forEachTile(const KernelStream& stream, std::int64_t tiles, const Body& body) {
    static_assert(sizeof(Shared) <= 48 << 10);
    forEach(stream, tiles, [body](std::int64_t tile) {
        Shared shared;
        std::memset(&shared, 0xff, sizeof shared);
        body(Team{threads}, shared, tile);
    });
}

}  // namespace nd::detail::cuda
