#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

struct ommat_template;

namespace ommat {

// A checkpoint's Jinja chat template, rendered as transformers renders it. Any number of threads may use it at once.
class ChatTemplate {
 public:
  // `name` says in an error whose template it is.
  ChatTemplate(std::string_view source, std::string_view name);

  // `context` is an object that holds the template's variables: messages, add_generation_prompt, bos_token, tools...
  [[nodiscard]] std::string render(const Json& context) const;

 private:
  std::string name_;
  std::unique_ptr<ommat_template, void (*)(ommat_template*)> handle_;
};

}  // namespace ommat
