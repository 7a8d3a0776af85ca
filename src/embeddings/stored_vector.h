#pragma once

#include <span>
#include <string>

#include "base/embedder.h"
#include "journal/journal.h"

// How a journal holds an embedding: an ItemResult's text is its float32 values, little-endian.
namespace ommat {

inline constexpr const char* kEmbedJournalKind = "embed";

std::string vector_as_result(std::span<const float> vector);

// Empty for a failed item. Throws if it has another dimension.
Embedding stored_vector(const ItemResult& result, std::size_t dimension);

// 0 if no item has a vector.
std::size_t stored_dimension(const Journal& journal);

}  // namespace ommat
