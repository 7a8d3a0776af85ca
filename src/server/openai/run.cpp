#include "server/openai/run.h"

#include <algorithm>
#include <utility>

#include "media/document/document.h"

namespace ommat::openai {
namespace {

constexpr std::size_t kBookkeepingBytes = 2 * kKiB;

// A file that several responses share counts in each, since any of them may be the last to hold it.
std::size_t bytes_of(const Message& message) {
  std::size_t bytes = sizeof(Message) + message.tool_call_id.size() + message.name.size() + message.reasoning.size();
  for (const Part& part : message.parts) {
    bytes += sizeof(Part);
    if (const auto* picture = std::get_if<Picture>(&part)) {
      bytes += picture->name.size() + picture->url.size() +
               (picture->file ? picture->file->capacity() : picture_bytes(*picture));
    } else if (const auto* pixels = std::get_if<Pixels>(&part)) {
      bytes += pixels->name.size() + pixels->image->pixels.capacity();
    } else if (const auto* video = std::get_if<Video>(&part)) {
      bytes += video->name.size() + video->url.size() + (video->file ? video->file->size() : 0);
    } else if (const auto* audio = std::get_if<Audio>(&part)) {
      bytes += audio->name.size() + audio->file->capacity();
    } else {
      bytes += std::get<std::string>(part).size();
    }
  }
  for (const ToolCall& call : message.tool_calls) {
    bytes += sizeof(ToolCall) + call.id.size() + call.name.size() + call.arguments.size();
  }
  return bytes;
}

// For a client that asked again while its first request was being validated.
HttpError not_started() {
  return unavailable("stream_not_started", "the first request with this stream key was refused; send it again");
}

bool is_present(const std::shared_ptr<Reply>& reply) { return reply && !reply->client_gone().stop_requested(); }

}  // namespace

Run::Run(Plan plan, std::unique_ptr<Writer> writer, std::shared_ptr<Reply> client)
    : plan_(std::move(plan)),
      writer_(std::move(writer)),
      log_({.kept = plan_.mode != Mode::foreground, .with_ids = plan_.mode == Mode::resumable}),
      client_(std::move(client)) {
  for (const Message& message : plan_.conversation) conversation_bytes_ += bytes_of(message);
  if (plan_.stream || plan_.mode == Mode::background) writer_->stream_to(log_);
  if (plan_.mode == Mode::resumable) return;
  // Stopping the work may destroy this run, and the callback with it, so the callback works on a copy.
  stop_with_client_.emplace(client_->client_gone(), [stop = stop_] { std::stop_source(stop).request_stop(); });
}

OnAdmitted Run::on_admitted() {
  const std::shared_ptr<Run> pending(this, [self = shared_from_this()](Run* run) { run->refuse(); });
  return [pending](const Admitted& admitted) -> EventSink {
    pending->admit(admitted);
    return [self = pending->shared_from_this()](const Event& event) { self->take(event); };
  };
}

void Run::advance(const std::function<void()>& step) noexcept {
  std::unique_lock lock(mutex_);
  if (state_ == State::finished || state_ == State::failed) return;
  try {
    try {
      step();
      log_.flush();
    } catch (const std::exception& thrown) {
      if (writer_) fail(to_http_error(thrown), /*was_cancelled=*/false);
    }
  } catch (...) {
    // There is not even memory to format the error. A reply that is dropped sends its own.
    state_ = State::failed;
    client_.reset();
    log_ = EventLog({});
    if (const auto store = plan_.store.lock()) store->erase(plan_.key, *this);
  }
  const bool has_failed = state_ == State::failed;
  lock.unlock();
  if (has_failed) stop_.request_stop();
}

void Run::admit(const Admitted& admitted) {
  if (plan_.mode == Mode::background) stop_with_client_.reset();
  advance([&] {
    reserve_store_space();
    state_ = State::running;
    if (plan_.stream) log_.follow(std::exchange(client_, nullptr), 0);
    for (auto& [reply, skipped] : std::exchange(early_followers_, {})) log_.follow(std::move(reply), skipped);
    writer_->begin(admitted);
    if (client_ && plan_.mode == Mode::background) {
      std::exchange(client_, nullptr)->send_json(writer_->object());
    }
  });
}

void Run::refuse() {
  advance([&] {
    if (state_ != State::waiting) return;
    client_.reset();  // the gateway tells it why
    fail(not_started(), /*was_cancelled=*/false);
  });
}

void Run::take(const Event& event) {
  advance([&] {
    if (const auto* error = std::get_if<Error>(&event)) {
      return fail(to_http_error(*error), error->fault() == Fault::cancelled && stop_.stop_requested());
    }
    writer_->add(event);
    if (std::holds_alternative<Finished>(event)) return end(State::finished);
    reserve_store_space();
  });
}

void Run::reserve_store_space() {
  const auto store = plan_.store.lock();
  if (store && !store->resize(plan_.key, *this, size())) throw store->full();
}

void Run::fail(const HttpError& error, bool was_cancelled) {
  if (state_ == State::waiting) {
    if (const auto store = plan_.store.lock()) store->erase(plan_.key, *this);
    for (const auto& [reply, skipped] : std::exchange(early_followers_, {})) reply->send_error(error);
  } else {
    writer_->fail(error, was_cancelled);
  }
  if (client_) std::exchange(client_, nullptr)->send_error(error);
  end(State::failed);
}

void Run::end(State state) {
  object_ = writer_->object();
  if (state == State::finished) {
    conversation_bytes_ += bytes_of(plan_.conversation.emplace_back(writer_->turn()));
  } else {
    plan_.conversation = {};
    conversation_bytes_ = 0;
  }
  items_ = writer_->items();
  for (const auto& [id, item] : items_) conversation_bytes_ += id.size() + bytes_of(item);
  if (client_) std::exchange(client_, nullptr)->send_json(object_);
  object_.shrink_to_fit();
  state_ = state;
  writer_.reset();
  log_.close();
  if (const auto store = plan_.store.lock()) store->settle(plan_.key, *this, size(), Clock::now());
}

void Run::follow(std::shared_ptr<Reply> reply, std::size_t skipped) {
  const std::scoped_lock lock(mutex_);
  alone_since_.reset();
  if (state_ == State::waiting) {
    early_followers_.emplace_back(std::move(reply), skipped);
  } else if (log_.count() == 0) {
    throw not_started();
  } else {
    log_.follow(std::move(reply), skipped);
  }
}

void Run::cancel() {
  advance([&] { fail({400, "cancelled", "the request was cancelled; send a new one"}, /*was_cancelled=*/true); });
}

void Run::forget() {
  if (const auto store = plan_.store.lock()) store->erase(plan_.key, *this);
  cancel();
}

bool Run::is_abandoned(Instant now) {
  const std::scoped_lock lock(mutex_);
  if (plan_.mode != Mode::resumable || !writer_) return false;
  const auto is_waiting = [](const auto& follower) { return is_present(follower.first); };
  if (is_present(client_) || log_.is_followed() || std::ranges::any_of(early_followers_, is_waiting)) return false;
  if (!alone_since_) alone_since_ = now;
  return now - *alone_since_ >= kStreamGrace;
}

std::string Run::object() const {
  const std::scoped_lock lock(mutex_);
  return writer_ ? writer_->object() : object_;
}

std::size_t Run::bytes() const {
  const std::scoped_lock lock(mutex_);
  return size();
}

std::size_t Run::size() const {
  return kBookkeepingBytes + conversation_bytes_ + log_.bytes() + (writer_ ? writer_->bytes() : object_.size());
}

std::optional<std::vector<Message>> Run::conversation() const {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::finished) return std::nullopt;
  return plan_.conversation;
}

std::optional<Message> Run::item(std::string_view id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = items_.find(id);
  return found == items_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ommat::openai
