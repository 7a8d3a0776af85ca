#include "text/tiny_tokenizers.h"

#include <fmt/format.h>

namespace ommat::testing {
namespace {

void add_to_model(Json& file, const std::string& spelling) {
  Json& vocabulary = file["model"]["vocab"];
  const std::size_t id = vocabulary.size();
  vocabulary[spelling] = id;
}

void add_merge(Json& file, const std::string& left, const std::string& right) {
  add_to_model(file, left + right);
  file["model"]["merges"].push_back(Json::array({left, right}));
}

// For code points below U+0800.
std::string to_utf8(int code) {
  if (code < 0x80) return {static_cast<char>(code)};
  return {static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 0x3F))};
}

}  // namespace

Json byte_level_file() {
  Json file = Json::parse(R"({
    "added_tokens": [],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "decoder": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true},
    "model": {"type": "BPE", "vocab": {}, "merges": []}})");
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    add_to_model(file, to_utf8(printable ? byte : next_stand_in++));
  }
  add_merge(file, "h", "i");
  add_merge(file, "Ġ", "hi");
  add_merge(file, "Ċ", "Ċ");
  add_merge(file, "<", "<");
  return file;
}

Json sentencepiece_file() {
  Json file = Json::parse(R"({
    "added_tokens": [],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "byte_fallback": true, "vocab": {}, "merges": []}})");
  for (int byte = 0; byte < 256; ++byte) add_to_model(file, fmt::format("<0x{:02X}>", byte));
  for (const char* letter : {"▁", "h", "i", "<", ">", "s"}) add_to_model(file, letter);
  add_merge(file, "h", "i");
  add_merge(file, "▁", "hi");
  return file;
}

Json legacy_sentencepiece_file() {
  Json file = sentencepiece_file();
  file["pre_tokenizer"] = nullptr;
  file["normalizer"] = Json::parse(R"({"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]})");
  return file;
}

TokenId add_token(Json& file, const std::string& spelling, const Json& flags) {
  const auto id = static_cast<TokenId>(file["model"]["vocab"].size() + file["added_tokens"].size());
  Json token = {{"id", id},        {"content", spelling}, {"special", true},     {"normalized", false},
                {"lstrip", false}, {"rstrip", false},     {"single_word", false}};
  token.update(flags);
  file["added_tokens"].push_back(token);
  return id;
}

}  // namespace ommat::testing
