#include "server/backend_gateway.h"

#include <algorithm>
#include <optional>

#include "admission/prompt_too_long.h"
#include "base/hash.h"
#include "policy/request_check.h"
#include "server/downloads.h"
#include "server/log.h"

namespace ommat {
namespace {

// Far past any context, and small enough that no sum of reservations overflows.
constexpr std::size_t kMaxCountedTokens = std::size_t{1} << 32;

// Requests that are embedded at once, and so can share a batch.
constexpr std::size_t kEmbeddingThreads = 16;

// Empty stays empty for the one caller of a server without keys, so an upstream is sent no salt that it may not know.
std::string salt_for(const Caller& caller, const std::string& own_salt) {
  if (caller.name.empty() && own_salt.empty()) return "";
  return Hasher().add_field(caller.name).add_field(own_salt).hex();
}

bool has_video(const Request& request) {
  return std::ranges::any_of(request.messages, [](const Message& message) {
    return std::ranges::any_of(message.parts, [](const Part& part) { return std::holds_alternative<Video>(part); });
  });
}

// Passes a stop on. It copies the source, since the stop may end the job that owns this.
struct ForwardStop {
  void operator()() const { std::stop_source(target).request_stop(); }

  std::stop_source target;
};

}  // namespace

// One request in flight. Only one thread has it at a time.
class BackendGateway::Job : public std::enable_shared_from_this<Job> {
 public:
  Job(BackendGateway& gateway, const Exchange& exchange, Request request, std::stop_token stop, OnAdmitted on_admitted,
      OnEmbedded on_embedded = {}, OnCounted on_counted = {})
      : gateway_(gateway),
        caller_(exchange.caller),
        reply_(exchange.reply),
        request_(std::move(request)),
        lane_(request_.lane),
        on_admitted_(std::move(on_admitted)),
        on_embedded_(std::move(on_embedded)),
        on_counted_(std::move(on_counted)),
        downloaded_(gateway.bodies_, caller_.name),
        on_stop_(std::move(stop), ForwardStop{stop_}),
        on_closing_(gateway.closing_.get_token(), ForwardStop{stop_}) {
    ++gateway_.in_flight_;
  }

  // Runs a stage. What it throws is the request's refusal.
  void attempt(void (Job::*stage)()) {
    try {
      if (stop_.stop_requested()) throw cancelled();
      (this->*stage)();
    } catch (const std::exception& thrown) {
      ticket_.reset();
      on_admitted_ = nullptr;
      release(/*used_tokens=*/0);
      gateway_.quotas_.describe(caller_, *reply_);
      reply_->send_error(gateway_.closing_.stop_requested() ? shutting_down() : to_http_error(thrown));
      --gateway_.in_flight_;
    }
  }

  void begin() {
    request_.tenant = caller_.name;
    request_.cache_salt = salt_for(caller_, request_.cache_salt);
    to_download_ = media_to_download(request_, gateway_.config_.downloads);
    // A video's headers may take long to read, so that too is kept off the routes' threads.
    if (to_download_.empty() && !has_video(request_)) return admit();

    gateway_.queue_.check(lane_, caller_.name);
    gateway_.quotas_.refuse_early_if_over_limit(caller_, least_tokens());
    slot_.emplace(gateway_.download_queue_, lane_, caller_.name);
    continue_on(gateway_.downloaders_, &Job::fetch);
  }

 private:
  void continue_on(WorkerPool& pool, void (Job::*stage)()) {
    pool.post([self = shared_from_this(), stage] { self->attempt(stage); }, lane_, caller_.name, prompt_tokens_);
  }

  // What the request will cost at the least, whatever its files turn out to be.
  [[nodiscard]] std::size_t least_tokens() const {
    const std::size_t answer = std::min(request_.max_tokens.value_or(1), kMaxCountedTokens);
    return std::min(1 + answer * request_.choices, gateway_.backend_->context_length());
  }

  void fetch() {
    download(to_download_, gateway_.config_.downloads, downloaded_, stop_.get_token());
    slot_.reset();
    admit();
  }

  void admit_to_embed() {
    prompt_tokens_ = gateway_.embedder_->count_tokens(request_.messages.front().parts);
    slot_.emplace(gateway_.queue_, lane_, caller_.name);
    reservation_ = gateway_.quotas_.reserve(caller_, prompt_tokens_, *reply_);
    continue_on(gateway_.embedders_, &Job::embed);
  }

  void embed() {
    std::vector<Embedding> vectors;
    try {
      vectors = gateway_.embedder_->embed(request_.messages.front().parts, lane_, stop_.get_token());
    } catch (Error& error) {
      if (error.fault() != Fault::bad_input) fail(error);
      throw;
    }
    release(prompt_tokens_);
    gateway_.metrics_.count_prompt({.prompt_tokens = prompt_tokens_});
    gateway_.metrics_.count_end(lane_, Metrics::Outcome::completed, Clock::now() - arrival_);
    on_embedded_(vectors, prompt_tokens_);
    --gateway_.in_flight_;
  }

  void count() {
    try {
      prompt_tokens_ = gateway_.backend_->validate(std::move(request_))->prompt_tokens();
    } catch (const PromptTooLong& error) {
      prompt_tokens_ = error.tokens();
    }
    gateway_.quotas_.reserve(caller_, 0, *reply_);
    release(/*used_tokens=*/0);
    on_counted_(prompt_tokens_);
    --gateway_.in_flight_;
  }

  // Clients ask for as many tokens as the context holds, or more, to mean "no limit". The context is then the cap.
  std::unique_ptr<Ticket> validate() {
    if (!request_.max_tokens) return gateway_.backend_->validate(std::move(request_));
    Request request = std::move(request_);
    try {
      return gateway_.backend_->validate(request);
    } catch (const PromptTooLong&) {
      throw;
    } catch (const Error& error) {
      if (error.fault() != Fault::context_exceeded) throw;
    }
    request.max_tokens.reset();
    return gateway_.backend_->validate(std::move(request));
  }

  void admit() {
    if (on_embedded_) return admit_to_embed();
    if (on_counted_) return count();
    const bool decodes = media_count(request_) > 0;
    const bool capped = request_.max_tokens.has_value();
    const std::size_t choices = std::max<std::size_t>(request_.choices, 1);
    ticket_ = validate();
    prompt_tokens_ = ticket_->prompt_tokens();
    max_tokens_ = std::min(ticket_->max_tokens(), kMaxCountedTokens);
    const std::size_t before_answers = prompt_tokens_ + ticket_->max_reasoning_tokens() * choices;
    if (!capped) {
      const std::uint64_t limit = gateway_.quotas_.limits_of(caller_).tokens;
      const std::uint64_t share = (limit - std::min<std::uint64_t>(limit, before_answers)) / choices;
      max_tokens_ = std::min<std::uint64_t>(
          {max_tokens_, gateway_.config_.default_max_tokens, std::max<std::uint64_t>(share, 1)});
    }
    slot_.emplace(gateway_.queue_, lane_, caller_.name);
    reservation_ = gateway_.quotas_.reserve(caller_, before_answers + max_tokens_ * choices, *reply_);
    if (!decodes) return start();
    continue_on(lane_ == Lane::bulk ? gateway_.bulk_decoders_ : gateway_.decoders_, &Job::start);
  }

  void start() {
    ticket_->load(stop_.get_token());
    sink_ = on_admitted_({prompt_tokens_, max_tokens_});
    EventSink sink = [self = shared_from_this()](Event event) { self->receive(std::move(event)); };
    on_admitted_ = nullptr;
    reply_.reset();
    // From here on, the job is the backend thread's.
    const std::unique_ptr<Ticket> ticket = std::move(ticket_);
    ticket->start(max_tokens_, std::move(sink), stop_.get_token());
  }

  // Quotas and metrics are updated before the last event is passed on, so that the client's next request sees them.
  void receive(Event event) {
    const auto* finished = std::get_if<Finished>(&event);
    auto* error = std::get_if<Error>(&event);
    const bool last = finished != nullptr || error != nullptr;
    if (error == nullptr && !std::exchange(answering_, true)) {
      slot_.reset();
      gateway_.metrics_.count_first_token(lane_, Clock::now() - arrival_);
    }
    if (std::holds_alternative<Delta>(event)) {
      ++deltas_;
      gateway_.metrics_.count_completion_tokens(1);
    }
    if (finished != nullptr) complete(*finished);
    if (error != nullptr) fail(*error);
    sink_(std::move(event));
    if (!last) return;
    sink_ = nullptr;
    --gateway_.in_flight_;
  }

  void complete(const Finished& finished) {
    const Usage& usage = finished.usage;
    release(std::min(usage.prompt_tokens, kMaxCountedTokens) + std::min(usage.completion_tokens, kMaxCountedTokens));
    Metrics& metrics = gateway_.metrics_;
    metrics.count_prompt(usage);
    metrics.count_completion_tokens(usage.completion_tokens - std::min(usage.completion_tokens, deltas_));
    metrics.count_queue_time(lane_, finished.timings.queue);
    metrics.count_end(lane_, Metrics::Outcome::completed, Clock::now() - arrival_);
  }

  void fail(Error& error) {
    const bool was_cancelled = error.fault() == Fault::cancelled;
    // A client that leaves just before the first token has still cost the prompt.
    release(was_cancelled || answering_ ? prompt_tokens_ + deltas_ : 0);
    if (answering_) gateway_.metrics_.count_prompt({.prompt_tokens = prompt_tokens_});
    gateway_.metrics_.count_end(lane_, was_cancelled ? Metrics::Outcome::cancelled : Metrics::Outcome::failed,
                                Clock::now() - arrival_);
    if (error.fault() == Fault::failure) log_line(fmt::format("a generation failed: {:?}", error.what()));
    if (was_cancelled && gateway_.closing_.stop_requested()) error = Error(Fault::overloaded, shutting_down().message);
  }

  void release(std::uint64_t used_tokens) {
    slot_.reset();
    downloaded_.release();
    if (reservation_) gateway_.quotas_.settle(*reservation_, used_tokens);
    reservation_.reset();
  }

  BackendGateway& gateway_;
  Instant arrival_ = Clock::now();
  Caller caller_;
  std::shared_ptr<Reply> reply_;
  Request request_;
  Lane lane_;
  OnAdmitted on_admitted_;
  OnEmbedded on_embedded_;  // in its place, for a request to embed
  OnCounted on_counted_;    // or for one whose tokens are only counted
  std::vector<Part*> to_download_;
  ByteBudget::Lease downloaded_;
  std::optional<QueueLimit::Slot> slot_;
  std::unique_ptr<Ticket> ticket_;
  std::size_t prompt_tokens_ = 0;
  std::size_t max_tokens_ = 0;
  std::optional<RateLimiter::Id> reservation_;
  EventSink sink_;
  bool answering_ = false;
  std::size_t deltas_ = 0;
  std::stop_source stop_;
  std::stop_callback<ForwardStop> on_stop_;
  std::stop_callback<ForwardStop> on_closing_;
};

BackendGateway::BackendGateway(std::unique_ptr<Backend> backend, std::unique_ptr<Embedder> embedder,
                               const ServerConfig& config, Quotas& quotas, Metrics& metrics, ByteBudget& bodies)
    : config_(config),
      quotas_(quotas),
      metrics_(metrics),
      bodies_(bodies),
      model_name_(backend->model_name()),
      download_queue_(config.max_queue, config.keys.size()),
      queue_(config.max_queue, config.keys.size()),
      backend_(std::move(backend)),
      embedder_(std::move(embedder)),
      embedders_(embedder_ ? kEmbeddingThreads : 0),
      decoders_(config.max_decodes),
      bulk_decoders_(config.max_decodes),
      downloaders_(config.downloads.at_once) {}

BackendGateway::~BackendGateway() { cancel_all(); }

void BackendGateway::count(const Exchange& exchange) { quotas_.reserve(exchange.caller, 0, *exchange.reply); }

void BackendGateway::submit(const Exchange& exchange, Request request, std::stop_token stop, OnAdmitted on_admitted) {
  std::make_shared<Job>(*this, exchange, std::move(request), std::move(stop), std::move(on_admitted))
      ->attempt(&Job::begin);
}

void BackendGateway::count_tokens(const Exchange& exchange, Request request, OnCounted on_counted) {
  std::make_shared<Job>(*this, exchange, std::move(request), exchange.reply->client_gone(), nullptr, nullptr,
                        std::move(on_counted))
      ->attempt(&Job::begin);
}

void BackendGateway::embed(const Exchange& exchange, Request request, OnEmbedded on_embedded) {
  std::make_shared<Job>(*this, exchange, std::move(request), exchange.reply->client_gone(), nullptr,
                        std::move(on_embedded))
      ->attempt(&Job::begin);
}

}  // namespace ommat
