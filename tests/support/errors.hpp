#pragma once

#include <string>

#include <gmock/gmock.h>

#include <nd/error.hpp>

namespace nd::test {

/// The message of the `E` that `call` throws. The test fails if it throws nothing.
template <class E = Error, class Call>
std::string messageOf(const Call& call) {
    try {
        static_cast<void>(call());
    } catch (const E& error) {
        return error.what();
    }
    ADD_FAILURE() << "nothing was thrown";
    return {};
}

}  // namespace nd::test

/// Expects `expression` to throw `Type`, with a message that contains `text`.
#define EXPECT_ERROR(expression, Type, text) \
    EXPECT_THAT(::nd::test::messageOf<Type>([&] { return expression; }), ::testing::HasSubstr(text))
