#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "policy/coverage_pool.h"
#include "stream/options.h"

namespace ommat {

// A checkpoint: how far one span has come, by what it has yielded.
struct StreamState {
  std::string dataset;   // a hash of the chosen episodes' lengths, the rate and the columns' names
  std::string revision;  // the Hub's commit, if it is there
  std::string episodes;  // a hash of which were chosen
  std::vector<std::string> cameras;
  Coverage coverage = Coverage::exact;
  OrderKey order;

  std::vector<EpochStage> earlier;  // the layouts in which this epoch was read before
  StreamShare share;
  std::size_t pool_size = 1;
  std::uint64_t handed = 0;
  std::size_t swaps = 0;  // of the sampled pool
};

// As JSON text.
std::string write_state(const StreamState& state);
StreamState read_state(const std::string& text);

// Where the stream `own` goes on from `saved`: its own span's state, or those of all spans of any layout. Throws if
// they are of another dataset, selection or order.
StreamState resumed_state(StreamState own, std::span<const StreamState> saved);

}  // namespace ommat
