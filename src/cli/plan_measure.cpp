#include <algorithm>
#include <random>

#include "admission/memory_budget.h"
#include "base/answer.h"
#include "base/random.h"
#include "cli/options.h"
#include "cli/plan.h"
#include "journal/runner.h"
#include "reports/text.h"
#include "storage/fetch.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

// A busy server shares each pass over the weights among several answers.
constexpr std::size_t kTrialRequestsAtOnce = 4;
constexpr Size kTrialPictureSize{512, 512};

// Sends copies of one request that share no cache entry, and counts their tokens.
class TrialRunner {
 public:
  TrialRunner(const RateTrial& trial, const std::stop_token& stop) : trial_(trial), stop_(stop) {
    for (const std::string& source : trial.images) {
      auto file = std::make_shared<const Bytes>(fetch(source, kMaxPictureBytes, stop));
      pictures_.push_back({source_name(source), std::move(file), trial.detail});
    }
    backend_ = open_backend(trial.model, {}, stop);
  }

  // Keeps page faults and connection setup out of the timing, and finds whether the model takes pictures.
  void warm_up() {
    uses_noise_ = pictures_.empty();
    try {
      run(1);
    } catch (const Error& error) {
      if (!uses_noise_ || error.fault() != Fault::bad_input) throw;
      print_note(fmt::format("measuring with text alone, as a picture was refused ({})", error.what()));
      uses_noise_ = false;
      run(1);
    }
    used = {};
    requests = 0;
    elapsed = {};
  }

  void run(std::size_t at_once) {
    std::vector<Request> batch(at_once);
    std::ranges::generate(batch, [&] { return next_request(); });
    std::vector<AnswerReader> readers(at_once);
    const Instant started = Clock::now();
    for (std::size_t i = 0; i < at_once; ++i) submit_to (*backend_)(std::move(batch[i]), readers[i].sink(), stop_);
    for (AnswerReader& reader : readers) {
      const Usage usage = reader.read().end.usage;
      used.prompt_tokens += usage.prompt_tokens;
      used.completion_tokens += usage.completion_tokens;
      used.cached_tokens += usage.cached_tokens;
    }
    elapsed += Clock::now() - started;
    requests += at_once;
  }

  [[nodiscard]] std::string subject() const {
    const std::size_t servers = trial_.model.upstreams.size();
    const std::string place = servers == 0   ? count_of(trial_.model.threads, "thread")
                              : servers == 1 ? "the upstream server"
                                             : fmt::format("{} upstream servers together", servers);
    const std::string media = uses_noise_
                                  ? fmt::format("a {}x{} picture", kTrialPictureSize.width, kTrialPictureSize.height)
                              : pictures_.empty() ? "text alone"
                                                  : count_of(pictures_.size(), "picture");
    return fmt::format("{} on {}, asked about {}", backend_->model_name(), place, media);
  }

  Usage used;
  std::size_t requests = 0;
  Duration elapsed{};

 private:
  Request next_request() {
    Request request;
    request.max_tokens = trial_.answer_tokens;
    request.ignore_eos = true;
    request.cache_salt = fmt::format("{:016x}", random_.next());
    std::vector<Part> parts(pictures_.begin(), pictures_.end());
    if (uses_noise_) {
      Image noise(kTrialPictureSize);
      std::ranges::generate(noise.pixels, [&] { return static_cast<std::uint8_t>(random_.next()); });
      parts.emplace_back(Pixels{"the trial's picture", std::make_shared<const Image>(std::move(noise)), trial_.detail});
    }
    parts.emplace_back(trial_.prompt);
    request.messages.push_back({"user", std::move(parts)});
    return request;
  }

  const RateTrial& trial_;
  std::stop_token stop_;
  Random random_{std::random_device()()};  // an upstream's caches outlive this process
  std::vector<Picture> pictures_;
  bool uses_noise_ = false;
  std::unique_ptr<Backend> backend_;
};

}  // namespace

MeasuredRate measure_rate(const RateTrial& trial, const std::stop_token& stop) {
  keep_memory_flat();
  TrialRunner runner(trial, stop);
  runner.warm_up();
  StatusLine status;
  double seconds = 0;
  do {
    status.show(fmt::format("measuring: {} requests in {:.1f} s...", runner.requests, seconds));
    runner.run(kTrialRequestsAtOnce);
    seconds = seconds_in(runner.elapsed);
  } while (seconds < trial.seconds);

  const Usage& used = runner.used;
  const std::size_t tokens = used.prompt_tokens + used.completion_tokens;
  if (tokens == 0) throw failure("the server counted no tokens, so its rate is unknown; give --tokens-per-second");
  return {.tokens_per_second = {static_cast<std::uint64_t>(static_cast<double>(tokens) * 100 / seconds), 2},
          .tokens_per_request = {divide_up(tokens, runner.requests)},
          .method = fmt::format("{}: {} requests, {} at a time after one to warm up\n"
                                "  ({} prompt tokens, {} of them cached, + {} answer tokens) / {:.3f} s",
                                runner.subject(), runner.requests, kTrialRequestsAtOnce, used.prompt_tokens,
                                used.cached_tokens, used.completion_tokens, seconds)};
}

}  // namespace ommat
