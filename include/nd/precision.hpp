#pragma once

// Trading precision for speed. docs/precision.md says what each choice does.

#include <cstdint>
#include <string>
#include <string_view>

#include <nd/dtype.hpp>

namespace nd {

/// The form of the numbers that products and convolutions multiply. Their sums have 32 bits, and
/// their results stay float32.
enum class Precision : std::uint8_t {
    Float32,
    BFloat16,
    Float16,
    Int8,  ///< for inference on the host
};

/// "f32", "bf16", "f16" or "int8".
ND_API std::string toString(Precision precision);

/// The reverse. Throws `Error`, which lists the names, for any other.
ND_API Precision precisionNamed(std::string_view name);

/// While the guard lives, this thread's `matmul`, `linear` and `conv` round their float32 operands
/// to 16 bits, and so do their gradients, wherever `backward` is called. `attention` may do so too.
class [[nodiscard]] ND_API Autocast {
public:
    /// Takes `BFloat16`, `Float16`, or `Float32` to suspend an outer guard. Throws `Error` for any
    /// other dtype.
    [[nodiscard]] explicit Autocast(DType dtype);
    ~Autocast();
    Autocast(const Autocast&) = delete;
    Autocast& operator=(const Autocast&) = delete;

private:
    Precision before_;
};

}  // namespace nd
