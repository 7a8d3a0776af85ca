// Prints the least milliseconds that the text model takes for a pass over so many tokens of one sequence, each with its
// logits, as when a draft is verified: pass_times MODEL_FOLDER THREADS CONTEXT ROWS...
#include <chrono>
#include <numeric>
#include <string>

#include "base/time.h"
#include "models/family.h"

int main(int count, char** arguments) {
  using namespace ommat;
  constexpr int kFirstRows = 4;
  constexpr int kRounds = 9;
  constexpr std::size_t kMostRows = 64;
  if (count <= kFirstRows) return 2;
  Compute compute(std::stoi(arguments[2]));
  const Network network = load_network(ModelFiles(arguments[1]), Precision::fast, compute);
  const std::size_t context = std::stoul(arguments[3]);
  std::vector<Page> pages(context + kMostRows);
  std::iota(pages.begin(), pages.end(), 0);

  // Untouched pages would all be one page of zeros, which stays in the cache.
  const Decoder::Shape& shape = network.decoder->shape();
  const DecoderMemory memory{.pages = KvMemory(shape.kv, pages.size()),
                             .window = KvMemory(shape.sliding_kv, 0),
                             .states = Mapping(0, Mapping::Pages::huge)};
  for (std::size_t layer = 0; layer < shape.kv.layers.size(); ++layer) {
    const std::vector<float> values(shape.kv.layers[layer].width(), 1);
    for (const Page page : pages) store_kv(memory.pages, layer, page, values, values);
  }

  std::vector<Duration> least(count, Duration::max());
  for (int round = 0; round < kRounds; ++round) {
    for (int i = kFirstRows; i < count; ++i) {
      std::vector<BatchRow> rows;
      for (std::size_t row = 0; row < std::min<std::size_t>(std::stoul(arguments[i]), kMostRows); ++row)
        rows.push_back({.context = Context(pages).first(context + row + 1), .wants_logits = true});
      const Instant start = Clock::now();
      network.decoder->forward(compute, rows, memory);
      least[i] = std::min(least[i], Clock::now() - start);
    }
  }
  for (int i = kFirstRows; i < count; ++i)
    fmt::println("{:.2f}", std::chrono::duration<double, std::milli>(least[i]).count());
}
