#include "similar/duplicates.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/option.h"
#include "similar/copy_groups.h"
#include "similar/item_pictures.h"

namespace ommat {
namespace {

// Low, since a small or blocky copy can be further from its original than another picture is. The pixels decide.
constexpr double kCandidateCosine = 0.75;
constexpr double kVectorsOnlyCosine = 0.97;

// Checks for a stop, and passes the progress on from any thread.
class StageProgress {
 public:
  StageProgress(const DuplicateOptions& options, std::stop_token stop) : options_(options), stop_(std::move(stop)) {}

  void start(std::string_view stage, std::size_t total) {
    stage_ = stage;
    total_ = total;
    done_ = 0;
  }

  void advance(std::size_t steps = 1) {
    if (stop_.stop_requested()) throw cancelled();
    const std::scoped_lock lock(mutex_);
    done_ = std::min(done_ + steps, total_);
    if (options_.on_progress) options_.on_progress(stage_, done_, total_);
  }

 private:
  const DuplicateOptions& options_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::string_view stage_;
  std::size_t total_ = 0;
  std::size_t done_ = 0;
};

void require_one_embedder(const VectorIndex& ours, const VectorIndex& theirs) {
  if (std::filesystem::equivalent(ours.folder(), theirs.folder())) {
    throw bad_input("{} {} is the folder that is searched; leave it out to find the copies within one folder",
                    option::kAgainst, theirs.folder().string());
  }
  if (ours.rows() == 0 || theirs.rows() == 0) return;
  if (!ours.may_share_embedder(theirs) || ours.dimension() != theirs.dimension()) {
    throw bad_input(
        "{} and {} were embedded by different models, so their vectors cannot be compared; embed both with "
        "one {}",
        ours.folder().string(), theirs.folder().string(), option::kModel);
  }
}

// Each pair has a row of `ours` as its query, whichever side found it.
std::vector<NearPair> find_candidates(Compute& compute, const VectorIndex& ours, const VectorIndex& theirs,
                                      double threshold, StageProgress& progress) {
  const auto near = [&](const VectorIndex& queries, const VectorIndex& base) {
    progress.start("comparing vectors", base.rows());
    return find_near_pairs(compute, queries, base, static_cast<float>(threshold),
                           [&progress](std::size_t rows) { progress.advance(rows); });
  };
  std::vector<NearPair> pairs = near(ours, theirs);
  if (&ours == &theirs) {
    for (NearPair& pair : pairs) pair = {std::min(pair.query, pair.found), std::max(pair.query, pair.found)};
  } else {
    for (const NearPair& pair : near(theirs, ours)) pairs.push_back({pair.found, pair.query});
  }
  std::ranges::sort(pairs);
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  return pairs;
}

// Reads each picture once, and keeps the pairs whose sketches agree.
void drop_unlike_pairs(Compute& compute, std::vector<NearPair>& pairs, ItemPictures& ours, ItemPictures& theirs,
                       StageProgress& progress) {
  std::vector<std::uint32_t> our_rows;
  std::vector<std::uint32_t> their_rows;
  for (const NearPair& pair : pairs) {
    our_rows.push_back(pair.query);
    (&ours == &theirs ? our_rows : their_rows).push_back(pair.found);
  }
  const auto make_sketches = [&](ItemPictures& side, std::vector<std::uint32_t> rows) {
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    progress.start("reading pictures", rows.size());
    compute.for_each_row(rows.size(), [&](std::size_t i) {
      side.make_sketch(rows[i]);
      progress.advance();
    });
  };
  make_sketches(ours, std::move(our_rows));
  make_sketches(theirs, std::move(their_rows));

  progress.start("comparing pictures", pairs.size());
  constexpr NearPair kDropped{UINT32_MAX, UINT32_MAX};
  compute.for_each_row(pairs.size(), [&](std::size_t i) {
    const Sketch* ours_sketch = ours.sketch(pairs[i].query);
    const Sketch* theirs_sketch = theirs.sketch(pairs[i].found);
    if (ours_sketch == nullptr || theirs_sketch == nullptr || !may_be_same_picture(*ours_sketch, *theirs_sketch))
      pairs[i] = kDropped;
    progress.advance();
  });
  std::erase(pairs, kDropped);
}

std::vector<RowGroup> group_by_pixels(Compute& compute, std::vector<NearPair> pairs, ItemPictures& ours,
                                      ItemPictures& theirs, StageProgress& progress) {
  drop_unlike_pairs(compute, pairs, ours, theirs, progress);
  progress.start("confirming copies", pairs.size());
  const CopyTest test_for = [&](std::uint32_t kept) {
    return [&, original = theirs.thumbnails(kept)](std::uint32_t row) {
      progress.advance();
      return !original.empty() && std::ranges::equal(original, ours.thumbnails(row), is_same_picture);
    };
  };
  if (&ours != &theirs) return group_copies_across(compute, pairs, test_for);
  return group_copies(compute, pairs, std::bind_front(&ItemPictures::quality, &ours), test_for);
}

std::vector<RowGroup> group_by_vectors(Compute& compute, std::span<const NearPair> pairs, const VectorIndex& ours,
                                       const VectorIndex& theirs, double threshold) {
  const CopyTest test_for = [&](std::uint32_t kept) {
    return [&, kept](std::uint32_t row) {
      return reaches(cosine(theirs.vector(kept), ours.vector(row)), static_cast<float>(threshold));
    };
  };
  if (&ours != &theirs) return group_copies_across(compute, pairs, test_for);
  return group_copies(compute, pairs, [](std::uint32_t) { return Quality(); }, test_for);
}

}  // namespace

std::vector<DuplicateGroup> find_duplicates(const std::filesystem::path& folder, const DuplicateOptions& options,
                                            const std::stop_token& stop) {
  const auto note = [&options](const std::optional<std::string>& text) {
    if (text && options.on_note) options.on_note(*text);
  };
  // With one folder, the front and the back of each of these are the same.
  std::vector<VectorIndex> indexes;
  indexes.emplace_back(folder, stop);
  if (options.against) {
    indexes.emplace_back(*options.against, stop);
    require_one_embedder(indexes.front(), indexes.back());
  }
  bool vectors_only = options.vectors_only;
  for (const VectorIndex& index : indexes) {
    note(index.note_on_missing());
    if (vectors_only || StoredEmbeddings::exist_in(index.folder())) continue;
    note(
        fmt::format("{}: has no record of its source, so only the vectors are compared, which can join different "
                    "things that look alike",
                    index.folder().string()));
    vectors_only = true;
  }
  std::deque<ItemPictures> pictures;
  for (const VectorIndex& index : indexes) {
    if (!vectors_only) pictures.emplace_back(index, stop);
  }

  Compute compute(options.threads);
  StageProgress progress(options, stop);
  const double threshold = options.threshold.value_or(vectors_only ? kVectorsOnlyCosine : kCandidateCosine);
  std::vector<NearPair> pairs = find_candidates(compute, indexes.front(), indexes.back(), threshold, progress);
  for (const VectorIndex& index : indexes) index.release(0, index.rows());
  const std::vector<RowGroup> found =
      vectors_only ? group_by_vectors(compute, pairs, indexes.front(), indexes.back(), threshold)
                   : group_by_pixels(compute, std::move(pairs), pictures.front(), pictures.back(), progress);
  for (const ItemPictures& side : pictures) note(side.note_on_unread());

  std::vector<DuplicateGroup> groups;
  for (const RowGroup& rows : found) {
    DuplicateGroup& group = groups.emplace_back();
    for (const std::uint32_t row : rows) {
      const VectorIndex& index = group.empty() ? indexes.back() : indexes.front();
      group.push_back({std::string(index.id(row)), index.position(row)});
    }
  }
  return groups;
}

}  // namespace ommat
