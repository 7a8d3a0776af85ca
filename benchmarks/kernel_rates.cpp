// The kernels' best rates on SmolVLM-256M's shapes, in G operations a second, as JSON. Its argument is the threads.
#include <fmt/base.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "base/random.h"
#include "base/time.h"
#include "kernels/attention.h"
#include "kernels/linear.h"
#include "kernels/paged_attention.h"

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

// The outputs and inputs of a block's four layers.
using Shapes = std::array<std::array<std::size_t, 2>, 4>;
constexpr Shapes kEncoder = {{{2304, 768}, {768, 768}, {3072, 768}, {768, 3072}}};
constexpr Shapes kDecoder = {{{960, 576}, {576, 576}, {3072, 576}, {576, 1536}}};

double linear_rate(Compute& compute, WeightFormat format, const Shapes& shapes, std::size_t blocks, std::size_t rows) {
  const std::vector<float> values = noise(kPatches * 3072);
  Arena arena;
  Scratch out;
  std::vector<Weights> layers;
  std::size_t operations = 0;
  for (std::size_t i = 0; i < blocks * shapes.size(); ++i) {
    const auto [outputs, inputs] = shapes[i % shapes.size()];
    const LayerTensors layer{{NumberType::f32, reinterpret_cast<const std::uint8_t*>(values.data()), outputs, inputs}};
    layers.push_back(pack_weights(compute, arena, format, {&layer, 1}));
    operations += 2 * rows * outputs * inputs;
  }
  return best_rate(operations, [&] {
    for (const Weights& layer : layers) {
      linear(compute, {values.data(), rows, layer.inputs}, layer, out.matrix(rows, layer.outputs));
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

// The last `rows` tokens of a context, through every layer.
double decoder_attention_rate(Compute& compute, std::size_t tokens, std::size_t rows) {
  constexpr std::size_t kQueryWidth = 576;
  constexpr std::size_t kKvWidth = 192;
  const KvMemory memory({.layers = std::vector<KvLayer>(30, {3, 64}), .precision = Precision::fast}, tokens);
  const std::size_t layers = memory.shape().layers.size();
  const std::vector<float> values = noise(tokens + rows * kQueryWidth);
  std::vector<Page> pages(tokens);
  std::iota(pages.begin(), pages.end(), 0);
  for (std::size_t layer = 0; layer < layers; ++layer) {
    for (const Page page : pages)
      store_kv(memory, layer, page, {&values[page], kKvWidth}, {&values[page + 1], kKvWidth});
  }
  std::vector<Context> contexts;
  std::size_t operations = 0;
  for (std::size_t sees = tokens - rows + 1; sees <= tokens; ++sees) {
    contexts.emplace_back(pages.data(), sees);
    operations += 4 * layers * sees * kQueryWidth;
  }
  Scratch out;
  return best_rate(operations, [&] {
    for (std::size_t layer = 0; layer < layers; ++layer) {
      attend_pages(compute, {values.data(), rows, kQueryWidth}, contexts, memory, layer, out.matrix(rows, kQueryWidth));
    }
  });
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) try {
  using namespace ommat;
  Compute compute(argc > 1 ? std::stoi(argv[1]) : 1);
  const auto encoder = [&](WeightFormat format) { return linear_rate(compute, format, kEncoder, 1, kPatches); };
  const WeightFormat quickest = quickest_format(compute.kernels());
  const WeightFormat bytes = quickest == WeightFormat::int8 ? quickest : WeightFormat::bounded_int8;
  const auto decoder = [&](std::size_t rows) {
    return linear_rate(compute, WeightFormat::grouped_int8, kDecoder, 30, rows);
  };
  fmt::println(R"({{"encoder_linear": {{"float32": {:.0f}, "int16": {:.0f}, "int8": {:.0f}}},)",
               encoder(WeightFormat::f32), encoder(WeightFormat::int16), encoder(bytes));
  fmt::println(R"( "decoder_linear_by_rows": {{"1": {:.0f}, "4": {:.0f}, "6": {:.0f}, "8": {:.0f}, "96": {:.0f}}},)",
               decoder(1), decoder(4), decoder(6), decoder(8), decoder(96));
  for (const auto& [name, rows] : {std::pair("decoding", 1U), std::pair("prefill", 96U)}) {
    fmt::println(R"( "{}_attention_by_tokens": {{"128": {:.1f}, "1024": {:.1f}, "8192": {:.1f}}},)", name,
                 decoder_attention_rate(compute, 128, rows), decoder_attention_rate(compute, 1024, rows),
                 decoder_attention_rate(compute, 8192, rows));
  }
  fmt::println(R"( "encoder_attention": {{"float32": {:.0f}, "fast": {:.0f}}}}})",
               encoder_attention_rate(compute, Precision::f32), encoder_attention_rate(compute, Precision::fast));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
