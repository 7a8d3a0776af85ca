#include "chat/tokenizer_files.h"

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "models/config.h"

namespace ommat {

Tokenizer read_tokenizer(const std::filesystem::path& file) {
  constexpr std::uint64_t kMaxTokenizerBytes = 256 * kMiB;
  return {as_text(read_file(file, kMaxTokenizerBytes)), file.string()};
}

// They are written as strings or as objects with a "content".
std::map<std::string, std::string> special_tokens_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> tokens;
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    const Config config = Config::read_if_present(folder / name);
    for (const auto& [key, value] : config.json().items()) {
      const Json& spelling = value.contains("content") ? value["content"] : value;
      if (key.ends_with("_token") && spelling.is_string()) tokens[key] = spelling;
    }
  }
  return tokens;
}

}  // namespace ommat
