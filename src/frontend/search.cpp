#include "frontend/search.h"

#include <cmath>
#include <thread>

#include "backends/open_embedder.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/option.h"

namespace ommat {

std::vector<FoundItem> search_folder(const std::filesystem::path& folder, const Part& query,
                                     const SearchOptions& options, const std::stop_token& stop) {
  if (const auto* phrase = std::get_if<std::string>(&query); phrase != nullptr && ascii::trim(*phrase).empty()) {
    throw bad_input("the phrase is empty; give some words to search for");
  }
  const VectorIndex index(folder, stop);
  if (const auto note = index.note_on_missing()) options.on_note(*note);
  if (index.rows() == 0) throw bad_input("{}: has no vectors; embed some pictures first", folder.string());

  ModelOptions model{.name = options.embedder, .threads = options.threads};
  if (!index.settings().empty()) {
    model = embedder_of(index.settings(), model, stop);
  } else if (!model.name) {
    options.on_note(fmt::format("{}: does not say which model made its vectors, so {} is assumed; name another with {}",
                                folder.string(), kDefaultEmbedder, option::kEmbedder));
  }
  const FirstTower tower = std::holds_alternative<std::string>(query) ? FirstTower::text : FirstTower::vision;
  std::unique_ptr<Embedder> embedder = open_embedder(model, stop, tower);
  const Embedding wanted = embedder->embed({&query, 1}, Lane::interactive, stop).front();
  const std::jthread closer([&embedder] { embedder.reset(); });  // freeing its tokenizer takes a while too

  std::vector<FoundItem> found;
  for (const SearchHit& hit : search_vectors(index, wanted, options.top, options.threads, stop)) {
    found.push_back({std::string(index.id(hit.row)), std::round(1e4 * hit.score) / 1e4, index.timestamp(hit.row)});
  }
  return found;
}

}  // namespace ommat
