#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/request.h"
#include "base/threads.h"
#include "similar/search.h"

namespace ommat {

struct SearchOptions {
  std::optional<std::string> embedder;  // by default the one that the folder names
  std::size_t top = kDefaultSearchResults;
  int threads = default_threads();
  std::function<void(const std::string&)> on_note;
};

struct FoundItem {
  std::string id;
  double score = 0;                 // the cosine, to four decimals
  std::optional<double> timestamp;  // of a frame, in seconds
};

// Embeds a phrase or a picture with the model that made the folder's embeddings, and finds the nearest items.
std::vector<FoundItem> search_folder(const std::filesystem::path& folder, const Part& query,
                                     const SearchOptions& options, const std::stop_token& stop);

}  // namespace ommat
