#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/openai/event_log.h"
#include "server/openai/store.h"
#include "server/openai/writer.h"

namespace ommat::openai {

// One request from its arrival to its last reader: it joins the backend's events, a writer, the clients and the store.
// Any thread may call it.
class Run : public std::enable_shared_from_this<Run> {
 public:
  // What becomes of the work when its client leaves.
  enum class Mode {
    foreground,  // it is cancelled
    background,  // it goes on, once it has been admitted
    resumable,   // it goes on for kStreamGrace, and to its end if a client comes back
  };

  struct Plan {
    Mode mode = Mode::foreground;
    bool stream = false;
    std::weak_ptr<Store> store;  // none, for a run that is not kept
    StoreKey key;
    std::vector<Message> conversation;  // kept for later requests to go on from
  };

  Run(Plan plan, std::unique_ptr<Writer> writer, std::shared_ptr<Reply> client);

  // These two are for Gateway::submit. If the function is dropped without a call, the run counts as refused.
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }
  [[nodiscard]] OnAdmitted on_admitted();

  // Streams all but the first `skipped` events to one more client. Not for a foreground run, which keeps none.
  void follow(std::shared_ptr<Reply> reply, std::size_t skipped);

  // Ends it at once, unless it has ended.
  void cancel();
  // Cancels it, and takes it out of the store.
  void forget();
  // Says whether a resumable run has been seen without a client for all of the grace period.
  [[nodiscard]] bool is_abandoned(Instant now);

  [[nodiscard]] Mode mode() const { return plan_.mode; }
  [[nodiscard]] std::string object() const;
  [[nodiscard]] std::size_t bytes() const;
  // With the answer as its last turn; nothing unless the run has come to its natural end.
  [[nodiscard]] std::optional<std::vector<Message>> conversation() const;
  // One of the output's items, once the run has ended.
  [[nodiscard]] std::optional<Message> item(std::string_view id) const;

 private:
  enum class State { waiting, running, finished, failed };

  void admit(const Admitted& admitted);
  void refuse();
  void take(const Event& event);

  // Takes a step under the lock. One that throws fails the run, and a failed run's work is stopped.
  void advance(const std::function<void()>& step) noexcept;

  // The rest need the lock.
  void reserve_store_space();
  void fail(const HttpError& error, bool was_cancelled);
  void end(State state);
  [[nodiscard]] std::size_t size() const;

  Plan plan_;
  std::stop_source stop_;
  std::optional<std::stop_callback<std::function<void()>>> stop_with_client_;

  mutable std::mutex mutex_;
  State state_ = State::waiting;
  std::unique_ptr<Writer> writer_;  // until the end
  std::string object_;              // from then on
  OutputItems items_;               // likewise
  EventLog log_;
  std::size_t conversation_bytes_ = 0;
  std::shared_ptr<Reply> client_;  // until its answer has begun
  std::vector<std::pair<std::shared_ptr<Reply>, std::size_t>> early_followers_;
  std::optional<Instant> alone_since_;
};

}  // namespace ommat::openai
