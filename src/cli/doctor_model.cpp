#include "cli/doctor_model.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "backends/open_embedder.h"
#include "base/option.h"
#include "cli/doctor_cases.h"
#include "models/family.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

// Without mapped files, whose pages the system can take back.
std::uint64_t own_resident_bytes() {
  malloc_trim(0);
  std::uint64_t size = 0;
  std::uint64_t resident = 0;
  std::uint64_t of_files = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> of_files;
  return (resident - of_files) * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

std::uint64_t bytes_of_weights(const std::filesystem::path& folder) {
  std::uint64_t bytes = 0;
  for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() == ".safetensors" && file.is_regular_file()) bytes += file.file_size();
  }
  return bytes;
}

// Runs the cases in one setting after another. The first is the reference, and the others are teacher-forced on
// its tokens.
class SettingRunner {
 public:
  SettingRunner(ModelOptions model, std::vector<Request> cases, std::stop_token stop)
      : model_(std::move(model)), cases_(std::move(cases)), stop_(std::move(stop)) {}

  SettingTrial run(Precision precision, WeightBits weights) {
    SettingTrial trial{.precision = precision, .weights = weights};
    StatusLine status;
    status.show(fmt::format("running {} cases in {}...", cases_.size(), trial.name()));
    model_.precision = precision;
    model_.tuning.weights = weights;
    std::uint64_t other_bytes = own_resident_bytes();
    const std::unique_ptr<Backend> backend = open_backend(model_, {}, stop_);

    // The first case runs alone, to be timed.
    const std::span<const Transcript> scripts = reference_;
    const std::size_t forced = scripts.empty() ? 0 : 1;
    std::vector<Transcript> answers = transcribe(*backend, std::span(cases_).first(1), scripts.first(forced), stop_);
    for (Transcript& answer : transcribe(*backend, std::span(cases_).subspan(1), scripts.subspan(forced), stop_)) {
      answers.push_back(std::move(answer));
    }
    set_speed(answers.front().end, trial);
    for (const Transcript& answer : answers) {
      for (const std::vector<float>& logits : answer.logits) other_bytes += logits.size() * sizeof(float);
    }
    trial.memory_bytes = std::max(own_resident_bytes(), other_bytes) - other_bytes;

    trial.divergence = divergence_of(reference_.empty() ? answers : reference_, answers);
    if (reference_.empty()) reference_ = std::move(answers);
    return trial;
  }

 private:
  static void set_speed(const Finished& end, SettingTrial& trial) {
    trial.first_token_seconds = seconds_in(end.timings.encode + end.timings.prefill);
    if (end.usage.completion_tokens < 2) return;
    trial.tokens_per_second = static_cast<double>(end.usage.completion_tokens - 1) / seconds_in(end.timings.decode);
  }

  ModelOptions model_;
  std::vector<Request> cases_;
  std::stop_token stop_;
  std::vector<Transcript> reference_;
};

}  // namespace

std::string SettingTrial::name() const {
  return fmt::format("{}{}", name_of(precision), weights == WeightBits::four ? ", q4" : "");
}

std::optional<std::string> ModelCheck::advice() const {
  if (trials.front().divergence.is_within_bound()) return std::nullopt;
  const SettingTrial& sound = trials.back().divergence.is_within_bound() ? trials.back() : reference;
  if (sound.precision == Precision::fast) return fmt::format("{} q8", option::kWeights.flag);
  return fmt::format("{} {}", option::kPrecision.flag, name_of(sound.precision));
}

ModelCheck check_model(ModelOptions model, std::uint64_t available_bytes, const std::stop_token& stop) {
  const std::string name = model.name.value_or(kDefaultModel);
  if (is_embedding_model(model, stop)) {
    throw bad_input("{} is an embedding model, but doctor compares what a model writes; give another {}", name,
                    option::kModel);
  }
  if (!find_local_model(name)) open_backend(model, {}, stop);  // downloads it
  model.folder = resolve_model(name, {.stop = stop});
  std::vector<Request> cases = doctor_cases(ModelFiles(*model.folder).family.load_preprocessor != nullptr);

  // Only `safe` is sure to take no more memory than the checkpoint's files.
  const bool f32_fits = 2 * bytes_of_weights(*model.folder) <= available_bytes;
  if (!f32_fits) print_note("f32 may not fit in the available memory, so safe is the reference");

  ModelCheck check{.cases = cases.size()};
  SettingRunner runner(model, std::move(cases), stop);
  check.reference = runner.run(f32_fits ? Precision::f32 : Precision::safe, WeightBits::eight);
  if (std::isnan(check.reference.divergence.mean_kl)) {
    throw failure("{} gives logits that are not numbers even in {}; are its files whole?", name,
                  check.reference.name());
  }
  const auto is_sound = [&](Precision precision, WeightBits weights) {
    return check.trials.emplace_back(runner.run(precision, weights)).divergence.is_within_bound();
  };
  if (model.tuning.weights == WeightBits::four && is_sound(Precision::fast, WeightBits::four)) return check;
  if (!is_sound(Precision::fast, WeightBits::eight) && f32_fits) is_sound(Precision::safe, WeightBits::eight);
  return check;
}

}  // namespace ommat
