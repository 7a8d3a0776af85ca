#pragma once

#include <string>

#include "base/json.h"
#include "base/token.h"

namespace ommat::testing {

// In both of these tokenizer.json files, ids 0 to 255 are the bytes of those values.

// As SmolLM and Qwen. Merges give 256 "hi", 257 " hi", 258 "\n\n" and 259 "<<".
Json byte_level_file();

// As Llama 2 and Mistral. 256 to 261 are "▁", "h", "i", "<", ">" and "s"; merges give 262 "hi" and 263 "▁hi".
Json sentencepiece_file();
// The same vocabulary, with a normalizer that puts "▁" before every piece of text, and not only the first.
Json legacy_sentencepiece_file();

// Adds a special token with the next id, which it returns. `flags` replace the defaults.
TokenId add_token(Json& file, const std::string& spelling, const Json& flags = Json::object());

}  // namespace ommat::testing
