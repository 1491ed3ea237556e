#include "core/precision.hpp"

#include "core/enum_names.hpp"

namespace nd {
namespace {

constexpr detail::EnumNames<Precision, 4> precisions{
    "Precision", "precision", {"f32", "bf16", "f16", "int8"}};

}  // namespace

std::string toString(Precision precision) {
    return precisions.nameOf(precision);
}

Precision precisionNamed(std::string_view name) {
    return precisions.named(name);
}

void detail::checkPrecision(const char* op, Precision precision, Device device) {
    precisions.nameOf(precision);
    if (precision == Precision::Int8 && device != Device::cpu()) {
        fail("{}: int8 runs on the host only, but the device is {}. Use bf16 or f16 there", op,
             device);
    }
}

Autocast::Autocast(DType dtype) : before_(detail::activePrecision) {
    if (detail::operandType(detail::precisionOf(dtype)) != dtype) {
        detail::fail("Autocast: the dtype must be bfloat16, float16 or float32, but is {}{}", dtype,
                     dtype == DType::Int8 ? ". For int8, set the precision of a graph" : "");
    }
    detail::activePrecision = detail::precisionOf(dtype);
}

Autocast::~Autocast() {
    detail::activePrecision = before_;
}

}  // namespace nd
