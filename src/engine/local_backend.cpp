#include "engine/local_backend.h"

#include <algorithm>

#include "engine/choice_joiner.h"
#include "engine/engine.h"

namespace ommat {
namespace {

class LocalTicket final : public Ticket {
 public:
  LocalTicket(Request request, Engine& engine)
      : request_(std::move(request)),
        maker_(engine.maker()),
        engine_(engine),
        prompt_(maker_.validate(request_, engine.kv_tokens())) {
    check_sampling(request_.sampling, engine.vocabulary());
    if (const std::optional<Grammar> grammar = maker_.format().grammar_for(request_)) {
      request_.constraint = [grammar] { return grammar->start(); };
    }
  }

  [[nodiscard]] std::size_t prompt_tokens() const override { return prompt_.tokens.size(); }
  [[nodiscard]] std::size_t max_tokens() const override { return prompt_.max_tokens; }
  [[nodiscard]] std::size_t max_reasoning_tokens() const override { return prompt_.max_reasoning_tokens; }

  void load(const std::stop_token& stop) override {
    for (std::string& text : maker_.load_tiles(prompt_, request_, stop))
      request_.draft_texts.push_back(std::move(text));
  }

  void start(std::size_t max_tokens, EventSink sink, std::stop_token stop) override {
    prompt_.max_tokens = std::clamp<std::size_t>(max_tokens, 1, prompt_.max_tokens);
    const auto joiner = std::make_shared<ChoiceJoiner>(request_.choices, std::move(sink), std::move(stop));
    const EventSink joined = [joiner](Event event) { joiner->take(std::move(event)); };
    try {
      std::vector<std::unique_ptr<Sequence>> sequences;
      sequences.reserve(request_.choices);
      for (std::size_t choice = 0; choice < request_.choices; ++choice) {
        sequences.push_back(
            std::make_unique<Sequence>(request_, choice, prompt_, maker_.format(), joined, joiner->stop()));
      }
      prompt_.tiles.clear();
      engine_.submit(std::move(sequences));
    } catch (const std::exception& error) {
      joined(as_error(error));
    }
  }

 private:
  Request request_;
  const PromptMaker& maker_;
  Engine& engine_;
  Prompt prompt_;
};

class LocalBackend final : public Backend {
 public:
  LocalBackend(const ModelFiles& files, std::string name, const EngineOptions& options, const std::stop_token& stop)
      : name_(std::move(name)), engine_(files, options, stop) {}

  [[nodiscard]] std::string model_name() const override { return name_; }

  [[nodiscard]] std::size_t context_length() const override {
    return std::min(engine_.maker().context_length(), engine_.kv_tokens());
  }
  [[nodiscard]] BackendStats stats() const override { return engine_.stats(); }

  [[nodiscard]] std::unique_ptr<Ticket> validate(Request request) override {
    return std::make_unique<LocalTicket>(std::move(request), engine_);
  }

 private:
  std::string name_;
  Engine engine_;
};

}  // namespace

std::unique_ptr<Backend> open_local_backend(const std::filesystem::path& folder, const std::string& name,
                                            const EngineOptions& options, const std::stop_token& stop) {
  if (options.precision != Precision::fast && options.tuning.weights == WeightBits::four) {
    throw bad_input("q4 weights and {} precision exclude each other; leave one of them out",
                    name_of(options.precision));
  }
  return std::make_unique<LocalBackend>(ModelFiles(folder, options.tuning), name, options, stop);
}

}  // namespace ommat
