#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "text/tokenizer.h"

namespace ommat {

Tokenizer read_tokenizer(const std::filesystem::path& file);

// The spellings of a checkpoint's bos_token, eos_token and the like.
std::map<std::string, std::string> special_tokens_in(const std::filesystem::path& folder);

}  // namespace ommat
