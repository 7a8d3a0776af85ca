#pragma once

#include <span>
#include <string>
#include <vector>

namespace ommat {

// For each choice, the ways in which a model may write it as a whole answer: with a leading space, capital letters, a
// full stop, or spaces for hyphens and underscores. No spelling belongs to two choices.
std::vector<std::vector<std::string>> spellings_of(std::span<const std::string> choices);

}  // namespace ommat
