#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"

namespace ommat::upstream {

// What a server said when it turned a request down.
struct Complaint {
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

// One request's fields, apart from its messages, as they are fitted to a server. A field without which the answer
// would be wrong, such as a stop string or a schema, is never given up. Nor is one of the user's `extra` fields.
class FittedFields {
 public:
  // With `owns_logprobs`, log-probabilities are asked for only to score choices.
  FittedFields(Json fields, const Json& extra, bool owns_logprobs, RefusedFields& refused);

  // With the extra ones.
  [[nodiscard]] Json fields() const;

  // Drops or changes the field that is complained of. False if it names none that may be.
  bool yield_to(const Complaint& complaint);

  // For when the server has accepted the fields. Only then are later requests fitted likewise, so that one bad request
  // teaches nothing. Returns what to tell the user, as clauses that follow the server's name.
  std::vector<std::string> confirm();

  struct Rule;

 private:
  [[nodiscard]] bool may_yield(const Rule& rule) const;
  [[nodiscard]] std::string key_of(const Rule& rule) const;
  void yield(const Rule& rule);
  void yield_known();

  Json fields_;
  const Json& extra_;
  bool owns_logprobs_;
  RefusedFields& refused_;
  RefusedFields::Keys learnt_;
  std::set<const Rule*> yielded_;
};

}  // namespace ommat::upstream
