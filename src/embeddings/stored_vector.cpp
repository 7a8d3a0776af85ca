#include "embeddings/stored_vector.h"

#include <bit>
#include <cstring>

#include "base/error.h"

namespace ommat {

static_assert(std::endian::native == std::endian::little);

std::string vector_as_result(std::span<const float> vector) {
  return {reinterpret_cast<const char*>(vector.data()), vector.size_bytes()};
}

Embedding stored_vector(const ItemResult& result, std::size_t dimension) {
  if (result.error) return {};
  if (dimension == 0 || result.text.size() != dimension * sizeof(float)) {
    throw bad_input("the journal's embeddings differ in size; restore it from a copy, or remove it to start again");
  }
  Embedding vector(dimension);
  std::memcpy(vector.data(), result.text.data(), result.text.size());
  return vector;
}

std::size_t stored_dimension(const Journal& journal) {
  const std::optional<JobItem> item = journal.first_answered();
  const std::optional<ItemResult> result = item ? journal.result_of(*item) : std::nullopt;
  return result ? result->text.size() / sizeof(float) : 0;
}

}  // namespace ommat
