#include "policy/matrices.h"

#include <cmath>
#include <deque>
#include <ranges>

namespace ommat::matrices {
namespace {

struct Curvature {
  Vector step;
  Vector gradient_change;
  float product = 0;
  float share = 0;
};

// The gradient times the inverse Hessian that `history` implies.
Vector newton_direction(Vector direction, std::deque<Curvature>& history) {
  if (history.empty()) return direction.normalized();
  for (Curvature& pair : history | std::views::reverse) {
    pair.share = pair.step.dot(direction) / pair.product;
    direction -= pair.share * pair.gradient_change;
  }
  direction *= history.back().product / history.back().gradient_change.squaredNorm();
  for (const Curvature& pair : history) {
    direction += (pair.share - pair.gradient_change.dot(direction) / pair.product) * pair.step;
  }
  return direction;
}

}  // namespace

Vector minimise(const Objective& objective, Eigen::Index dimensions) {
  constexpr int kMostSteps = 100;
  constexpr std::size_t kHistory = 6;
  constexpr double kTolerance = 1e-4;
  constexpr float kShortestStep = 1e-6F;

  Vector point = Vector::Zero(dimensions);
  Vector gradient(dimensions);
  Vector next_gradient(dimensions);
  double value = objective(point, gradient);
  std::deque<Curvature> history;
  for (int steps = 0; steps < kMostSteps && gradient.norm() > kTolerance; ++steps) {
    const Vector direction = newton_direction(gradient, history);
    const double slope = gradient.dot(direction);
    float length = 1;
    double next_value = objective(point - direction, next_gradient);
    while (!(next_value <= value - kTolerance * length * slope)) {
      length /= 2;
      if (length < kShortestStep) return point;
      next_value = objective(point - length * direction, next_gradient);
    }
    Curvature pair{-length * direction, next_gradient - gradient};
    pair.product = pair.step.dot(pair.gradient_change);
    point += pair.step;
    if (!(pair.product > 0) || (steps > 1 && value - next_value < kTolerance * std::abs(next_value))) break;
    history.push_back(std::move(pair));
    if (history.size() > kHistory) history.pop_front();
    gradient.swap(next_gradient);
    value = next_value;
  }
  return point;
}

double cross_entropy(Matrix& logits, const Matrix& targets, const Vector& weights) {
  double loss = 0;
  for (Eigen::Index i = 0; i < logits.rows(); ++i) {
    auto row = logits.row(i).array();
    row -= row.maxCoeff();
    const float expected = (row * targets.row(i).array()).sum();
    // The bound keeps subnormal numbers, which are slow, out of the products that follow.
    row = row.max(-40.0F).exp();
    const float sum = row.sum();
    loss += weights[i] * (std::log(sum) - expected);
    row = weights[i] * (row / sum - targets.row(i).array());
  }
  return loss;
}

}  // namespace ommat::matrices
