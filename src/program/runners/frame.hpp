#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "primitive/tensor.hpp"
#include "program/ir/program.hpp"

namespace nd::detail {

/// Fails through the runner unless the first of the values fit the program's inputs.
void checkInputs(const Program& program, std::span<const Tensor> values, Runner& runner);

/// The values of a program, for one run at a time.
///
/// Small results that follow from shapes alone stay here, and their steps are skipped until the
/// inputs' shapes change. So shape arithmetic is cached for one set of shapes, in fixed room.
class Frame {
public:
    explicit Frame(const Program& program);

    Tensor& operator[](ValueId value) noexcept { return tensors_[value]; }
    const Tensor& operator[](ValueId value) const noexcept { return tensors_[value]; }

    std::span<const Tensor> tensors() const noexcept { return tensors_; }

    /// Returns whether the inputs have the shapes of the last run, and that run came to its end.
    bool beginRun() noexcept;
    void endRun() noexcept { lastRunEnded_ = true; }

    /// Whether the step's results are still here, if the shapes are the same.
    bool isSettled(const Step& step) const noexcept;

    /// Whether the value's elements stay here, and are the same in each run with these shapes.
    bool lasts(ValueId value) const noexcept { return keeping_[value].lasts; }

    /// Where a new value can stay from run to run, or null.
    std::byte* lastingPlace(ValueId value, std::size_t bytes) noexcept;
    void setView(ValueId value, ValueId source, const Tensor& view) noexcept;

    /// The bytes of the tables.
    std::size_t bytes() const noexcept;

private:
    struct alignas(64) Place {
        std::array<std::byte, maxRank * sizeof(std::int64_t)> bytes;
    };
    struct Keeping {
        std::uint32_t place = absent;
        bool lasts = false;
    };

    std::vector<Tensor> tensors_;
    std::vector<Keeping> keeping_;
    std::vector<Place> places_;
    std::vector<Shape> lastShapes_;
    bool lastRunEnded_ = false;
};

}  // namespace nd::detail
