#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/exchange.h"

namespace ommat::openai {

// A stream's events, and the clients that follow it. Its owner does the locking.
class EventLog {
 public:
  struct Options {
    bool kept = false;      // so that a client may join late
    bool with_ids = false;  // id lines, from 1
  };

  explicit EventLog(const Options& options) : options_(options) {}

  // `data` is one line.
  void append(std::string_view data, std::string_view name = {});
  // Sends what was appended in one write, so that a burst of large events does not make a client look slow.
  void flush();
  void close();

  // Sends all but the first `skipped` events: those there are now, and the rest as they come.
  void follow(std::shared_ptr<Reply> reply, std::size_t skipped);

  [[nodiscard]] bool is_followed() const;
  [[nodiscard]] std::size_t count() const { return dropped_ + events_.size(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  struct Follower {
    std::shared_ptr<Reply> reply;
    std::size_t next = 0;

    [[nodiscard]] bool has_left() const { return reply->client_gone().stop_requested(); }
  };

  void catch_up(Follower& follower) const;

  Options options_;
  std::vector<std::string> events_;
  std::vector<Follower> followers_;
  std::size_t dropped_ = 0;  // events that came before events_
  std::size_t bytes_ = 0;
  bool closed_ = false;
};

}  // namespace ommat::openai
