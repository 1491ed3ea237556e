// Elementwise ops on vectors of float and double.

#include <type_traits>

#include "cpu/elementwise/map.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/map_vector.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/activation_inl.hpp"
#include "cpu/elementwise/arithmetic_inl.hpp"
#include "cpu/elementwise/map_loop_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

template <class T, auto op>
constexpr MapKernel cheap = VectorLoop<T, op>::memoryBoundKernel();

template <class T, auto op>
constexpr MapKernel costly = VectorLoop<T, op>::kernel(polynomialGrain);

// clang-format off
template <class T, class A = Arithmetic<T>, class M = Math<T>>
const MapKernel* kernelFor(MapOp op) {
    if constexpr (std::is_same_v<T, float>) {
        if (op == MapOp::Erf)  { return &costly<T, M::erf>; }
        if (op == MapOp::Gelu) { return &ActivationLoop<T, Gelu>::kernel; }
    }
    switch (op) {
        case MapOp::Reciprocal:  return &cheap<T, A::reciprocal>;
        case MapOp::Sqrt:        return &cheap<T, A::sqrt>;
        case MapOp::Exp:         return &costly<T, M::exp>;
        case MapOp::Expm1:       return &costly<T, M::expm1>;
        case MapOp::Log:         return &costly<T, M::log>;
        case MapOp::Log1p:       return &costly<T, M::log1p>;
        case MapOp::Log2:        return &costly<T, M::log2>;
        case MapOp::Log10:       return &costly<T, M::log10>;
        case MapOp::Sin:         return &costly<T, M::sin>;
        case MapOp::Cos:         return &costly<T, M::cos>;
        case MapOp::Tan:         return &costly<T, M::tan>;
        case MapOp::Arcsin:      return &costly<T, M::arcsin>;
        case MapOp::Arccos:      return &costly<T, M::arccos>;
        case MapOp::Arctan:      return &costly<T, M::arctan>;
        case MapOp::Sinh:        return &costly<T, M::sinh>;
        case MapOp::Cosh:        return &costly<T, M::cosh>;
        case MapOp::Tanh:        return &costly<T, M::tanh>;
        case MapOp::Sigmoid:     return &costly<T, M::sigmoid>;
        case MapOp::Silu:        return &ActivationLoop<T, Silu<T>>::kernel;
        case MapOp::Softplus:    return &costly<T, M::softplus>;
        case MapOp::Floor:       return &cheap<T, A::floor>;
        case MapOp::Ceil:        return &cheap<T, A::ceil>;
        case MapOp::Round:       return &cheap<T, A::round>;
        case MapOp::Trunc:       return &cheap<T, A::trunc>;
        case MapOp::IsNan:       return &cheap<T, A::isNan>;
        case MapOp::IsInf:       return &cheap<T, A::isInf>;
        case MapOp::IsFinite:    return &cheap<T, A::isFinite>;
        case MapOp::Negative:    return &cheap<T, A::negative>;
        case MapOp::Abs:         return &cheap<T, A::abs>;
        case MapOp::Sign:        return &cheap<T, A::sign>;
        case MapOp::Square:      return &cheap<T, A::square>;
        case MapOp::Relu:        return &cheap<T, A::relu>;
        case MapOp::Divide:      return &cheap<T, A::divide>;
        case MapOp::LeakyRelu:   return &cheap<T, A::leakyRelu>;
        case MapOp::Elu:         return &costly<T, M::elu>;
        case MapOp::ChainProduct:  return &cheap<T, A::chainProduct>;
        case MapOp::ChainQuotient: return &cheap<T, A::chainQuotient>;
        case MapOp::Add:         return &cheap<T, A::add>;
        case MapOp::Subtract:    return &cheap<T, A::subtract>;
        case MapOp::Multiply:    return &cheap<T, A::multiply>;
        case MapOp::Maximum:     return &cheap<T, A::maximum>;
        case MapOp::Minimum:     return &cheap<T, A::minimum>;
        case MapOp::Equal:       return &cheap<T, A::equal>;
        case MapOp::NotEqual:    return &cheap<T, A::notEqual>;
        case MapOp::Less:        return &cheap<T, A::less>;
        case MapOp::LessEqual:   return &cheap<T, A::lessEqual>;
        case MapOp::Where:       return &cheap<T, A::where>;
        case MapOp::Clip:        return &cheap<T, A::clip>;
        case MapOp::IfPositive:  return &cheap<T, A::ifPositive>;
        case MapOp::Softsign:    return &cheap<T, A::softsign>;
        case MapOp::HardSwish:   return &cheap<T, A::hardSwish>;
        case MapOp::MultiplyAdd: return &cheap<T, A::multiplyAdd>;
        case MapOp::HardSigmoid: return &cheap<T, A::hardSigmoid>;
        case MapOp::ScaledTanh:  return &costly<T, A::scaledTanh>;
        case MapOp::Threshold:   return &cheap<T, A::threshold>;
        default:                 return nullptr;
    }
}
// clang-format on

const MapKernel* vectorMapFor(MapOp op, DType compute) {
    return compute == DType::Float32 ? kernelFor<float>(op) : kernelFor<double>(op);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(vectorMapFor);

const MapKernel* findVectorMap(MapOp op, DType compute) {
    return HWY_DYNAMIC_DISPATCH(vectorMapFor)(op, compute);
}

}  // namespace nd::detail::cpu
#endif
