#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// The C interface of the Rust crate, defined in rust/src/bridge.rs. No pointer may be null, but that of empty bytes.
// Arguments are borrowed for the call, and checked to be UTF-8. No function unwinds.
extern "C" {

struct ommat_tokenizer;
struct ommat_template;
struct ommat_grammars;
struct ommat_grammar;

struct ommat_bytes {
  const char* data;
  std::size_t size;
};

// The result if `ok`, or else the cause of the failure. Either way it goes to ommat_reply_free, once.
struct ommat_reply {
  ommat_bytes bytes;
  bool ok;
};

void ommat_reply_free(ommat_reply reply);

ommat_reply ommat_tokenizer_new(ommat_bytes json, ommat_tokenizer** created);
void ommat_tokenizer_free(ommat_tokenizer* tokenizer);
// These two reply with 32-bit ids, which need not be aligned.
ommat_reply ommat_tokenizer_encode(const ommat_tokenizer* tokenizer, ommat_bytes prompt);
ommat_reply ommat_tokenizer_leading_tokens(const ommat_tokenizer* tokenizer);
ommat_reply ommat_tokenizer_quote(const ommat_tokenizer* tokenizer, ommat_bytes text);
// Negative if there is no such token.
std::int32_t ommat_tokenizer_find(const ommat_tokenizer* tokenizer, ommat_bytes token);
// The bytes live as long as the tokenizer.
ommat_bytes ommat_tokenizer_bytes(const ommat_tokenizer* tokenizer, std::int32_t id);
bool ommat_tokenizer_is_special(const ommat_tokenizer* tokenizer, std::int32_t id);
std::size_t ommat_tokenizer_size(const ommat_tokenizer* tokenizer);

ommat_reply ommat_template_new(ommat_bytes source, ommat_template** created);
void ommat_template_free(ommat_template* chat_template);
ommat_reply ommat_template_render(const ommat_template* chat_template, ommat_bytes context_json);

ommat_reply ommat_grammars_new(const ommat_tokenizer* tokenizer, const std::int32_t* end_tokens, std::size_t count,
                               ommat_grammars** created);
void ommat_grammars_free(ommat_grammars* grammars);
ommat_reply ommat_grammar_new(const ommat_grammars* grammars, ommat_bytes lark, ommat_grammar** created);
ommat_reply ommat_grammar_copy(const ommat_grammar* grammar, ommat_grammar** created);
void ommat_grammar_free(ommat_grammar* grammar);
// Replies with a bit for each id, lowest first. End tokens have none set: the bit past the vocabulary stands for them.
ommat_reply ommat_grammar_allowed(ommat_grammar* grammar);
ommat_reply ommat_grammar_accept(ommat_grammar* grammar, std::int32_t id);
// Replies with bytes, which may start or end inside a character.
ommat_reply ommat_grammar_forced(const ommat_grammar* grammar);
}

namespace ommat::bridge {

inline ommat_bytes lend(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view view(ommat_bytes bytes) { return {bytes.data, bytes.size}; }

class Reply {
 public:
  explicit Reply(ommat_reply reply) : reply_(reply) {}
  ~Reply() { ommat_reply_free(reply_); }
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  [[nodiscard]] bool ok() const { return reply_.ok; }
  [[nodiscard]] std::string_view bytes() const { return view(reply_.bytes); }

 private:
  ommat_reply reply_;
};

}  // namespace ommat::bridge
