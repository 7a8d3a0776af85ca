#include "cascade/relearner.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "cascade/job_vectors.h"
#include "cascade/zero_shot.h"
#include "label/labeller.h"
#include "policy/revision.h"

namespace ommat {
namespace {

// As a prior. An answer without probabilities counts as certain.
std::vector<float> own_prior(const Label& label, const std::vector<std::string>& choices) {
  if (label.choice_scores && label.choice_scores->probabilities.size() == choices.size()) {
    const std::vector<double>& probabilities = label.choice_scores->probabilities;
    return prior_of(std::vector<float>(probabilities.begin(), probabilities.end()));
  }
  const auto choice = static_cast<std::size_t>(std::ranges::find(choices, label.answer) - choices.begin());
  return choice < choices.size() ? prior_of(certain_target(choice, choices.size()))
                                 : std::vector<float>(choices.size());
}

}  // namespace

struct Relearner::State {
  State(const std::filesystem::path& out, const Journal& journal, const std::stop_token& stop)
      : vectors(out, journal, JobVectors::Match::by_id, stop) {}

  [[nodiscard]] std::size_t classes() const { return zero_shot.classes(); }
  [[nodiscard]] std::span<const float> own_at(std::int64_t position) const {
    return Rows{own, classes()}[static_cast<std::size_t>(position)];
  }

  // Its only prior is the zero-shot answer.
  [[nodiscard]] Example example(std::int64_t position) const {
    Example made{.vector = vectors.at(position)};
    made.priors = zero_shot.logits({made.vector, made.vector.size()});
    return made;
  }

  [[nodiscard]] Example example(const KnownLabel& label) const {
    Example made = example(label.position);
    made.target = certain_target(label.choice, classes());
    return made;
  }

  [[nodiscard]] Example with_own_answer(Example made, std::int64_t position) const {
    const std::span<const float> prior = own_at(position);
    made.priors.insert(made.priors.begin(), prior.begin(), prior.end());
    return made;
  }

  // In an order that does not depend on the order in which they were given.
  [[nodiscard]] std::vector<KnownLabel> embedded(std::span<const KnownLabel> labels) const {
    std::vector<KnownLabel> found;
    std::ranges::copy_if(labels, std::back_inserter(found),
                         [this](const KnownLabel& label) { return vectors.has(label.position); });
    std::ranges::stable_sort(found, {}, [this](const KnownLabel& label) { return vectors.key(label.position); });
    return found;
  }

  JobVectors vectors;
  LinearClassifier zero_shot;  // all zeros if there is none
  std::vector<float> own;      // a prior for each position
};

Relearner::Relearner(std::unique_ptr<State> state) : state_(std::move(state)) {}

Relearner::~Relearner() = default;

std::unique_ptr<Relearner> Relearner::open(const std::filesystem::path& out, Journal& journal,
                                           const std::vector<std::string>& choices, std::size_t prompt,
                                           const std::function<Embedder&()>& embedder, const std::stop_token& stop) {
  if (choices.empty() || !StoredEmbeddings::exist_in(out)) return nullptr;
  auto state = std::make_unique<State>(out, journal, stop);
  if (state->vectors.positions().empty()) return nullptr;

  const JobVectors& vectors = state->vectors;
  const std::size_t classes = choices.size();
  const LinearClassifier uniform{std::vector<float>(classes * vectors.dimension()), std::vector<float>(classes)};
  state->zero_shot = kept_zero_shot_classifier(journal, vectors, choices, embedder, stop).value_or(uniform);
  state->own.resize(static_cast<std::size_t>(journal.counts().items) * classes);
  journal.for_each_result([&](const JobItem& item, const ItemResult& result) {
    if (stop.stop_requested()) throw cancelled();
    if (result.error) return;
    std::ranges::copy(own_prior(read_labels(result.text).at(prompt), choices),
                      state->own.begin() + item.position * std::ssize(choices));
  });
  return std::unique_ptr<Relearner>(new Relearner(std::move(state)));
}

std::size_t Relearner::covered() const { return state_->vectors.positions().size(); }

bool Relearner::answer(std::span<const KnownLabel> checks, const Visitor& visit) const {
  const State& state = *state_;
  std::vector<Example> examples;
  std::set<std::int64_t> checked;
  for (const KnownLabel& check : state.embedded(checks)) {
    checked.insert(check.position);
    if (examples.size() < kMaxLearnedExamples) {
      examples.push_back(state.with_own_answer(state.example(check), check.position));
    }
  }
  std::vector<Example> unchecked;
  for (const std::int64_t position : state.vectors.sample(kRevisionAnchors)) {
    if (!checked.contains(position)) unchecked.push_back(state.with_own_answer(state.example(position), position));
  }

  const std::optional<LearnedClassifier> revised =
      revise_answers(state.vectors.learner(state.classes(), {1, 0}), examples, std::move(unchecked));
  if (!revised) return false;
  const LearnedClassifier folded{{revised->trust[0]}, revised->correction.plus(revised->trust[1], state.zero_shot)};
  const auto answer_block = [&](const JobVectors::Block& block) {
    std::vector<float> priors;
    priors.reserve(block.positions.size() * state.classes());
    for (const std::int64_t position : block.positions) {
      const std::span<const float> prior = state.own_at(position);
      priors.insert(priors.end(), prior.begin(), prior.end());
    }
    const std::vector<float> probabilities = folded.probabilities(block.vectors, {priors, state.classes()});
    const Rows rows{probabilities, state.classes()};
    for (std::size_t i = 0; i < block.positions.size(); ++i) visit(block.positions[i], rows[i]);
  };
  state.vectors.for_each_block(answer_block, {});
  return true;
}

std::vector<std::int64_t> Relearner::suspects(std::span<const KnownLabel> labels) const {
  const State& state = *state_;
  const std::vector<KnownLabel> known = state.embedded(labels);
  std::vector<Example> examples;
  for (std::size_t i = 0; i < std::min(known.size(), kMaxLearnedExamples); ++i) {
    examples.push_back(state.example(known[i]));
  }
  const CrossValidation validation = state.vectors.learner(state.classes(), {1}).cross_validate(examples);

  std::vector<std::pair<float, std::int64_t>> doubts;
  for (std::size_t i = 0; i < known.size(); ++i) {
    const std::vector<float> logits = validation.without(i).logits(state.example(known[i].position));
    const float doubt = doubt_about(known[i].choice, softmax_rows(logits, state.classes()));
    if (doubt > 0) doubts.emplace_back(-doubt, known[i].position);
  }
  std::ranges::sort(doubts);
  std::vector<std::int64_t> positions;
  positions.reserve(doubts.size());
  for (const auto& [doubt, position] : doubts) positions.push_back(position);
  return positions;
}

}  // namespace ommat
