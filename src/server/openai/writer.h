#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/events.h"
#include "server/gateway.h"
#include "server/openai/chat_body.h"
#include "server/openai/event_log.h"
#include "server/openai/response_body.h"

namespace ommat::openai {

using OutputItems = std::map<std::string, Message, std::less<>>;

// Writes one request's events as one of the APIs' objects, and as the stream that builds it. It works on the engine's
// thread, so it turns each token into JSON text once, as it comes, and at the end only joins texts.
class Writer {
 public:
  virtual ~Writer() = default;

  // Without a log, which must outlive it, it writes only the object.
  void stream_to(EventLog& log) { log_ = &log; }

  // A cap of 0 is one that is not known.
  virtual void begin(const Admitted& /*admitted*/) {}
  // Any event but an Error.
  virtual void add(const Event& event) = 0;
  virtual void fail(const HttpError& /*error*/, bool /*was_cancelled*/) {}

  // The JSON object as it stands.
  [[nodiscard]] virtual std::string object() const { return {}; }

  // The assistant's turn, for a later request to go on from.
  [[nodiscard]] virtual Message turn() const { return {}; }

  // The output's finished items by their ids, each as a turn that holds it alone, for a later request to refer to.
  [[nodiscard]] virtual OutputItems items() const { return {}; }

  // What it holds, and what ending now would add to the log.
  [[nodiscard]] virtual std::size_t bytes() const { return 0; }

 protected:
  EventLog* log_ = nullptr;
};

std::unique_ptr<Writer> chat_writer(const ChatBody& body, std::string_view model);

// The `usage` of a response, and of a batch.
Json response_usage(const Usage& usage);

std::string new_response_id();
// The id of the response that an output item with this id would belong to.
std::string response_id_of(std::string_view item_id);
std::unique_ptr<Writer> response_writer(const ResponseBody& body, std::string_view id, std::string_view model);

inline std::string_view tier_name(Lane lane) { return lane == Lane::bulk ? "flex" : "default"; }

// Adds a member to the text of a JSON object that has some already. `value` is JSON text too.
inline std::string with_member(std::string object, std::string_view name, std::string_view value) {
  object.pop_back();
  object.append(",\"").append(name).append("\":").append(value).push_back('}');
  return object;
}

// The text of a JSON array that grows.
class ArrayText {
 public:
  void add(std::string_view value) {
    if (value.empty()) return;
    if (!items_.empty()) items_ += ',';
    items_ += value;
  }
  void add(const ArrayText& more) { add(more.items_); }

  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] std::string text() const { return "[" + items_ + "]"; }

 private:
  std::string items_;
};

}  // namespace ommat::openai
