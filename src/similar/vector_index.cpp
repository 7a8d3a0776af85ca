#include "similar/vector_index.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/ascii.h"
#include "base/draft_file.h"
#include "base/error.h"
#include "base/file_lock.h"
#include "base/json.h"
#include "base/option.h"
#include "base/pause.h"
#include "embeddings/embeddings.h"
#include "similar/vector_file.h"
#include "storage/store.h"

// The copy holds the vectors, the entries, the ids, a description in JSON, and that description's length.
namespace ommat {
namespace {

constexpr int kIndexVersion = 1;
constexpr std::size_t kMaxVectorDimension = 16'384;
constexpr std::size_t kMaxIndexRows = 1'000'000'000;

template <typename Value>
ByteView bytes_of_values(std::span<const Value> values) {
  return {reinterpret_cast<const std::uint8_t*>(values.data()), values.size_bytes()};
}

std::size_t vectors_bytes(std::size_t rows, std::size_t dimension) {
  return round_up(rows * dimension * sizeof(std::int16_t), alignof(VectorIndex::Entry));
}

// Null if the copy is cut short.
Json description_of(ByteView copy) {
  std::uint64_t length = 0;
  if (copy.size() < sizeof length) return nullptr;
  std::memcpy(&length, copy.last(sizeof length).data(), sizeof length);
  if (length > copy.size() - sizeof length) return nullptr;
  return json_or_discarded(as_text(copy.last(length + sizeof length).first(length)));
}

void write_index(const SharedSource& vectors, const std::string& name, const std::string& content_version,
                 const std::filesystem::path& path, const std::stop_token& stop) {
  const DraftFile file(path);
  std::vector<std::int16_t> unwritten;
  std::vector<VectorIndex::Entry> entries;
  std::string ids;
  std::size_t dimension = 0;
  std::int64_t position = -1;
  std::map<std::string, std::string> footer = read_vector_file(vectors, name, [&](const VectorRow& row) {
    const auto& [id, vector, timestamp] = row;
    ++position;
    if (vector.empty()) return;
    if (dimension == 0) dimension = vector.size();
    if (dimension > kMaxVectorDimension || entries.size() == kMaxIndexRows) {
      throw bad_input("{}: passes the limit of {} vectors of {} dimensions; embed the source in parts", name,
                      kMaxIndexRows, kMaxVectorDimension);
    }
    const std::vector<std::int16_t> fixed = to_fixed(vector);
    if (fixed.size() != dimension) {
      throw bad_input("{}: the vector of '{}' is zero, not finite or of another dimension; run embed again", name, id);
    }
    unwritten.insert(unwritten.end(), fixed.begin(), fixed.end());
    ids += id;
    entries.push_back({position, ids.size(), timestamp.value_or(NAN)});
    if (unwritten.size() < kMiB) return;
    if (stop.stop_requested()) throw cancelled();
    file.draft().write(bytes_of_values<std::int16_t>(unwritten));
    unwritten.clear();
  });
  unwritten.resize(unwritten.size() + vectors_bytes(entries.size(), dimension) / 2 - entries.size() * dimension);

  footer.erase("ARROW:schema");
  const std::string description = to_text({{"version", kIndexVersion},
                                           {"source", content_version},
                                           {"dimension", dimension},
                                           {"rows", entries.size()},
                                           {"failed", position + 1 - std::ssize(entries)},
                                           {"footer", footer}});
  const std::uint64_t length = description.size();
  for (const ByteView part : {bytes_of_values<std::int16_t>(unwritten), bytes_of_values<VectorIndex::Entry>(entries),
                              as_bytes(ids), as_bytes(description), bytes_of_values<std::uint64_t>({&length, 1})}) {
    file.draft().write(part);
  }
  file.publish();
}

MappedFile current_index(const std::filesystem::path& folder, const std::stop_token& stop) {
  const std::string name = (folder / kEmbeddingsFile).string();
  const SharedSource vectors = find_source(std::filesystem::absolute(name).string(), {.stop = stop});
  if (!vectors) throw bad_input("{}: has no {}; give the folder that embed wrote", folder.string(), kEmbeddingsFile);

  const std::string content_version =
      fmt::format("{} {}", vectors->size(), std::filesystem::last_write_time(name).time_since_epoch().count());
  const std::filesystem::path path = folder / kEmbeddingsFolder / "search.index";
  const auto is_current = [&] {
    const Json found = std::filesystem::exists(path) ? description_of(MappedFile(path).bytes()) : Json();
    return found.is_object() && found.value("version", 0) == kIndexVersion &&
           found.value("source", "") == content_version;
  };
  if (!is_current()) {
    std::error_code reported_by_the_lock;
    std::filesystem::create_directory(path.parent_path(), reported_by_the_lock);
    const FileLock lock(path.string() + ".lock");
    while (!lock.try_take()) pause_for(std::chrono::milliseconds(50), stop);
    if (!is_current()) write_index(vectors, name, content_version, path, stop);
  }
  return MappedFile(path);
}

}  // namespace

std::vector<std::int16_t> to_fixed(std::span<const float> vector) {
  const double norm = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  if (!std::isnormal(norm)) return {};
  const auto scale = static_cast<float>(kFixedOne / norm);
  std::vector<std::int16_t> fixed(vector.size());
  std::ranges::transform(vector, fixed.begin(), [scale](float value) {
    return static_cast<std::int16_t>(value * scale + std::copysign(0.5F, value));
  });
  return fixed;
}

float cosine(FixedVector a, FixedVector b) {
  const int sum = std::inner_product(a.begin(), a.end(), b.begin(), 0);
  return std::clamp(static_cast<float>(sum) / (kFixedOne * kFixedOne), -1.0F, 1.0F);
}

VectorIndex::VectorIndex(const std::filesystem::path& folder, const std::stop_token& stop)
    : folder_(folder), file_(current_index(folder, stop)) {
  const Json description = description_of(file_.bytes());
  const Json& footer = description.at("footer");
  settings_ = parse_json(footer.value("ommat.settings", "{}"), folder.string()).get<Settings>();
  pending_ = ascii::to_number(footer.value("ommat.unfinished", "0")).value_or(0);
  dimension_ = description.at("dimension");
  failed_ = description.at("failed");
  const std::size_t rows = description.at("rows");
  const ByteView after_vectors = file_.bytes().subspan(vectors_bytes(rows, dimension_));
  vectors_ = {reinterpret_cast<const std::int16_t*>(file_.bytes().data()), rows * dimension_};
  entries_ = {reinterpret_cast<const Entry*>(after_vectors.data()), rows};
  ids_ = as_text(after_vectors.subspan(entries_.size_bytes()));
}

std::string_view VectorIndex::id(std::size_t row) const {
  const std::uint64_t start = row == 0 ? 0 : entries_[row - 1].id_end;
  return ids_.substr(start, entries_[row].id_end - start);
}

bool VectorIndex::may_share_embedder(const VectorIndex& other) const {
  const ModelSettingNames names(option::kEmbedder.flag);
  const std::string& key = settings_.contains(names.fingerprint) && other.settings_.contains(names.fingerprint)
                               ? names.fingerprint
                               : names.name;
  return settings_.empty() || other.settings_.empty() ||
         setting_named(settings_, key) == setting_named(other.settings_, key);
}

std::optional<double> VectorIndex::timestamp(std::size_t row) const {
  return std::isnan(entries_[row].timestamp) ? std::nullopt : std::optional(entries_[row].timestamp);
}

std::optional<std::string> VectorIndex::note_on_missing() const {
  if (failed_ + pending_ == 0) return std::nullopt;
  return fmt::format("{}: {} of its {} items have no vector and are left out; {}", folder_.string(), failed_ + pending_,
                     rows() + failed_ + pending_,
                     pending_ > 0 ? "run embed again to finish it" : "see the column 'error'");
}

void VectorIndex::release(std::size_t first, std::size_t count) const {
  file_.release(bytes_of_values(vectors_.subspan(first * dimension_, count * dimension_)));
}

}  // namespace ommat
