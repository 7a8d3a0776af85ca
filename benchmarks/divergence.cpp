// The mean KL divergence of fast from f32, as JSON: divergence MODEL low|auto|high PICTURE...
// f32 answers a question about each picture, and fast is led along the same tokens.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/answer.h"
#include "engine/engine.h"
#include "kernels/cpu.h"
#include "storage/file.h"
#include "storage/hub.h"

namespace ommat {
namespace {

// Keeps every step's logits, and forces the tokens of `script` if there is one.
struct Recorder : Constraint {
  void mask(std::span<float> now) override {
    logits.emplace_back(now.begin(), now.end());
    if (script == nullptr) return;
    std::ranges::fill(now, -std::numeric_limits<float>::infinity());
    now[script->tokens.at(tokens.size())] = 0;
  }
  void accept(TokenId token) override { tokens.push_back(token); }

  const Recorder* script = nullptr;
  std::vector<std::vector<float>> logits;
  std::vector<TokenId> tokens;
};

using Recorders = std::vector<std::shared_ptr<Recorder>>;

Recorders record(const ModelFiles& files, Precision precision, const std::vector<Picture>& pictures,
                 const Recorders& scripts) {
  const PromptMaker maker(files, precision);
  Engine engine(files, maker.format(), {precision, default_threads(), {.kv_tokens = maker.context_length()}});
  Recorders recorders;
  std::vector<AnswerReader> readers(pictures.size());
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    recorders.push_back(std::make_shared<Recorder>());
    if (!scripts.empty()) recorders[i]->script = scripts[i].get();
    const Request request{.messages = {{"user", {pictures[i], "Describe this picture in detail."}}},
                          .max_tokens = 32,
                          .constraint = recorders[i]};
    Prompt prompt = maker.weigh(request);
    maker.load_tiles(prompt, request);
    engine.submit(request, std::move(prompt), readers[i].sink());
  }
  for (AnswerReader& reader : readers) reader.read();
  return recorders;
}

double divergence(std::span<const float> p, std::span<const float> q) {
  const double p_total = log_sum_exp(p);
  const double q_total = log_sum_exp(q);
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i) sum += std::exp(p[i] - p_total) * ((p[i] - p_total) - (q[i] - q_total));
  return sum;
}

void compare(const std::vector<std::string>& arguments) {
  const ModelFiles files(resolve_model(arguments.at(0)));
  const Detail detail = detail_named(arguments.at(1)).value();
  std::vector<Picture> pictures;
  for (const std::string& file : std::span(arguments).subspan(2)) {
    pictures.push_back({file, std::make_shared<Bytes>(read_file(file, kMaxPictureBytes)), detail});
  }
  const Recorders exact = record(files, Precision::f32, pictures, {});
  const Recorders fast = record(files, Precision::fast, pictures, exact);

  double total = 0;
  int tokens = 0;
  int same = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    for (std::size_t step = 0; step < exact[i]->tokens.size(); ++step, ++tokens) {
      total += divergence(exact[i]->logits[step], fast[i]->logits[step]);
      same += top_tokens(fast[i]->logits[step], 1).front() == exact[i]->tokens[step] ? 1 : 0;
    }
  }
  fmt::println(R"({{"tokens": {}, "same_top_token": {}, "mean_kl": {}}})", tokens, same, total / tokens);
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) try { ommat::compare({argv + 1, argv + argc}); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
