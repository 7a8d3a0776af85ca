#include "engine/divergence.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/answer.h"
#include "policy/sampler.h"

namespace ommat {
namespace {

// Keeps every step's logits, and forces the tokens of `script` while it has any. It shares its record, since the engine
// may still hold it after another request has failed.
class LogitRecorder final : public Constraint {
 public:
  LogitRecorder(std::shared_ptr<Transcript> record, std::vector<TokenId> script)
      : record_(std::move(record)), script_(std::move(script)) {}

  void mask(std::span<float> logits) override {
    const std::size_t step = record_->tokens.size();
    record_->logits.resize(step + 1);
    record_->logits[step].assign(logits.begin(), logits.end());
    if (step >= script_.size()) return;
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    logits[script_[step]] = 0;
  }
  void accept(TokenId token) override { record_->tokens.push_back(token); }

 private:
  std::shared_ptr<Transcript> record_;
  std::vector<TokenId> script_;
};

double kl_divergence(std::span<const float> p, std::span<const float> q) {
  const double p_total = log_sum_exp(p);
  const double q_total = log_sum_exp(q);
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i) {
    if (p[i] == -std::numeric_limits<float>::infinity()) continue;  // a token that the engine has ruled out
    sum += std::exp(p[i] - p_total) * ((p[i] - p_total) - (q[i] - q_total));
  }
  return sum < 0 ? 0 : sum;  // by rounding
}

}  // namespace

std::vector<Transcript> transcribe(Backend& backend, std::span<const Request> requests,
                                   std::span<const Transcript> scripts, const std::stop_token& stop) {
  std::vector<std::shared_ptr<Transcript>> records;
  std::vector<AnswerReader> readers(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    Request request = requests[i];
    request.thinking.max_tokens = 0;  // reasoning cannot be teacher-forced
    request.constraint = [record = records.emplace_back(std::make_shared<Transcript>()),
                          script = scripts.empty() ? std::vector<TokenId>() : scripts[i].tokens] {
      return std::make_unique<LogitRecorder>(record, script);
    };
    const std::unique_ptr<Ticket> ticket = backend.validate(std::move(request));
    ticket->load(stop);
    ticket->start(ticket->max_tokens(), readers[i].sink(), stop);
  }
  std::vector<Transcript> transcripts;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    Finished end = readers[i].read().end;
    transcripts.push_back({std::move(records[i]->logits), records[i]->tokens, std::move(end)});
  }
  return transcripts;
}

Divergence divergence_of(std::span<const Transcript> exact, std::span<const Transcript> forced) {
  Divergence found;
  double total = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (forced[i].tokens != exact[i].tokens) throw failure("the two runs to compare did not take the same tokens");
    for (std::size_t step = 0; step < exact[i].tokens.size(); ++step, ++found.tokens) {
      const std::vector<float>& logits = forced[i].logits[step];
      total += kl_divergence(exact[i].logits[step], logits);
      found.same_top_token += std::ranges::max_element(logits) - logits.begin() == exact[i].tokens[step] ? 1 : 0;
    }
  }
  if (found.tokens == 0) throw failure("the model answered with no token, so there is nothing to compare");
  found.mean_kl = total / static_cast<double>(found.tokens);
  return found;
}

}  // namespace ommat
