#include "text/tokenizer.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "text/bridge.h"

namespace ommat {
namespace {

using bridge::lend;
using bridge::Reply;

ommat_tokenizer* load(std::string_view json, std::string_view name) {
  ommat_tokenizer* created = nullptr;
  const Reply reply(ommat_tokenizer_new(lend(without_bom(json)), &created));
  if (!reply.ok()) {
    throw bad_input("{}: cannot be read as a tokenizer ({:.300}); get a new copy, or use another model", name,
                    reply.bytes());
  }
  return created;
}

std::string_view result_of(const Reply& reply, std::string_view name) {
  if (!reply.ok()) throw bad_input("{}: cannot tokenize the text ({}); give it as valid UTF-8", name, reply.bytes());
  return reply.bytes();
}

std::vector<TokenId> to_ids(std::string_view bytes) {
  std::vector<TokenId> ids(bytes.size() / sizeof(TokenId));
  std::ranges::copy(bytes, reinterpret_cast<char*>(ids.data()));
  return ids;
}

}  // namespace

Tokenizer::Tokenizer(std::string_view tokenizer_json, std::string_view name)
    : name_(name),
      handle_(load(tokenizer_json, name), ommat_tokenizer_free),
      leading_tokens_(to_ids(result_of(Reply(ommat_tokenizer_leading_tokens(handle_.get())), name))) {}

std::vector<TokenId> Tokenizer::encode(std::string_view prompt) const {
  return to_ids(result_of(Reply(ommat_tokenizer_encode(handle_.get(), lend(prompt))), name_));
}

std::string Tokenizer::quote(std::string_view users_text) const {
  return std::string(result_of(Reply(ommat_tokenizer_quote(handle_.get(), lend(users_text))), name_));
}

std::optional<TokenId> Tokenizer::find(std::string_view token) const {
  const TokenId id = ommat_tokenizer_find(handle_.get(), lend(token));
  if (id < 0) return std::nullopt;
  return id;
}

std::string_view Tokenizer::bytes(TokenId id) const { return bridge::view(ommat_tokenizer_bytes(handle_.get(), id)); }

bool Tokenizer::is_special(TokenId id) const { return ommat_tokenizer_is_special(handle_.get(), id); }

std::size_t Tokenizer::size() const { return ommat_tokenizer_size(handle_.get()); }

}  // namespace ommat
