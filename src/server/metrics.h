#pragma once

#include <memory>
#include <string>

#include "base/backend.h"
#include "server/http/http_server.h"

namespace ommat {

// What /metrics shows. Any thread may call it. No label holds a client's text, a key or a key's name.
class Metrics {
 public:
  // What is measured only when it is asked for.
  struct Snapshot {
    BackendStats backend;
    std::size_t in_flight = 0;
    std::size_t open_connections = 0;
    std::uint64_t body_bytes = 0;
  };

  enum class Outcome { completed, cancelled, failed };

  Metrics();
  ~Metrics();

  void count_served(const RequestRecord& served);
  void count_first_token(Lane lane, Duration waited);
  void count_completion_tokens(std::size_t tokens);
  void count_prompt(const Usage& usage);
  void count_queue_time(Lane lane, Duration waited);
  void count_end(Lane lane, Outcome outcome, Duration took);

  // In Prometheus's text format.
  [[nodiscard]] std::string text(const Snapshot& snapshot) const;

 private:
  struct Families;

  std::unique_ptr<Families> families_;
};

}  // namespace ommat
