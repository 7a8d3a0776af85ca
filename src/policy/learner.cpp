#include "policy/learner.h"

#include <algorithm>
#include <cmath>

#include "policy/matrices.h"

namespace ommat {
namespace {

using matrices::Matrix;
using matrices::Vector;

// L2 penalties. The first is for embeddings that are centred, and scaled to a mean square length of 1.
constexpr float kWeightPenalty = 0.1F;
constexpr float kBiasPenalty = 0.3F;
constexpr float kTrustPenalty = 4;
constexpr float kTemperaturePenalty = 4;

constexpr std::size_t kFolds = 5;
// Keeps the learner from magnifying the noise between copies of one picture.
constexpr float kLeastRadius = 0.1F;

// The cross-entropy of some examples, as a function of the changes to the priors' trust, the biases and the weights.
// Each is scaled so that one penalty serves all.
class PenalisedLoss {
 public:
  PenalisedLoss(const std::vector<const Example*>& examples, Eigen::Index classes, std::span<const float> trust,
                std::span<const float> centre, float radius)
      : classes_(classes),
        trust_(matrices::of(trust, 1)),
        features_(std::ssize(examples), std::ssize(centre) + 1),
        priors_(trust.size(), Matrix(std::ssize(examples), classes)),
        targets_(std::ssize(examples), classes),
        weights_(std::ssize(examples)) {
    for (Eigen::Index i = 0; i < std::ssize(examples); ++i) {
      const Example& example = *examples[static_cast<std::size_t>(i)];
      features_.row(i) << (matrices::of(example.vector, centre.size()) - matrices::of(centre, centre.size())) / radius,
          bias_scale();
      const auto priors = matrices::of(example.priors, static_cast<std::size_t>(classes));
      for (Eigen::Index p = 0; p < trust_.size(); ++p) prior(p).row(i) = priors.row(p).array() - priors.row(p).mean();
      targets_.row(i) = matrices::of(example.target, example.target.size());
      weights_[i] = example.weight;
    }
  }

  static float bias_scale() { return std::sqrt(kWeightPenalty / kBiasPenalty); }
  static float trust_scale() { return std::sqrt(kWeightPenalty / kTrustPenalty); }

  [[nodiscard]] Eigen::Index dimensions() const { return classes_ * features_.cols() + trust_.size(); }
  [[nodiscard]] Vector trust_at(const Vector& point) const {
    return trust_ + trust_scale() * point.tail(trust_.size());
  }

  // A row for each class, which ends in its bias.
  [[nodiscard]] Eigen::Map<const Matrix> weights_at(const Vector& point) const {
    return {point.data(), classes_, features_.cols()};
  }

  double operator()(const Vector& point, Vector& gradient) {
    const Vector trust = trust_at(point);
    Matrix logits = features_ * weights_at(point).transpose();
    for (Eigen::Index p = 0; p < trust.size(); ++p) logits += trust[p] * prior(p);
    const double loss = matrices::cross_entropy(logits, targets_, weights_);

    Eigen::Map<Matrix>(gradient.data(), classes_, features_.cols()).noalias() = logits.transpose() * features_;
    for (Eigen::Index p = 0; p < trust.size(); ++p) {
      gradient.tail(trust.size())[p] = trust_scale() * logits.cwiseProduct(prior(p)).sum();
    }
    gradient += kWeightPenalty * point;
    return loss + kWeightPenalty / 2 * point.squaredNorm();
  }

 private:
  Matrix& prior(Eigen::Index number) { return priors_[static_cast<std::size_t>(number)]; }

  Eigen::Index classes_;
  Vector trust_;
  Matrix features_;
  std::vector<Matrix> priors_;
  Matrix targets_;
  Vector weights_;
};

// The factor of the logits that best explains the targets. It stays near 1 while they are few.
float best_factor(const Matrix& logits, const Matrix& targets, const Vector& weights) {
  const auto loss = [&](const Vector& change, Vector& gradient) {
    Matrix scaled = (1 + change[0]) * logits;
    const double value = matrices::cross_entropy(scaled, targets, weights);
    gradient[0] = scaled.cwiseProduct(logits).sum() + kTemperaturePenalty * change[0];
    return value + kTemperaturePenalty / 2 * change.squaredNorm();
  };
  return 1 + matrices::minimise(loss, 1)[0];
}

std::vector<const Example*> addresses_of(std::span<const Example> examples) {
  std::vector<const Example*> addresses;
  addresses.reserve(examples.size());
  for (const Example& example : examples) addresses.push_back(&example);
  return addresses;
}

}  // namespace

std::vector<float> certain_target(std::size_t choice, std::size_t classes) {
  std::vector<float> target(classes);
  target.at(choice) = 1;
  return target;
}

std::vector<float> prior_of(std::span<const float> probabilities) {
  constexpr float kFloor = 1e-3F;
  std::vector<float> prior;
  prior.reserve(probabilities.size());
  for (const float probability : probabilities) prior.push_back(std::log(probability + kFloor));
  return prior;
}

float trust_in_prior(std::span<const Example> examples) {
  if (examples.empty()) return 1;
  const std::size_t classes = examples.front().target.size();
  Matrix priors(std::ssize(examples), static_cast<Eigen::Index>(classes));
  Matrix targets(priors.rows(), priors.cols());
  for (Eigen::Index i = 0; i < priors.rows(); ++i) {
    priors.row(i) = matrices::of(examples[static_cast<std::size_t>(i)].priors, classes);
    targets.row(i) = matrices::of(examples[static_cast<std::size_t>(i)].target, classes);
  }
  return std::clamp(best_factor(priors, targets, Vector::Ones(priors.rows())), 0.0F, 1.0F);
}

std::vector<float> LearnedClassifier::logits(Rows vectors, Rows priors) const {
  std::vector<float> result = correction.logits(vectors);
  const auto classes = static_cast<Eigen::Index>(correction.classes());
  for (Eigen::Index p = 0; p < std::ssize(trust); ++p) {
    matrices::of(result, correction.classes()) +=
        trust[static_cast<std::size_t>(p)] * matrices::of(priors.values, priors.width).middleCols(p * classes, classes);
  }
  return result;
}

std::vector<float> LearnedClassifier::probabilities(Rows vectors, Rows priors) const {
  return softmax_rows(logits(vectors, priors), correction.classes());
}

std::vector<float> LearnedClassifier::logits(const Example& example) const {
  return logits({example.vector, example.vector.size()}, {example.priors, example.priors.size()});
}

LearnedClassifier CrossValidation::calibrate(LearnedClassifier classifier, std::span<const Example> examples) const {
  const std::size_t classes = classifier.correction.classes();
  Matrix held_out(std::ssize(examples), static_cast<Eigen::Index>(classes));
  Matrix targets(held_out.rows(), held_out.cols());
  Vector weights(held_out.rows());
  std::vector<std::size_t> counts(classes);
  for (const Example& example : examples) ++counts[likeliest(example.target)];
  for (Eigen::Index i = 0; i < held_out.rows(); ++i) {
    const auto place = static_cast<std::size_t>(i);
    const Example& example = examples[place];
    const std::vector<float> logits = without(place).logits(example);
    held_out.row(i) = matrices::of(logits, classes);
    targets.row(i) = matrices::of(example.target, classes);
    // Without its only example a class is hardly ever answered, which says nothing about the whole fit.
    weights[i] = counts[likeliest(example.target)] > 1 ? example.weight : 0;
  }
  constexpr float kLeastFactor = 0.05F;  // a negative one would change the answers
  const float factor = std::max(kLeastFactor, best_factor(held_out, targets, weights));
  for (std::vector<float>* part : {&classifier.trust, &classifier.correction.weights, &classifier.correction.biases}) {
    matrices::of(*part, 1) *= factor;
  }
  return classifier;
}

Learner::Learner(std::size_t classes, std::vector<float> trust, Rows collection)
    : classes_(classes), trust_(std::move(trust)), centre_(collection.width) {
  if (collection.size() == 0) return;
  const auto vectors = matrices::of(collection.values, collection.width);
  auto centre = matrices::of(centre_, collection.width).row(0);
  const auto count = static_cast<float>(vectors.rows());
  for (Eigen::Index i = 0; i < vectors.rows(); ++i) centre += vectors.row(i) / count;
  radius_ = std::max(kLeastRadius, std::sqrt((vectors.rowwise() - centre).squaredNorm() / count));
}

LearnedClassifier Learner::fit_each(const std::vector<const Example*>& examples) const {
  const std::size_t width = centre_.size();
  LearnedClassifier learned{trust_, {std::vector<float>(classes_ * width), std::vector<float>(classes_)}};
  if (examples.empty()) return learned;

  PenalisedLoss loss(examples, static_cast<Eigen::Index>(classes_), trust_, centre_, radius_);
  const Vector best = matrices::minimise(std::ref(loss), loss.dimensions());
  // The centre and the radius are folded in, so the classifier takes embeddings as they are.
  auto weights = matrices::of(learned.correction.weights, width);
  weights = loss.weights_at(best).leftCols(weights.cols()) / radius_;
  for (Eigen::Index choice = 0; choice < weights.rows(); ++choice) {
    learned.correction.biases[static_cast<std::size_t>(choice)] =
        PenalisedLoss::bias_scale() * loss.weights_at(best)(choice, weights.cols()) -
        weights.row(choice).dot(matrices::of(centre_, width).row(0));
  }
  matrices::of(learned.trust, 1) = loss.trust_at(best);
  return learned;
}

LearnedClassifier Learner::fit(std::span<const Example> examples, std::span<const Example> anchors) const {
  std::vector<const Example*> all = addresses_of(anchors);
  for (const Example& example : examples) all.push_back(&example);
  return fit_each(all);
}

CrossValidation Learner::cross_validate(std::span<const Example> examples, std::span<const Example> anchors) const {
  const std::size_t folds = std::clamp<std::size_t>(examples.size(), 1, kFolds);
  CrossValidation validation;
  for (std::size_t fold = 0; fold < folds; ++fold) {
    std::vector<const Example*> seen = addresses_of(anchors);
    for (std::size_t i = 0; i < examples.size(); ++i) {
      if (i % folds != fold) seen.push_back(&examples[i]);
    }
    validation.folds.push_back(fit_each(seen));
  }
  return validation;
}

}  // namespace ommat
