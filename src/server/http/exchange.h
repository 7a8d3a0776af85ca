#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "server/http/http_error.h"

namespace ommat {

using ReplyHeaders = std::vector<std::pair<std::string, std::string>>;

// Takes a body that is too large to hold, piece by piece. Both calls may throw an HttpError.
class BodySink {
 public:
  virtual ~BodySink() = default;

  virtual void check_size(std::uint64_t bytes) const = 0;
  virtual void add(std::string_view piece) = 0;
};

// An HTTP request, read whole.
struct Incoming {
  using Fields = std::map<std::string, std::string, std::less<>>;

  std::string method;
  std::string path;
  Fields query;    // percent-decoded
  Fields headers;  // names in lower case
  std::string body;
  std::shared_ptr<BodySink> sink;  // if there is one, it has had the body

  // Empty if absent.
  [[nodiscard]] std::string_view header(std::string_view lower_case_name) const {
    const auto found = headers.find(lower_case_name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

// The response to one request. Any thread may call it, no call blocks, and calls after the end or after the client has
// left do nothing. Dropping it unanswered sends a 500.
class Reply {
 public:
  virtual ~Reply() = default;

  // Sets headers for whichever answer follows, replacing any of the same name.
  virtual void set_headers(const ReplyHeaders& headers) = 0;

  virtual void send(int status, std::string content_type, std::string body) = 0;
  void send_json(std::string json) { send(200, "application/json", std::move(json)); }
  virtual void send_error(const HttpError& error) { send(error.status, "application/json", error_body(error)); }

  // A 200 with the file's content. The transport reads it only as fast as the client does.
  virtual void send_file(std::string content_type, const SharedSource& file) {
    send(200, std::move(content_type), std::string(as_text(file->read_all())));
  }

  // A 200 with text/event-stream. Each write is whole events. In a silence the transport adds keep-alives itself.
  virtual void begin_stream() = 0;
  virtual void write(std::string events) = 0;
  virtual void end_stream() = 0;

  // Stopped when the client leaves before the end, or is dropped for reading too slowly.
  [[nodiscard]] virtual std::stop_token client_gone() const = 0;

  // A route whose errors have another shape replaces it, before another thread has the reply.
  std::string (*error_body)(const HttpError& error) = openai_error_body;
};

}  // namespace ommat
