#pragma once

#include <Eigen/Core>
#include <functional>
#include <span>

// Eigen, for this module's sources alone.
namespace ommat::matrices {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXf;

// Views contiguous floats as rows of `width`.
template <typename Floats>
auto of(Floats& values, std::size_t width) {
  using Viewed =
      std::conditional_t<std::is_const_v<std::remove_pointer_t<decltype(values.data())>>, const Matrix, Matrix>;
  return Eigen::Map<Viewed>(values.data(), static_cast<Eigen::Index>(values.size() / width),
                            static_cast<Eigen::Index>(width));
}

// Gives its value at a point, and fills in its gradient there.
using Objective = std::function<double(const Vector& point, Vector& gradient)>;

// The minimum of a smooth convex function, by L-BFGS from the origin.
Vector minimise(const Objective& objective, Eigen::Index dimensions);

// The weighted cross-entropy of rows of logits, which it replaces with its gradient.
double cross_entropy(Matrix& logits, const Matrix& targets, const Vector& weights);

}  // namespace ommat::matrices
