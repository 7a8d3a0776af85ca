// The kernels' best rates on SmolVLM-256M's shapes, in G operations a second, as JSON. Its argument is the threads.
#include <fmt/base.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/random.h"
#include "base/time.h"
#include "kernels/attention.h"
#include "kernels/linear.h"

namespace ommat {
namespace {

constexpr std::size_t kPatches = 1024;
constexpr std::size_t kWidth = 768;

std::vector<float> noise(std::size_t count) {
  Random random(count);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.unit() - 0.5);
  return values;
}

template <typename Work>
double best_rate(std::size_t operations, const Work& work) {
  Duration best = Duration::max();
  for (int run = 0; run < 12; ++run) {
    const Instant start = Clock::now();
    work();
    best = std::min(best, Clock::now() - start);
  }
  return static_cast<double>(operations) / std::chrono::duration<double, std::nano>(best).count();
}

double encoder_linear_rate(Compute& compute, WeightFormat format) {
  constexpr std::array<std::array<std::size_t, 2>, 4> kShapes = {{{2304, 768}, {768, 768}, {3072, 768}, {768, 3072}}};
  const std::vector<float> values = noise(kPatches * 3072);
  Arena arena;
  Scratch out;
  std::vector<Weights> layers;
  std::size_t operations = 0;
  for (const auto& [outputs, inputs] : kShapes) {
    const LayerTensors layer{{NumberType::f32, reinterpret_cast<const std::uint8_t*>(values.data()), outputs, inputs}};
    layers.push_back(pack_weights(compute, arena, format, {&layer, 1}));
    operations += 2 * kPatches * outputs * inputs;
  }
  return best_rate(operations, [&] {
    for (const Weights& layer : layers) {
      linear(compute, {values.data(), kPatches, layer.inputs}, layer, out.matrix(kPatches, layer.outputs));
    }
  });
}

double encoder_attention_rate(Compute& compute, Precision precision) {
  const std::vector<float> qkv = noise(kPatches * 3 * kWidth);
  Scratch out;
  return best_rate(4 * kPatches * kPatches * kWidth, [&] {
    attend_all(compute, {qkv.data(), kPatches, 3 * kWidth}, 12, precision, out.matrix(kPatches, kWidth));
  });
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) try {
  using namespace ommat;
  Compute compute(argc > 1 ? std::stoi(argv[1]) : 1);
  fmt::println(R"({{"encoder_linear": {{"float32": {:.0f}, "int16": {:.0f}, "int8": {:.0f}}},)",
               encoder_linear_rate(compute, WeightFormat::f32), encoder_linear_rate(compute, WeightFormat::int16),
               encoder_linear_rate(compute, WeightFormat::int8));
  fmt::println(R"( "encoder_attention": {{"float32": {:.0f}, "int16": {:.0f}}}}})",
               encoder_attention_rate(compute, Precision::f32), encoder_attention_rate(compute, Precision::fast));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
