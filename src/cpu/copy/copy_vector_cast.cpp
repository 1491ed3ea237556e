// The conversions on which whole data sets and models pass to and from float32.

#include "cpu/copy/copy.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/copy_vector_cast.cpp"
#include <hwy/foreach_target.h>

#include "cpu/copy/bfloat16_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Words = hn::Rebind<std::uint32_t, Floats>;
using Integers = hn::Rebind<std::int32_t, Floats>;
using Halves = hn::Rebind<std::uint16_t, Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;

struct FromUInt8 {
    using In = Bytes;
    using Out = Floats;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::ConvertTo(Floats{}, hn::PromoteTo(Integers{}, x));
    }
};

// Highway clamps as it converts, but leaves NaN to the processor.
struct ToInt32 {
    using In = Floats;
    using Out = Integers;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::ConvertTo(Integers{}, hn::IfThenZeroElse(hn::IsNaN(x), x));
    }
};

// Highway 1.0.3 demotes values from 32768 up to 0 on AVX2, hence the Min.
struct ToUInt8 {
    using In = Floats;
    using Out = Bytes;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::DemoteTo(Bytes{}, hn::Min(ToInt32::convert(x), hn::Set(Integers{}, 255)));
    }
};

struct FromBFloat16 {
    using In = Halves;
    using Out = Words;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::ShiftLeft<16>(hn::PromoteTo(Words{}, x));
    }
};

struct ToBFloat16 {
    using In = Floats;
    using Out = Halves;
    static hn::Vec<Out> convert(hn::Vec<In> x) { return narrowToBFloat16(x); }
};

struct ThroughBFloat16 {
    using In = Floats;
    using Out = Floats;
    static hn::Vec<Out> convert(hn::Vec<In> x) { return roundToBFloat16(x); }
};

// Where the processor lacks float16 conversions, Highway's stand-ins mishandle infinity and NaN.
#undef ND_CPU_CONVERTS_FLOAT16
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)) || \
    (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
#define ND_CPU_CONVERTS_FLOAT16

using Float16s = hn::Rebind<hwy::float16_t, Floats>;

struct FromFloat16 {
    using In = Halves;
    using Out = Floats;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::PromoteTo(Floats{}, hn::BitCast(Float16s{}, x));
    }
};

struct ToFloat16 {
    using In = Floats;
    using Out = Halves;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::BitCast(Halves{}, hn::DemoteTo(Float16s{}, x));
    }
};

struct ThroughFloat16 {
    using In = Floats;
    using Out = Floats;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return FromFloat16::convert(ToFloat16::convert(x));
    }
};
#else
struct ThroughFloat16 {
    using In = hn::CappedTag<float, 1>;
    using Out = In;
    static hn::Vec<Out> convert(hn::Vec<In> x) {
        return hn::Set(Out{}, static_cast<float>(Float16{hn::GetLane(x)}));
    }
};
#endif

template <class Cast>
void cast(BlockSize size, const Plane& in, const Plane& out) {
    const typename Cast::In inTag;
    const typename Cast::Out outTag;
    const std::int64_t width = widthOf(inTag);
    for (std::int64_t row = 0; row < size.rows; ++row) {
        const auto* from = in.at<hn::TFromD<typename Cast::In>>(row);
        auto* to = out.at<hn::TFromD<typename Cast::Out>>(row);
        std::int64_t i = 0;
        for (; i + width <= size.columns; i += width) {
            hn::StoreU(Cast::convert(hn::LoadU(inTag, from + i)), outTag, to + i);
        }
        if (const std::int64_t rest = size.columns - i; rest > 0) {
            storeFirst(Cast::convert(loadFirst(inTag, from + i, rest)), outTag, to + i, rest);
        }
    }
}

CopyKernel roundingFor(DType to) {
    return to == DType::BFloat16 ? cast<ThroughBFloat16> : cast<ThroughFloat16>;
}

CopyKernel vectorCastFor(DType from, DType to) {
    if (from != DType::Float32 && to != DType::Float32) {
        return nullptr;
    }
    const bool widens = to == DType::Float32;
    switch (widens ? from : to) {
        case DType::UInt8:
            return widens ? cast<FromUInt8> : cast<ToUInt8>;
        case DType::Int32:
            return widens ? nullptr : cast<ToInt32>;
        case DType::BFloat16:
            return widens ? cast<FromBFloat16> : cast<ToBFloat16>;
#ifdef ND_CPU_CONVERTS_FLOAT16
        case DType::Float16:
            return widens ? cast<FromFloat16> : cast<ToFloat16>;
#endif
        default:
            return nullptr;
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(roundingFor);
HWY_EXPORT(vectorCastFor);

CopyKernel findRounding(DType to) {
    return HWY_DYNAMIC_DISPATCH(roundingFor)(to);
}

CopyKernel findVectorCast(DType from, DType to) {
    return HWY_DYNAMIC_DISPATCH(vectorCastFor)(from, to);
}

}  // namespace nd::detail::cpu
#endif
