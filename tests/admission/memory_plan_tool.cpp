// Plans each line of standard input, and prints the plan or "refused" and the reason. A line has the budget, the
// overhead, the five factors ("-" for an absent one) and then the manifests.
#include <iostream>
#include <sstream>
#include <string>

#include "admission/manifest.h"
#include "base/error.h"

int main() try {
  using namespace ommat;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::uint64_t budget = 0;
    std::uint64_t overhead = 0;
    words >> budget >> overhead;
    MemoryPolicy policy;
    for (const MemoryFactor& factor : kMemoryFactors) {
      std::string word;
      if (words >> word && word != "-") policy.*factor.value = std::stoll(word);
    }
    std::string manifests;
    std::getline(words, manifests);
    try {
      std::cout << plan_json(plan_memory(parse_manifests(manifests), policy, budget, overhead)) << '\n';
    } catch (const Error& error) {
      std::cout << "refused " << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
