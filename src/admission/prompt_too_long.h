#pragma once

#include <cstddef>
#include <string>

#include "base/error.h"

namespace ommat {

// The prompt alone fills the context. It still tells the prompt's length, for a caller that only wanted that.
class PromptTooLong : public Error {
 public:
  PromptTooLong(std::size_t tokens, const std::string& message)
      : Error(Fault::context_exceeded, message), tokens_(tokens) {}

  [[nodiscard]] std::size_t tokens() const { return tokens_; }

 private:
  std::size_t tokens_;
};

}  // namespace ommat
