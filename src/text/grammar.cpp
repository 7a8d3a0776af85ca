#include "text/grammar.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/unicode.h"
#include "text/bridge.h"

namespace ommat {

using bridge::Reply;

class Grammar::Matcher final : public Constraint {
 public:
  explicit Matcher(const Grammar& grammar)
      : tokenizer_(*grammar.tokenizer_), vocabulary_size_(grammar.vocabulary_size_), end_tokens_(grammar.end_tokens_) {
    ommat_grammar* created = nullptr;
    check(Reply(ommat_grammar_copy(grammar.start_.get(), &created)));
    state_.reset(created);
  }

  void mask(std::span<float> logits) override {
    const Reply reply(ommat_grammar_allowed(state_.get()));
    check(reply);
    const auto is_set = [bits = reply.bytes()](std::size_t bit) {
      return (static_cast<unsigned char>(bits[bit / 8]) >> (bit % 8) & 1) != 0;
    };
    std::vector<std::pair<std::size_t, float>> ends;
    for (const std::size_t id : end_tokens_) {
      if (is_set(vocabulary_size_) && id < logits.size()) ends.emplace_back(id, logits[id]);
    }
    for (std::size_t id = 0; id < logits.size(); ++id) {
      if (id >= vocabulary_size_ || !is_set(id)) logits[id] = -std::numeric_limits<float>::infinity();
    }
    for (const auto& [id, logit] : ends) logits[id] = logit;
  }

  // An end token is no part of the text, so an answer that ignores it goes on from where it was.
  void accept(TokenId token) override {
    if (std::ranges::count(end_tokens_, token) == 0) check(Reply(ommat_grammar_accept(state_.get(), token)));
  }

  // As the tokenizer would split the forced text, since that is how the model has learnt to write it.
  std::vector<TokenId> forced() override {
    const Reply reply(ommat_grammar_forced(state_.get()));
    std::string_view text = reply.bytes();
    if (!reply.ok() || text.empty()) return {};
    std::vector<TokenId> tokens;
    // A character may have been cut, and some tokenizers put a space before any text.
    for (const TokenId token : tokenizer_.encode(tokenizer_.quote(repair_utf8(text)))) {
      const std::string_view bytes = tokenizer_.bytes(token);
      if (tokens.empty() && bytes == " " && !text.starts_with(' ')) continue;
      if (!text.starts_with(bytes)) break;
      text.remove_prefix(bytes.size());
      tokens.push_back(token);
    }
    return tokens;
  }

 private:
  static void check(const Reply& reply) {
    if (!reply.ok()) throw bad_input("the answer cannot be kept to its schema ({:.300}); simplify it", reply.bytes());
  }

  std::unique_ptr<ommat_grammar, void (*)(ommat_grammar*)> state_{nullptr, ommat_grammar_free};
  const Tokenizer& tokenizer_;
  std::size_t vocabulary_size_;
  std::vector<TokenId> end_tokens_;
};

std::unique_ptr<Constraint> Grammar::start() const { return std::make_unique<Matcher>(*this); }

Grammars::Grammars(const Tokenizer& tokenizer, std::vector<TokenId> end_tokens)
    : tokenizer_(tokenizer), end_tokens_(std::move(end_tokens)) {}

Grammar Grammars::json_schema(std::string_view schema) const {
  constexpr std::string_view kName = "the JSON schema";
  // Many models start an answer with a space, which the engine drops.
  return compile("start: \" \"? " + schema_to_lark(parse_schema(schema, kName), kName), kName);
}

Grammar Grammars::lark(std::string_view source) const { return compile(source, "the grammar of the tools or schema"); }

const ommat_grammars* Grammars::compiler() const {
  const std::scoped_lock lock(mutex_);
  if (compiler_) return compiler_.get();
  if (end_tokens_.empty()) {
    throw bad_input("the model has no end token, which a schema or a tool call needs; set eos_token_id in its config");
  }
  ommat_grammars* created = nullptr;
  const Reply reply(ommat_grammars_new(tokenizer_.handle_.get(), end_tokens_.data(), end_tokens_.size(), &created));
  if (!reply.ok()) {
    throw bad_input("{}: cannot be used with a grammar ({:.300}); use another model", tokenizer_.name_, reply.bytes());
  }
  compiler_.reset(created, ommat_grammars_free);
  return created;
}

Grammar Grammars::compile(std::string_view source, std::string_view name) const {
  if (source.size() > kMaxGrammarBytes) {
    throw bad_input("{}: is {}, over the limit of {}; make it smaller", name, format_size(source.size()),
                    format_size(kMaxGrammarBytes));
  }
  ommat_grammar* created = nullptr;
  const Reply reply(ommat_grammar_new(compiler(), bridge::lend(source), &created));
  if (!reply.ok()) throw bad_input("{}: cannot be enforced ({:.300}); fix or simplify it", name, reply.bytes());
  Grammar grammar;
  grammar.start_.reset(created, ommat_grammar_free);
  grammar.tokenizer_ = &tokenizer_;
  grammar.vocabulary_size_ = tokenizer_.size();
  grammar.end_tokens_ = end_tokens_;
  return grammar;
}

}  // namespace ommat
