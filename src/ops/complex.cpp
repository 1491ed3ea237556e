#include <nd/complex.hpp>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>

#include "primitive/apply_map.hpp"

namespace nd {

using namespace detail;

NDArray makeComplex(const Operand& real, const Operand& imag) {
    return applyMap({"makeComplex", MapOp::MakeComplex, Typing::Joining}, {&real, &imag}, {});
}

NDArray real(const NDArray& z) {
    checkUsable("real", z);
    const Operand whole{z};
    return isComplex(z.dtype()) ? applyMap({"real", MapOp::Real, Typing::Promote}, {&whole}, {})
                                : z;
}

NDArray imag(const NDArray& z) {
    checkUsable("imag", z);
    const Operand whole{z};
    return isComplex(z.dtype())
               ? applyMap({"imag", MapOp::Imaginary, Typing::Promote}, {&whole}, {})
               : zerosLike(z);
}

NDArray conj(const NDArray& z) {
    checkUsable("conj", z);
    const Operand whole{z};
    return isComplex(z.dtype())
               ? applyMap({"conj", MapOp::Conjugate, Typing::Promote}, {&whole}, {})
               : z;
}

NDArray angle(const NDArray& z) {
    return arctan2(imag(z), real(z));
}

}  // namespace nd
