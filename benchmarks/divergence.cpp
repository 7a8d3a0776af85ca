// The mean KL divergence of fast from f32, as JSON: divergence MODEL low|auto|high q8|q4 PICTURE...
// f32 answers a question about each picture, and fast is led along the same tokens.
#include "engine/divergence.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/file.h"
#include "base/threads.h"
#include "engine/local_backend.h"
#include "hub/hub.h"

namespace ommat {
namespace {

void compare(const std::vector<std::string>& arguments) {
  const std::filesystem::path folder = resolve_model(arguments.at(0));
  const Detail detail = detail_named(arguments.at(1)).value();
  const WeightBits weights = arguments.at(2) == "q4" ? WeightBits::four : WeightBits::eight;
  std::vector<Request> requests;
  for (const std::string& file : std::span(arguments).subspan(3)) {
    const Picture picture{file, std::make_shared<Bytes>(read_file(file, kMaxPictureBytes)), detail};
    requests.push_back({.messages = {{"user", {picture, "Describe this picture in detail."}}}, .max_tokens = 32});
  }
  const auto run = [&](Precision precision, WeightBits bits, std::span<const Transcript> scripts) {
    const EngineOptions options{.precision = precision, .tuning = {.weights = bits}, .threads = default_threads()};
    return transcribe(*open_local_backend(folder, "", options), requests, scripts);
  };
  const std::vector<Transcript> exact = run(Precision::f32, WeightBits::eight, {});
  const Divergence found = divergence_of(exact, run(Precision::fast, weights, exact));

  std::vector<std::vector<TokenId>> answers(exact.size());
  std::ranges::transform(exact, answers.begin(), &Transcript::tokens);
  fmt::println(R"({{"tokens": {}, "same_top_token": {}, "mean_kl": {}, "answers": {}}})", found.tokens,
               found.same_top_token, found.mean_kl, answers);
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) try { ommat::compare({argv + 1, argv + argc}); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
