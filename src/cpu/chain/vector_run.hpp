#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "backend/chain_call.hpp"
#include "cpu/block.hpp"

namespace nd::detail::cpu {

/// Neighbouring links of simple float32 arithmetic, as steps of a machine with one accumulator.
/// That is several vector registers, so a result that only the next link reads is never stored.
class VectorRun {
public:
    enum class Code : std::uint8_t {
        Prefetch,
        Load,
        Store,
        StorePastCaches,
        Negative,
        Abs,
        Square,
        Sqrt,
        Relu,

        // The accumulator is the first operand, unless the name says "From", "Into" or "Second".
        Add,
        Subtract,
        SubtractFrom,
        Multiply,
        Divide,
        DivideInto,
        ChainProduct,
        Maximum,
        MaximumSecond,
        Minimum,
        MinimumSecond,
    };

    struct Step {
        Code code;
        bool repeats;  ///< whether the value has one element for a row
        std::uint8_t value;
    };

    /// A load, the op and a store for each link, and a prefetch for each array.
    static constexpr std::size_t mostSteps = 3 * ChainCall::mostLinks + ChainCall::mostArrays;

    /// A run takes whole multiples of this many columns.
    static constexpr std::int64_t columnUnit = 128;

    /// Whether a run can take the link. Its planes' rows must also be adjacent or one element.
    static bool takes(const ChainCall& call, const ChainLink& link);

    /// Appends the steps for the links from `begin` up to `end`, and returns their end.
    static Step* translate(const ChainCall& call, std::size_t begin, std::size_t end,
                           std::span<const Plane> planes, Step* steps);

    static void run(std::span<const Step> steps, BlockSize size, const Plane* planes);

    /// A thread calls this after its last run, if that may have stored past the caches.
    static void finishStores();
};

}  // namespace nd::detail::cpu
