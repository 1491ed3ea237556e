#include <algorithm>
#include <cmath>
#include <numbers>

#include <nd/elementwise.hpp>

#include "ops/cases.hpp"

namespace nd::test {
namespace {

constexpr Traits promotes{};
constexpr Traits numeric{.takes = Takes::Numbers};
constexpr Traits floating{Gives::Floating};
constexpr Traits predicate{Gives::Bool, Takes::All, Gradient::No};
constexpr Traits bits{Gives::Promoted, Takes::Bits, Gradient::No};

// Domains so narrow that equal values and zeros are common in every dtype.
constexpr Domain ties{1, 1};
constexpr Domain onlyZero{0, 0};

Traits withOut(Traits traits) {
    traits.takesOut = true;
    return traits;
}

/// A row for a call with one array.
Case single(const char* op, const std::function<NDArray(In)>& call, double (*element)(double),
            Traits traits, Domain domain) {
    return {op, eachOf({{37}, {3, 1, 5}, {}, {2, 0}}, domain), call,
            [element](Host t) { return map(t, [element](Lane v) { return element(v[0]); }); },
            traits};
}

Case unary(const char* op, NDArray (*call)(const ArrayOperand&, Out), double (*element)(double),
           Traits traits, Domain domain = anyValue) {
    return single(op, [call](In x) { return call(x[0], x.out); }, element, withOut(traits), domain);
}

/// A call whose other operands are C++ numbers.
Case scalar(const char* op, NDArray (*call)(In), double (*element)(double), Traits traits,
            Domain domain = anyValue) {
    return single(op, call, element, traits, domain);
}

/// A row for a call with two arrays.
Case pair(const char* op, const std::function<NDArray(In)>& call, double (*element)(double, double),
          Traits traits, Domain a, Domain b) {
    return {op,
            {{{{3, 7}, a}, {{3, 7}, b}},
             {{{2, 1, 5}, a}, {{3, 1}, b}},
             {{{}, a}, {{5}, b}},
             {{{}, a}, {{}, b}},
             {{{0, 3}, a}, {{1}, b}}},
            call,
            [element](Host t) { return map(t, [element](Lane v) { return element(v[0], v[1]); }); },
            traits};
}

Case binary(const char* op, NDArray (*call)(const Operand&, const Operand&, Out),
            double (*element)(double, double), Traits traits, Domain a = anyValue,
            Domain b = anyValue) {
    return pair(
        op, [call](In x) { return call(x[0], x[1], x.out); }, element, withOut(traits), a, b);
}

/// An operator, or an op of another signature.
Case written(const char* op, NDArray (*call)(In), double (*element)(double, double), Traits traits,
             Domain a = anyValue, Domain b = anyValue) {
    return pair(op, call, element, traits, a, b);
}

double plus(double a, double b) {
    return a + b;
}
double minus(double a, double b) {
    return a - b;
}
double times(double a, double b) {
    return a * b;
}
double over(double a, double b) {
    return a / b;
}
double modulo(double a, double b) {
    return a - b * std::floor(a / b);
}
double logistic(double x) {
    return 1 / (1 + std::exp(-x));
}
double bitAnd(double a, double b) {
    return static_cast<int>(a) & static_cast<int>(b);
}
double bitOr(double a, double b) {
    return static_cast<int>(a) | static_cast<int>(b);
}
double bitXor(double a, double b) {
    return static_cast<int>(a) ^ static_cast<int>(b);
}
double truth(bool value) {
    return value ? 1 : 0;
}

}  // namespace

// clang-format off
Cases elementwiseCases() {
    using D = double;
    return {
        binary("add",         add,         plus,   promotes),
        binary("subtract",    subtract,    minus,  numeric),
        binary("multiply",    multiply,    times,  promotes),
        binary("divide",      divide,      over,   floating, anyValue, awayFromZero),
        binary("remainder",   remainder,   modulo, numeric,  anyValue, awayFromZero),
        binary("floorDivide", floorDivide, [](D a, D b) { return std::floor(a / b); }, numeric,
               anyValue, awayFromZero),
        binary("power",   power,   std::pow,   numeric, positive),
        binary("maximum", maximum, std::fmax,  promotes),
        binary("minimum", minimum, std::fmin,  promotes),
        binary("arctan2", arctan2, std::atan2, floating, anyValue, awayFromZero),

        unary("negative", negative, [](D x) { return -x; },                         numeric),
        unary("sign",     sign,     [](D x) { return truth(x > 0) - truth(x < 0); }, numeric),
        unary("square",   square,   [](D x) { return x * x; },                      promotes),
        unary("abs",      abs,      std::fabs,      promotes),
        unary("floor",    floor,    std::floor,     promotes),
        unary("ceil",     ceil,     std::ceil,      promotes),
        unary("round",    round,    std::nearbyint, promotes),
        unary("trunc",    trunc,    std::trunc,     promotes),

        unary("reciprocal", reciprocal, [](D x) { return 1 / x; }, floating, awayFromZero),
        unary("sqrt",   sqrt,   std::sqrt,  floating, positive),
        unary("exp",    exp,    std::exp,   floating),
        unary("expm1",  expm1,  std::expm1, floating),
        unary("log",    log,    std::log,   floating, positive),
        unary("log1p",  log1p,  std::log1p, floating, {-0.5, 3, false}),
        unary("log2",   log2,   std::log2,  floating, positive),
        unary("log10",  log10,  std::log10, floating, positive),
        unary("sin",    sin,    std::sin,   floating),
        unary("cos",    cos,    std::cos,   floating),
        unary("tan",    tan,    std::tan,   floating, {0, 1.25}),
        unary("arcsin", arcsin, std::asin,  floating, belowOne),
        unary("arccos", arccos, std::acos,  floating, belowOne),
        unary("arctan", arctan, std::atan,  floating),
        unary("sinh",   sinh,   std::sinh,  floating),
        unary("cosh",   cosh,   std::cosh,  floating),
        unary("tanh",   tanh,   std::tanh,  floating),
        unary("erf",    erf,    std::erf,   floating),

        unary("relu",     relu,     [](D x) { return std::fmax(x, 0); }, promotes),
        unary("sigmoid",  sigmoid,  logistic, floating),
        unary("silu",     silu,     [](D x) { return x * logistic(x); }, floating),
        unary("gelu",     gelu,     [](D x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, floating),
        unary("softplus", softplus, [](D x) { return std::log(1 + std::exp(x)); }, floating),
        written("leakyRelu", [](In x) { return leakyRelu(x[0], x[1], x.out); },
                [](D x, D slope) { return x > 0 ? x : x * slope; }, withOut(floating)),
        written("elu", [](In x) { return elu(x[0], x[1], x.out); },
                [](D x, D alpha) { return x > 0 ? x : alpha * std::expm1(x); }, withOut(floating)),

        binary("equal",        equal,        [](D a, D b) { return truth(a == b); }, predicate, ties, ties),
        binary("notEqual",     notEqual,     [](D a, D b) { return truth(a != b); }, predicate, ties, ties),
        binary("less",         less,         [](D a, D b) { return truth(a < b); },  predicate),
        binary("lessEqual",    lessEqual,    [](D a, D b) { return truth(a <= b); }, predicate),
        binary("greater",      greater,      [](D a, D b) { return truth(a > b); },  predicate),
        binary("greaterEqual", greaterEqual, [](D a, D b) { return truth(a >= b); }, predicate),
        binary("logicalAnd", logicalAnd, [](D a, D b) { return truth(a != 0 && b != 0); },     predicate),
        binary("logicalOr",  logicalOr,  [](D a, D b) { return truth(a != 0 || b != 0); },     predicate),
        binary("logicalXor", logicalXor, [](D a, D b) { return truth((a != 0) != (b != 0)); }, predicate),
        unary("logicalNot", logicalNot, [](D x) { return truth(x == 0); }, predicate),
        unary("logicalNot", logicalNot, [](D) { return 1.0; }, predicate, onlyZero),
        unary("isNan",      isNan,      [](D) { return 0.0; }, predicate),
        unary("isInf",      isInf,      [](D) { return 0.0; }, predicate),
        unary("isFinite",   isFinite,   [](D) { return 1.0; }, predicate),

        binary("bitwiseAnd", bitwiseAnd, bitAnd, bits),
        binary("bitwiseOr",  bitwiseOr,  bitOr,  bits),
        binary("bitwiseXor", bitwiseXor, bitXor, bits),
        unary("bitwiseNot", bitwiseNot, [](D x) { return -x - 1; }, {.takes = Takes::Integers}),
        unary("bitwiseNot", bitwiseNot, [](D x) { return 1 - x; },  {.takes = Takes::Bool}),

        row("clip", {{{{3, 7}}, {{7}}, {{3, 1}}}, {{{}}, {{}}, {{}}}, {{{0}}, {{}}, {{1}}}},
            [](In x) { return clip(x[0], x[1], x[2], x.out); },
            [](Host t) { return map(t, [](Lane v) { return std::min(std::max(v[0], v[1]), v[2]); }); },
            withOut(promotes)),
        row("where", {{{{3, 7}, anyValue, Role::Mask}, {{7}}, {{3, 1}}},
                      {{{}, anyValue, Role::Mask}, {{5}}, {{5}}},
                      {{{0}, anyValue, Role::Mask}, {{}}, {{2, 1}}},
                      {{{2, 9}, anyValue, Role::Positions}, {{2, 9}}, {{}}}},
            [](In x) { return where(x[0], x[1], x[2], x.out); },
            [](Host t) { return map(t, [](Lane v) { return v[0] != 0 ? v[1] : v[2]; }); },
            withOut(promotes)),

        scalar("add",       [](In x) { return x[0] + 2; },     [](D x) { return x + 2; },   numeric),
        scalar("subtract",  [](In x) { return 2 - x[0]; },     [](D x) { return 2 - x; },   numeric),
        scalar("multiply",  [](In x) { return x[0] * -0.5; },  [](D x) { return x * -0.5; }, floating),
        scalar("divide",    [](In x) { return x[0] / 4; },     [](D x) { return x / 4; },   floating),
        scalar("divide",    [](In x) { return 3 / x[0]; },     [](D x) { return 3 / x; },   floating, awayFromZero),
        scalar("power",     [](In x) { return power(x[0], 3); },   [](D x) { return x * x * x; }, numeric),
        scalar("power",     [](In x) { return power(1.5, x[0]); }, [](D x) { return std::pow(1.5, x); }, floating),
        scalar("maximum",   [](In x) { return maximum(1, x[0]); }, [](D x) { return std::fmax(x, 1); }, numeric),
        scalar("clip",      [](In x) { return clip(x[0], 1, 2); }, [](D x) { return std::clamp(x, 1.0, 2.0); }, numeric),
        scalar("greater",   [](In x) { return x[0] > -1; },    [](D x) { return truth(x > -1); },  predicate),
        scalar("less",      [](In x) { return x[0] < 0.5; },   [](D x) { return truth(x < 0.5); }, predicate),
        scalar("leakyRelu", [](In x) { return leakyRelu(x[0]); }, [](D x) { return std::fmax(x, x / 100); }, floating),
        scalar("elu",       [](In x) { return elu(x[0]); }, [](D x) { return x > 0 ? x : std::expm1(x); }, floating),

        scalar("negative",      [](In x) { return -x[0]; }, [](D x) { return -x; },     numeric),
        scalar("bitwiseNot",    [](In x) { return ~x[0]; }, [](D x) { return -x - 1; }, {.takes = Takes::Integers}),
        written("remainder",    [](In x) { return x[0] % x[1]; }, modulo, numeric, anyValue, positive),
        written("bitwiseAnd",   [](In x) { return x[0] & x[1]; }, bitAnd, bits),
        written("bitwiseOr",    [](In x) { return x[0] | x[1]; }, bitOr,  bits),
        written("bitwiseXor",   [](In x) { return x[0] ^ x[1]; }, bitXor, bits),
        written("equal",        [](In x) { return x[0] == x[1]; }, [](D a, D b) { return truth(a == b); }, predicate),
        written("notEqual",     [](In x) { return x[0] != x[1]; }, [](D a, D b) { return truth(a != b); }, predicate),
        written("lessEqual",    [](In x) { return x[0] <= x[1]; }, [](D a, D b) { return truth(a <= b); }, predicate, ties, ties),
        written("greaterEqual", [](In x) { return x[0] >= x[1]; }, [](D a, D b) { return truth(a >= b); }, predicate, ties, ties),
    };
}
// clang-format on

}  // namespace nd::test
