#pragma once

// Turns a function on single elements into an elementwise kernel.

#include <cstdint>
#include <type_traits>
#include <utility>

#include "cpu/elementwise/map.hpp"

namespace nd::detail::cpu {

// Compilers do not vectorize loads of bool, so its bytes are read as integers.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <auto op, class Signature = decltype(op)>
struct PlainLoop;

template <auto op, class Result, class First, class... Others>
struct PlainLoop<op, Result (*)(First, Others...)> {
    static void row(std::int64_t count, Stored<Result>* out, const Stored<First>* first,
                    const Stored<Others>*... others) {
        for (std::int64_t i = 0; i < count; ++i) {
            out[i] = op(static_cast<First>(first[i]), static_cast<Others>(others[i])...);
        }
    }

    template <std::size_t... k>
    static void rows(const Block& block, std::index_sequence<k...>) {
        for (std::int64_t i = 0; i < block.size.rows; ++i) {
            row(block.size.columns, block.out.at<Stored<Result>>(i),
                block.in[0].at<Stored<First>>(i), block.in[k + 1].at<Stored<Others>>(i)...);
        }
    }

    static void run(const Block& block) { rows(block, std::index_sequence_for<Others...>{}); }

    static constexpr MapKernel kernel(std::int32_t grain) {
        return {run, grain, dtypeOf<Result>(), dtypeOf<First>(), false};
    }
};

template <auto op>
inline constexpr MapKernel cheapLoop = PlainLoop<op>::kernel(memoryGrain);

template <auto op>
inline constexpr MapKernel costlyLoop = PlainLoop<op>::kernel(libmGrain);

}  // namespace nd::detail::cpu
