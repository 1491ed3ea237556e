#pragma once

#include "cuda/kernels/functions.hpp"

namespace nd::detail::cuda {

/// A batch of products of (rows, depth) and (depth, columns).
struct ProductSizes {
    std::int64_t batch = 1;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t depth = 0;
};

/// A `Combination` in the form that travels with a launch.
class Combiner {
public:
    Combiner() = default;
    explicit Combiner(const Combination& combination)
        : op_(combination.op), count_(static_cast<int>(combination.terms.size())) {
        for (int k = 0; k < count_; ++k) {
            const Strided& term = combination.terms[static_cast<std::size_t>(k)];
            const Kind given = term.isNumber || term.data == nullptr || term.strides[0] == 0
                                   ? Kind::Number
                                   : Kind::Array;
            terms_.begin()[k] = {Input::of(term), term.data == nullptr ? Kind::Product : given};
        }
    }

    constexpr bool isIdle() const { return count_ == 0; }
    bool isWide() const {
        return std::ranges::all_of(terms_, [](const Term& term) {
            return term.kind != Kind::Array || isAligned(term.input.data);
        });
    }

    ND_DEVICE Quad<float> operator()(PackPlace<float, 4> place, Quad<float> product) const {
        const auto valuesOf = [&](const Term& term) {
            if (term.kind == Kind::Number) {
                const auto number = fromBits<float>(term.input.at(0));
                return Quad<float>{{number, number, number, number}};
            }
            return term.kind == Kind::Array ? place.read(term.input.data) : product;
        };
        return applyOutOfLine(op_, valuesOf(terms_[0]), valuesOf(terms_[1]), valuesOf(terms_[2]));
    }

private:
    enum class Kind : std::uint8_t { Number, Array, Product };

    struct Term {
        Input input;
        Kind kind = Kind::Number;
    };

    MapOp op_ = MapOp::Add;
    int count_ = 0;
    std::array<Term, 3> terms_{};
};

/// What becomes of a product: out = activation(combiner(product + bias + residual)).
struct Epilogue {
    void* out = nullptr;
    const void* bias = nullptr;           ///< null, or a value for each column
    const void* residual = nullptr;       ///< null, `out` itself, or an array like it
    std::optional<Pointwise> activation;  ///< for float32 only, as is the next
    Combiner combiner{};

    /// Whether the products of the batch lie side by side, as the groups of a convolution do in an
    /// image with its channels last. Each then has its own bias.
    bool isSideBySide = false;
};

/// Applies an epilogue, to four neighbours of a row at a time.
template <class T>
class Finisher {
public:
    Finisher(const Epilogue& epilogue, ProductSizes sizes)
        : epilogue_(epilogue),
          columns_(sizes.columns),
          rowStep_(sizes.columns * (epilogue.isSideBySide ? sizes.batch : 1)),
          batchStep_(sizes.columns * (epilogue.isSideBySide ? 1 : sizes.rows)),
          isWide_(sizes.columns % 4 == 0 &&
                  isAligned(epilogue.out, epilogue.bias, epilogue.residual) &&
                  epilogue.combiner.isWide()) {}

    ND_DEVICE PackPlace<T, 4> placeOf(std::int64_t batch, std::int64_t row,
                                      std::int64_t column) const {
        return {batch * batchStep_ + row * rowStep_ + column, columns_ - column, isWide_};
    }

    ND_DEVICE void finish(std::int64_t batch, std::int64_t row, std::int64_t column,
                          Quad<T> sums) const {
        const PackPlace<T, 4> place = placeOf(batch, row, column);
        const PackPlace<T, 4> ofBias = placeOf(epilogue_.isSideBySide ? batch : 0, 0, column);
        const Quad<T> nothing{{-T{0}, -T{0}, -T{0}, -T{0}}};  // +0 would change a sum of -0
        const Quad<T> bias = epilogue_.bias != nullptr ? ofBias.read(epilogue_.bias) : nothing;
        const Quad<T> residual =
            epilogue_.residual != nullptr ? place.read(epilogue_.residual) : nothing;
        sums = packOf<4>([&](int k) { return sums.items[k] + bias.items[k] + residual.items[k]; });
        if constexpr (std::is_same_v<T, float>) {
            sums = epilogue_.combiner.isIdle() ? sums : epilogue_.combiner(place, sums);
            sums = epilogue_.activation ? apply(*epilogue_.activation, sums) : sums;
        }
        place.write(epilogue_.out, sums);
    }

private:
    Epilogue epilogue_;
    std::int64_t columns_;
    std::int64_t rowStep_;
    std::int64_t batchStep_;
    bool isWide_;
};

}  // namespace nd::detail::cuda
