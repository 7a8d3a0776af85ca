#include "cascade/zero_shot.h"

#include <numeric>

#include "base/hash.h"
#include "base/json.h"
#include "base/option.h"
#include "policy/request_check.h"

namespace ommat {

LinearClassifier zero_shot_classifier(Embedder& embedder, const std::vector<std::string>& choices,
                                      const std::stop_token& stop) {
  check_answer_choices(choices);
  const std::vector<Part> texts(choices.begin(), choices.end());
  const LogitScale logit = embedder.logit_scale();
  LinearClassifier classifier{.biases = std::vector<float>(choices.size(), logit.bias)};
  for (const Embedding& text : embedder.embed(texts, Lane::interactive, stop)) {
    for (const float value : text) classifier.weights.push_back(logit.scale * value);
  }
  return classifier;
}

std::optional<LinearClassifier> kept_zero_shot_classifier(Journal& journal, const JobVectors& vectors,
                                                          const std::vector<std::string>& choices,
                                                          const std::function<Embedder&()>& embedder,
                                                          const std::stop_token& stop) {
  const Settings& settings = vectors.settings();
  const ModelSettingNames model(option::kEmbedder.flag);
  Hasher inputs;
  inputs.add_field(setting_named(settings, settings.contains(model.fingerprint) ? model.fingerprint : model.name));
  inputs.add_field(setting_named(settings, option::kPrecision.flag));
  for (const std::string& choice : choices) inputs.add_field(choice);
  const std::string name = "zero-shot " + inputs.hex();

  LinearClassifier classifier;
  if (const std::optional<std::string> note = journal.note(name)) {
    const Json kept = from_text(*note);
    kept.at("weights").get_to(classifier.weights);
    kept.at("biases").get_to(classifier.biases);
  } else if (embedder) {
    classifier = zero_shot_classifier(embedder(), choices, stop);
    journal.set_note(name, to_text({{"weights", classifier.weights}, {"biases", classifier.biases}}));
  } else {
    return std::nullopt;
  }
  if (classifier.classes() != choices.size() || classifier.weights.size() != choices.size() * vectors.dimension()) {
    throw bad_input("the choices' vectors and the items' differ in size; label again, with a new {}", option::kOut);
  }
  return classifier;
}

ChoiceScores as_choice_scores(std::span<const float> probabilities) {
  ChoiceScores scores{{probabilities.begin(), probabilities.end()}, 1};
  const double sum = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  for (double& probability : scores.probabilities) probability /= sum;
  return scores;
}

ChoiceScores answer_zero_shot(Embedder& embedder, std::span<const Part> media, const std::vector<std::string>& choices,
                              const std::stop_token& stop) {
  const Embedding vector = mean_embedding(embedder.embed(media, Lane::interactive, stop));
  const LinearClassifier classifier = zero_shot_classifier(embedder, choices, stop);
  return as_choice_scores(softmax_rows(classifier.logits({vector, vector.size()}), choices.size()));
}

}  // namespace ommat
