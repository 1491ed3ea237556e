#include <complex>

#include <fmt/format.h>

#include "bindings/op.hpp"
#include "c/boundary.hpp"

struct nd_generator {
    nd::Generator generator;
};

namespace nd::c {
namespace {

using bindings::Value;

/// `lists` keeps the arrays of a list.
Value valueFrom(const nd_arg& arg, std::pmr::vector<std::pmr::vector<NDArray>>& lists) {
    const auto count = [&] {
        if (arg.integer < 0) {
            throwBadArgument("the count of a list", "is negative");
        }
        return static_cast<std::size_t>(arg.integer);
    };
    switch (arg.kind) {
        case ND_KIND_NONE:
            return {};
        case ND_KIND_ARRAY:
            return &arrayOf("an array", static_cast<const nd_array*>(arg.pointer));
        case ND_KIND_ARRAYS:
            return ArrayList{lists.emplace_back(
                arraysOf("a list", static_cast<nd_array* const*>(arg.pointer), count()))};
        case ND_KIND_BOOL:
            return Scalar{arg.integer != 0};
        case ND_KIND_INT:
            return Scalar{arg.integer};
        case ND_KIND_INTS:
            return listOf("a list", static_cast<const std::int64_t*>(arg.pointer), count());
        case ND_KIND_FLOAT:
            return Scalar{arg.real};
        case ND_KIND_COMPLEX:
            return Scalar{std::complex{arg.real, arg.imag}};
        case ND_KIND_STRING:
            return std::string_view{notNull("a string", static_cast<const char*>(arg.pointer))};
        case ND_KIND_DTYPE:
            return dtypeFrom(arg.integer);
        case ND_KIND_DEVICE:
            return deviceFrom(arg.integer);
        case ND_KIND_GENERATOR:
            return &notNull("a generator",
                            static_cast<nd_generator*>(const_cast<void*>(arg.pointer)))
                        ->generator;
        default:
            throwBadArgument("the kind of an argument", "is none of those that <nd/nd.h> lists");
    }
}

nd_status callOp(const char* caller, const char* name, const nd_arg* args, std::size_t argCount,
                 nd_array** results, std::size_t resultCount) noexcept {
    return giveArrays(caller, results, resultCount, [&] {
        const bindings::Op& op = bindings::opNamed(notNull("the name of the op", name));
        const auto requireCount = [&](std::size_t count) {
            if (count != resultCount) {
                throw Error{fmt::format("{}: it gives {} arrays, but there is room for {}", name,
                                        count, resultCount)};
            }
        };
        if (op.returns() != bindings::Op::Returns::Several) {  // before the op can write anything
            requireCount(op.returns() == bindings::Op::Returns::Array ? 1 : 0);
        }
        bindings::Call call{op};
        std::pmr::vector<std::pmr::vector<NDArray>> lists{pool()};
        for (const nd_arg& arg : listOf("args", args, argCount)) {
            call.give(call.parameterFor(arg.name != nullptr ? arg.name : ""),
                      valueFrom(arg, lists));
        }
        bindings::Results made;
        call.run(made);
        requireCount(made.size());
        return made;
    });
}

}  // namespace
}  // namespace nd::c

using namespace nd::c;

nd_status nd_generator_create(uint64_t seed, nd_generator** result) {
    return guarded(__func__, [&] {
        nd_generator*& handle = cleared(result);
        handle = new nd_generator{nd::Generator{seed}};
    });
}

void nd_generator_release(nd_generator* generator) {
    delete generator;
}

nd_status nd_call(const char* op, const nd_arg* args, size_t arg_count, nd_array** results,
                  size_t result_count) {
    return callOp(__func__, op, args, arg_count, results, result_count);
}

nd_status nd_call1(const char* op, const nd_array* x, nd_array** result) {
    const nd_arg arg = nd_arg_array(x);
    return callOp(__func__, op, &arg, 1, result, 1);
}

nd_status nd_call2(const char* op, const nd_array* a, const nd_array* b, nd_array** result) {
    const std::array args{nd_arg_array(a), nd_arg_array(b)};
    return callOp(__func__, op, args.data(), args.size(), result, 1);
}

nd_status nd_op_count(size_t* count) {
    return guarded(__func__, [&] { cleared(count) = nd::bindings::allOps().size(); });
}

nd_status nd_op_describe(size_t index, const char** name, const char** signature,
                         const char** summary) {
    return guarded(__func__, [&] {
        if (index >= nd::bindings::allOps().size()) {
            throwBadArgument("the index", "is past the last op");
        }
        const nd::bindings::Op& op = nd::bindings::allOps()[index];
        for (const auto& [room, literal] : {std::pair{name, op.name().data()},
                                            {signature, op.signature().data()},
                                            {summary, op.summary()}}) {
            if (room != nullptr) {
                *room = literal;
            }
        }
    });
}
