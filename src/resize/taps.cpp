#include "resize/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ommat {
namespace {

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double radius_of(Filter filter) { return filter == Filter::lanczos ? 3 : filter == Filter::bicubic ? 2 : 1; }

double response(Filter filter, double x) {
  if (filter == Filter::lanczos) return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
  x = std::abs(x);
  if (filter == Filter::bilinear) return x < 1 ? 1 - x : 0;
  // Keys' cubic with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// torchvision keeps as many bits as let the largest weight fit an int16.
int fraction_bits(Rounding rounding, double largest) {
  int bits = rounding == Rounding::pillow ? ResizeTaps::kFractionBits : 0;
  while (bits < ResizeTaps::kFractionBits && 0.5 + largest * (2 << bits) < 1 << 15) ++bits;
  return bits;
}

}  // namespace

// Every rounding here is Pillow's, in its order: another would move some pixels by one.
ResizeTaps::ResizeTaps(int from, int to, Filter filter, Rounding rounding) {
  const double step = static_cast<double>(from) / to;
  const double stretch = std::max(step, 1.0);
  const double reach = radius_of(filter) * stretch;
  std::vector<double> exact;
  std::vector<std::size_t> starts = {0};
  for (int output = 0; output < to; ++output) {
    const double centre = (output + 0.5) * step;
    const int first = std::max(0, static_cast<int>(std::floor(centre - reach + 0.5)));
    const int end = std::min(from, static_cast<int>(std::floor(centre + reach + 0.5)));
    double total = 0;
    for (int input = first; input < end; ++input) {
      total += exact.emplace_back(response(filter, (input - centre + 0.5) * (1 / stretch)));
    }
    for (double& weight : std::span(exact).subspan(starts.back())) weight /= total;
    if (exact.size() % 2 == 1) exact.push_back(0);
    runs_.push_back({.first = static_cast<std::size_t>(first), .last = static_cast<std::size_t>(end - 1)});
    starts.push_back(exact.size());
  }

  const int bits = fraction_bits(rounding, std::ranges::max(exact));
  pairs_.resize(exact.size() / 2);
  for (std::size_t tap = 0; tap < exact.size(); ++tap) {
    const long weight = std::lround(exact[tap] * (1 << bits)) * (1 << (kFractionBits - bits));
    pairs_[tap / 2].high[tap % 2] = static_cast<std::int16_t>(weight >> kLowBits);
    pairs_[tap / 2].low[tap % 2] = static_cast<std::int16_t>(weight & ((1 << kLowBits) - 1));
  }
  for (std::size_t output = 0; output < runs_.size(); ++output) {
    runs_[output].pairs = {pairs_.data() + starts[output] / 2, pairs_.data() + starts[output + 1] / 2};
  }
}

}  // namespace ommat
