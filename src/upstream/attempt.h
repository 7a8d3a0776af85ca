#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>

#include "admission/memory_budget.h"
#include "base/events.h"
#include "base/hash.h"
#include "policy/event_stream.h"
#include "upstream/chunk_reader.h"
#include "upstream/endpoint.h"

namespace ommat::upstream {

// A validated request, with its media rendered, that is ready to be sent upstream.
struct PreparedRequest {
  Reservation memory;  // for the rendered media and the body
  Request request;
  std::string model;
  std::size_t prompt_tokens = 0;
  std::optional<std::size_t> max_tokens;
  Fingerprint affinity{};
  EventSink sink;
};

struct Outcome {
  Event last;                // Finished or an Error
  bool has_emitted = false;  // the sink has had events, which a retry would repeat
  bool is_transient = false;
  bool server_down = false;
  bool is_rate_limited = false;
  std::chrono::milliseconds retry_after{};
};

// One attempt at a request on one server, over as many connections as resuming takes.
class Attempt {
 public:
  Attempt(HttpClient& client, Endpoint& server, const PreparedRequest& prepared, std::stop_token stop);

  // Sends the request's sink every event but the last. It does not throw.
  Outcome run();

  // Tells a server that waits for a resume that none will come. It does not throw.
  void abandon();

 private:
  [[nodiscard]] Json wanted_fields() const;
  void set_body();
  void accept();
  bool renegotiate(const HttpResponse& response);
  Outcome follow();
  void take(ByteView piece);
  Outcome refused(const HttpResponse& response);
  [[nodiscard]] Outcome ended(const std::string& cause) const;

  HttpClient& client_;
  Endpoint& server_;
  const PreparedRequest& prepared_;
  std::stop_token stop_;
  std::string stream_key_;
  Vendor vendor_ = Vendor::other;
  std::optional<NegotiatedFields> fields_;
  HttpRequest post_;
  EventStreamParser parser_;
  ChunkReader reader_;
  std::optional<std::uint64_t> last_number_;
  int resumes_without_progress_ = 0;
  bool answered_ = false;  // with a 200
  bool may_be_generating_ = true;
  bool done_ = false;
};

}  // namespace ommat::upstream
