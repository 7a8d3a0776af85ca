#pragma once

#include <deque>

#include "base/answer.h"
#include "base/random.h"
#include "engine/scheduler.h"
#include "media/picture/png_writer.h"
#include "support/files.h"

namespace ommat::testing {

// The tiny vision model has tiles of 42 pixels and 9 tokens. At high detail, a square makes 16 and the overview.
inline constexpr std::size_t kTileTokens = 9;
inline constexpr std::size_t kSquareTiles = 17;

inline Image noise_image(std::uint64_t seed) {
  Image image({168, 168});
  Random random(seed);
  for (std::uint8_t& byte : image.pixels) byte = static_cast<std::uint8_t>(random.below(256));
  return image;
}

inline Picture as_picture(const Image& image) {
  return {"noise", std::make_shared<Bytes>(encode_png(image)), Detail::high};
}

inline Request asking(std::vector<Part> parts, std::size_t tokens = 8) {
  return {.messages = {{"user", std::move(parts)}}, .max_tokens = tokens, .top_logprobs = 5, .ignore_eos = true};
}

// A request's events so far.
struct Watched {
  Answer answer;
  std::optional<Error> error;
  int endings = 0;
  std::stop_source stop;

  [[nodiscard]] const Usage& usage() const { return answer.end.usage; }
  [[nodiscard]] const Answer::Choice& choice() const { return answer.choices.front(); }
  [[nodiscard]] std::size_t tokens() const { return choice().scores.size(); }
};

// A scheduler on a tiny model, which the test steps by hand.
class Rig {
 public:
  explicit Rig(SchedulerLimits limits = {.kv_tokens = 4096}, Precision precision = Precision::fast, int threads = 1,
               const char* model = "vision")
      : files(tiny_model(model)),
        maker(files, precision),
        compute(threads),
        network(load_network(files, precision, compute)),
        scheduler(network, compute, limits) {}

  Watched& add(const Request& request) {
    Prompt prompt = maker.validate(request);
    maker.load_tiles(prompt, request);
    return add(request, std::move(prompt));
  }

  Watched& add(const Request& request, Prompt prompt) {
    Watched& watched = watched_.emplace_back();
    const auto sink = [&watched](const Event& event) {
      const auto* error = std::get_if<Error>(&event);
      if (error != nullptr) watched.error = *error;
      if (error != nullptr || watched.answer.add(event)) ++watched.endings;
    };
    scheduler.add(
        std::make_unique<Sequence>(request, 0, std::move(prompt), maker.format(), sink, watched.stop.get_token()));
    return watched;
  }

  void step(int steps) {
    while (steps-- > 0) scheduler.step();
  }

  void finish() {
    while (!scheduler.is_idle()) scheduler.step();
  }

  const Watched& run(const Request& request) {
    const Watched& watched = add(request);
    finish();
    return watched;
  }

  ModelFiles files;
  PromptMaker maker;
  Compute compute;
  Network network;
  Scheduler scheduler;

 private:
  std::deque<Watched> watched_;
};

}  // namespace ommat::testing
