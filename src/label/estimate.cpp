#include "label/estimate.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>

#include "base/random.h"
#include "label/savings.h"

namespace ommat {
namespace {

constexpr std::size_t kEstimateSample = 32;
constexpr double kTrialSeconds = 8;

// Reservoir sampling, in random order.
std::vector<JobItem> draw_sample(const Labeller& labeller, LabelEstimate& estimate, const std::stop_token& stop) {
  std::vector<JobItem> sample;
  Random random(0);
  const auto offer = [&](JobItem item) {
    const std::uint64_t place = random.below(static_cast<std::uint64_t>(++estimate.items));
    if (sample.size() < kEstimateSample) {
      sample.push_back(std::move(item));
      std::swap(sample[place], sample.back());
    } else if (place < kEstimateSample) {
      sample[place] = std::move(item);
    }
  };
  estimate.skipped = labeller.scan(offer, stop);
  return sample;
}

struct LabelTrial {
  std::int64_t answered = 0;
  std::size_t answer_tokens = 0;
  double seconds = 0;
};

LabelTrial run_trial(const Labeller& labeller, std::span<const JobItem> items, Backend& backend,
                     const std::stop_token& stop) {
  Journal journal;
  journal.list([items](const ItemVisitor& visit) { std::ranges::for_each(items, visit); });
  std::atomic<std::size_t> tokens = 0;
  const Work work{
      .ask = [&](const JobItem& item, const std::stop_token& token) { return labeller.ask(item, 0, token); },
      .conclude =
          [&](const JobItem&, const std::vector<Answer>& answers) {
            for (const Answer& answer : answers) tokens += answer.end.usage.completion_tokens;
            return std::string();
          }};
  const Instant start = Clock::now();
  run_job(journal, work, submit_to(backend, labeller.questions().default_max_tokens()), {.window = items.size()}, stop);
  return {journal.counts().answered, tokens, seconds_in(Clock::now() - start)};
}

}  // namespace

LabelEstimate estimate_label_job(const Labeller& labeller, Backend& backend, std::size_t window,
                                 const std::stop_token& stop) {
  labeller.check(backend);
  LabelEstimate estimate;
  std::vector<JobItem> readable;
  std::size_t prompt_tokens = 0;
  for (JobItem& item : draw_sample(labeller, estimate, stop)) {
    ++estimate.sampled;
    try {
      for (Request& request : labeller.ask(item, 0, stop))
        prompt_tokens += backend.validate(std::move(request))->prompt_tokens();
      readable.push_back(std::move(item));
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input && error.fault() != Fault::context_exceeded) throw;
      ++estimate.unreadable;
    }
  }
  const double scale = static_cast<double>(estimate.items) / static_cast<double>(estimate.sampled);
  estimate.prompt_tokens = std::llround(static_cast<double>(prompt_tokens) * scale);
  if (readable.empty()) return estimate;
  const auto few = std::span(readable).first(std::min(readable.size(), kSavingsSample));
  estimate.savings = savings_notes(labeller, estimate.items, few, backend, stop);

  // One item tells how many more there is time for. Those run together, as a job's do.
  LabelTrial trial = run_trial(labeller, std::span(readable).first(1), backend, stop);
  const auto affordable = static_cast<std::size_t>(std::min(kTrialSeconds / trial.seconds, double{kEstimateSample}));
  if (const std::size_t more = std::min({affordable, window, readable.size() - 1}); more > 0) {
    trial = run_trial(labeller, std::span(readable).subspan(1, more), backend, stop);
  }
  estimate.timed = trial.answered;
  if (trial.answered == 0) return estimate;
  const double trials = static_cast<double>(readable.size()) * scale / static_cast<double>(trial.answered);
  estimate.answer_tokens = std::llround(static_cast<double>(trial.answer_tokens) * trials);
  estimate.seconds = trial.seconds * trials;
  return estimate;
}

}  // namespace ommat
