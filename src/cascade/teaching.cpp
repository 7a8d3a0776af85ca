#include "cascade/teaching.h"

#include <algorithm>
#include <utility>

#include "cascade/zero_shot.h"

namespace ommat {
namespace {

// Ranking more items than this by their certainty finds no better questions.
constexpr std::size_t kMostRankedItems = 65'536;

std::vector<float> logits_of(const LinearClassifier& classifier, const Embedding& vector) {
  return classifier.logits({vector, vector.size()});
}

}  // namespace

Teaching::Teaching(const JobVectors& vectors, const LinearClassifier& zero_shot, std::vector<std::string> choices,
                   std::span<const LabelledExamples::Embedded> examples)
    : vectors_(vectors), choices_(std::move(choices)), first_(zero_shot) {
  for (const LabelledExamples::Embedded& example : examples) {
    examples_.push_back(
        {example.vector, logits_of(zero_shot, example.vector), certain_target(example.choice, choices_.size())});
  }
  if (!examples_.empty()) {
    const Learner learner = vectors_.learner(choices_.size(), {trust_in_prior(examples_)});
    const CrossValidation validation = learner.cross_validate(examples_);
    const LearnedClassifier fitted = validation.calibrate(learner.fit(examples_), examples_);
    first_ = fitted.correction.plus(fitted.trust.front(), zero_shot);
    for (Example& example : examples_) {
      held_out_.push_back(validation.without(held_out_.size()).logits(example));
      example.priors = logits_of(first_, example.vector);
    }
  }
  learned_ = first_;
  summary_.examples = examples_.size();
}

Opinions Teaching::opinions_of(std::vector<float> logits, const JudgeAnswer& answer) const {
  if (answer.error) return {};
  if (!answer.scores) return {std::move(logits), certain_target(answer.choice, choices_.size()), /*is_certain=*/true};
  const std::vector<double>& probabilities = answer.scores->probabilities;
  return {std::move(logits), std::vector<float>(probabilities.begin(), probabilities.end())};
}

const Teaching::Judged& Teaching::judged(const Lessons::Lesson& lesson) {
  const auto [found, is_new] = judged_.try_emplace(lesson.position);
  if (is_new)
    found->second = {lesson.answer, opinions_of(logits_of(first_, vectors_.at(lesson.position)), lesson.answer)};
  return found->second;
}

void Teaching::estimate_trust(const Lessons& lessons) {
  std::vector<Opinions> tried;
  std::vector<std::size_t> truths;
  summary_.judge_right = summary_.embedder_right = 0;
  for (const auto& [position, answer] : lessons.trials) {
    if (answer.error || lessons.is_imitated) continue;
    const auto place = static_cast<std::size_t>(position);
    tried.push_back(opinions_of(held_out_[place], answer));
    truths.push_back(likeliest(examples_[place].target));
    if (answer.choice == truths.back()) ++summary_.judge_right;
    if (likeliest(held_out_[place]) == truths.back()) ++summary_.embedder_right;
  }
  summary_.trials = tried.size();

  std::vector<Opinions> taught;
  for (const Lessons::Lesson& lesson : lessons.taught) {
    if (!lesson.answer.error) taught.push_back(judged(lesson).opinions);
  }
  trust_ = lessons.is_imitated ? Trust() : (tried.empty() ? guess_trust(taught) : measure_trust(tried, truths));
}

void Teaching::learn(const Lessons& lessons, bool calibrates) {
  estimate_trust(lessons);
  std::vector<Example> taught;
  for (const Lessons::Lesson& lesson : lessons.taught) {
    if (lesson.answer.error || taught.size() == kMaxLearnedExamples) continue;
    const Opinions& opinions = judged(lesson).opinions;
    taught.push_back({vectors_.at(lesson.position), opinions.embedder, trust_.combine(opinions)});
  }
  if (!taught.empty()) {
    const Learner learner = vectors_.learner(choices_.size(), {trust_in_prior(taught)});
    LearnedClassifier fitted = learner.fit(taught, examples_);
    if (calibrates) fitted = learner.cross_validate(taught, examples_).calibrate(std::move(fitted), taught);
    learned_ = fitted.correction.plus(fitted.trust.front(), first_);
  }
  summarise(lessons);
}

void Teaching::summarise(const Lessons& lessons) {
  Audit& audit = summary_.audit = {.items = vectors_.positions().size()};
  std::vector<Opinions> compared;
  for (const std::vector<Lessons::Lesson>* some : {&lessons.taught, &lessons.audited}) {
    for (const Lessons::Lesson& lesson : *some) {
      const Opinions& opinions = judged(lesson).opinions;
      if (lesson.answer.error) continue;
      compared.push_back(opinions);
      if (likeliest(trust_.combine(opinions)) == likeliest(opinions.judge)) ++audit.known_matches;
    }
  }
  for (const auto& [position, answer] : lessons.audited) {
    if (answer.error) continue;
    ++audit.sampled;
    if (likeliest(logits_of(learned_, vectors_.at(position))) == answer.choice) ++audit.sampled_matches;
  }
  audit.known = compared.size();
  summary_.questions = judged_.size() + lessons.trials.size();
  summary_.refused = judged_.size() - audit.known;
  summary_.overruled = audit.known - audit.known_matches;
  summary_.judge = check_judge(compared);
  summary_.commonest = choices_[summary_.judge.commonest];
}

Teaching::Unasked Teaching::unasked(bool with_margins, const std::stop_token& stop) const {
  std::vector<float> margins(vectors_.positions().size(), 1);
  const auto rank_block = [&](const JobVectors::Block& block) {
    const std::vector<float> probabilities = softmax_rows(learned_.logits(block.vectors), choices_.size());
    const auto first = static_cast<std::size_t>(block.positions.data() - vectors_.positions().data());
    for (std::size_t i = 0; i < block.positions.size(); ++i) {
      margins[first + i] = margin_of(Rows{probabilities, choices_.size()}[i]);
    }
  };
  if (with_margins) vectors_.for_each_block(rank_block, stop, kMostRankedItems);

  Unasked unasked;
  for (std::size_t i = 0; i < margins.size(); ++i) {
    const std::int64_t position = vectors_.positions()[i];
    if (judged_.contains(position)) continue;
    unasked.positions.push_back(position);
    unasked.candidates.push_back({vectors_.key(position), margins[i]});
  }
  return unasked;
}

std::vector<Teaching::Answer> Teaching::answer(const JobVectors::Block& block) const {
  const std::vector<float> learned = softmax_rows(learned_.logits(block.vectors), choices_.size());
  std::vector<Answer> answers(block.positions.size());
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const auto found = judged_.find(block.positions[i]);
    const Judged* asked = found == judged_.end() || found->second.answer.error ? nullptr : &found->second;
    const std::vector<float> combined = asked != nullptr ? trust_.combine(asked->opinions) : std::vector<float>();
    const std::span<const float> probabilities = asked != nullptr ? combined : Rows{learned, choices_.size()}[i];
    const std::size_t choice = likeliest(probabilities);
    ChoiceScores scores = as_choice_scores(probabilities);
    const bool is_models = asked != nullptr && choice == likeliest(asked->opinions.judge);
    if (is_models && asked->answer.scores) scores.mass = asked->answer.scores->mass;
    answers[i] = {{.answer = choices_[choice],
                   .choice_scores = std::move(scores),
                   .answered_by = is_models ? AnsweredBy::model : AnsweredBy::embedding},
                  asked != nullptr ? asked->answer.usage : Usage()};
  }
  return answers;
}

}  // namespace ommat
