#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "policy/pass_rates.h"

// Which items to put to a judge, which is a large model or a person.
namespace ommat {

// An item that may be asked about.
struct Candidate {
  std::uint64_t key = 0;  // stays the same when other items come and go, such as a hash of its id
  float margin = 0;       // see margin_of()
};

// The places in `candidates` of the `count` that teach the most, in the order to ask. The least certain take turns with
// random ones, since a classifier can be sure and wrong.
std::vector<std::size_t> choose_questions(std::span<const Candidate> candidates, std::size_t count, std::uint64_t seed);

// The places of the first `count` candidates of a random order that ignores margins, and is independent of
// choose_questions(). Every prefix is a random sample.
std::vector<std::size_t> choose_audit(std::span<const Candidate> candidates, std::size_t count, std::uint64_t seed);

// How many of a set's answers match a judge's.
struct Audit {
  std::size_t items = 0;
  std::size_t known = 0;            // all the judged items, the sample too
  std::size_t known_matches = 0;    // by their answers as they now stand, after any correction
  std::size_t sampled = 0;          // drawn at random from the items that the learner has not seen
  std::size_t sampled_matches = 0;  // by the answers that they had before they were judged

  // The share of all items that match, with its 95% interval. Only the items that nobody judged are in doubt.
  [[nodiscard]] Rate share() const;
};

}  // namespace ommat
