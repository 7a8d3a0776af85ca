#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace ommat::testing {

// Matches a callable that throws an Error whose message holds every one of `words`.
template <typename... Words>
auto fails_with(const Words&... words) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::_, ::testing::HasSubstr(std::string(words))...));
}

}  // namespace ommat::testing
