#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"

namespace ommat::upstream {

// What a server said when it turned a request down.
struct ErrorDetail {
  std::string message;
  std::string param;  // the field, if it names one apart from the message
};

// The optional fields that one server is known to refuse. Any thread may use it.
class RefusedFields {
 public:
  using Keys = std::set<std::string>;

  [[nodiscard]] Keys keys() const;
  void add(const Keys& keys);

 private:
  mutable std::mutex mutex_;
  Keys keys_;
};

// One request's fields, apart from its messages, as they are negotiated with a server. A field without which the answer
// would be wrong, such as a stop string or a schema, is never given up. Nor is one of the user's `extra` fields.
class NegotiatedFields {
 public:
  // With `implicit_logprobs`, log-probabilities are asked for only to score choices.
  NegotiatedFields(Json fields, const Json& extra, bool implicit_logprobs, RefusedFields& refused);

  // With the extra ones.
  [[nodiscard]] Json fields() const;

  // Drops or changes the field that was rejected. False if it names none that may be.
  bool relax_for(const ErrorDetail& error);

  // For when the server has accepted the fields. Only then are later requests relaxed likewise, so that one bad request
  // teaches nothing. Returns what to tell the user, as clauses that follow the server's name.
  std::vector<std::string> confirm();

  struct Rule;

 private:
  [[nodiscard]] bool may_relax(const Rule& rule) const;
  [[nodiscard]] std::string key_of(const Rule& rule) const;
  void relax(const Rule& rule);
  void relax_known();

  Json fields_;
  const Json& extra_;
  bool implicit_logprobs_;
  RefusedFields& refused_;
  RefusedFields::Keys learnt_;
  std::set<const Rule*> relaxed_;
};

}  // namespace ommat::upstream
