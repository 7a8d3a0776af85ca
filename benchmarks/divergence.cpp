// The mean KL divergence of fast from f32, as JSON: divergence MODEL low|auto|high q8|q4 PICTURE...
// f32 answers a question about each picture, and fast is led along the same tokens.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/answer.h"
#include "base/file.h"
#include "base/threads.h"
#include "engine/local_backend.h"
#include "hub/hub.h"
#include "policy/sampler.h"

namespace ommat {
namespace {

struct Transcript {
  std::vector<std::vector<float>> logits;
  std::vector<TokenId> tokens;
};

// Keeps every step's logits, and forces the tokens of `script` if there is one.
class Recorder final : public Constraint {
 public:
  Recorder(Transcript& record, const Transcript* script) : record_(record), script_(script) {}

  void mask(std::span<float> logits) override {
    record_.logits.emplace_back(logits.begin(), logits.end());
    if (script_ == nullptr) return;
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    logits[script_->tokens.at(record_.tokens.size())] = 0;
  }
  void accept(TokenId token) override { record_.tokens.push_back(token); }

 private:
  Transcript& record_;
  const Transcript* script_;
};

std::vector<Transcript> record(const std::filesystem::path& folder, Precision precision, WeightBits weights,
                               const std::vector<Picture>& pictures, const std::vector<Transcript>& scripts) {
  std::vector<Transcript> transcripts(pictures.size());
  std::vector<AnswerReader> readers(pictures.size());
  const auto backend = open_local_backend(
      folder, "", {.precision = precision, .tuning = {.weights = weights}, .threads = default_threads()});
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    const auto recorder = [&] {
      return std::make_unique<Recorder>(transcripts[i], scripts.empty() ? nullptr : &scripts[i]);
    };
    const auto ticket = backend->validate(
        {.messages = {{"user", {pictures[i], "Describe this picture in detail."}}}, .constraint = recorder});
    ticket->load({});
    ticket->start(32, readers[i].sink(), {});
  }
  for (AnswerReader& reader : readers) reader.read();
  return transcripts;
}

double divergence(std::span<const float> p, std::span<const float> q) {
  const double p_total = log_sum_exp(p);
  const double q_total = log_sum_exp(q);
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i) sum += std::exp(p[i] - p_total) * ((p[i] - p_total) - (q[i] - q_total));
  return sum;
}

void compare(const std::vector<std::string>& arguments) {
  const std::filesystem::path folder = resolve_model(arguments.at(0));
  const Detail detail = detail_named(arguments.at(1)).value();
  const WeightBits weights = arguments.at(2) == "q4" ? WeightBits::four : WeightBits::eight;
  std::vector<Picture> pictures;
  for (const std::string& file : std::span(arguments).subspan(3)) {
    pictures.push_back({file, std::make_shared<Bytes>(read_file(file, kMaxPictureBytes)), detail});
  }
  const std::vector<Transcript> exact = record(folder, Precision::f32, WeightBits::eight, pictures, {});
  const std::vector<Transcript> fast = record(folder, Precision::fast, weights, pictures, exact);

  double total = 0;
  int tokens = 0;
  int same = 0;
  std::vector<std::vector<TokenId>> answers;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    answers.push_back(exact[i].tokens);
    for (std::size_t step = 0; step < exact[i].tokens.size(); ++step, ++tokens) {
      total += divergence(exact[i].logits[step], fast[i].logits[step]);
      same += top_tokens(fast[i].logits[step], 1).front() == exact[i].tokens[step] ? 1 : 0;
    }
  }
  fmt::println(R"({{"tokens": {}, "same_top_token": {}, "mean_kl": {}, "answers": {}}})", tokens, same, total / tokens,
               answers);
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) try { ommat::compare({argv + 1, argv + argc}); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
