#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "embeddings/embeddings.h"
#include "similar/copy_groups.h"
#include "similar/same_picture.h"
#include "similar/vector_index.h"

namespace ommat {

// The pictures behind an index's rows, read again from the source. A video gives a few of its frames. Rows may be read
// on several threads at once.
class ItemPictures {
 public:
  // It holds the lock of the embeddings' journal. Throws if that job is unfinished, or its source is gone.
  ItemPictures(const VectorIndex& index, std::stop_token stop);

  // Reads the row's first picture, and keeps its sketch.
  void make_sketch(std::uint32_t row);
  // Null if it was not made, or could not be read.
  [[nodiscard]] const Sketch* sketch(std::uint32_t row) const { return sketches_[row].get(); }
  // Of a row that has a sketch.
  [[nodiscard]] Quality quality(std::uint32_t row) const { return qualities_[row]; }

  // Of all the row's pictures, which are read again. Empty if they could not be read.
  [[nodiscard]] std::vector<Thumbnail> thumbnails(std::uint32_t row);

  // About the items that are gone, broken or changed since they were embedded. Throws if no item could be read.
  [[nodiscard]] std::optional<std::string> note_on_unread() const;

 private:
  // Gives the bytes of its picture files, or nothing if the item is broken or has changed.
  std::optional<std::size_t> read(std::uint32_t row, const std::function<void(Image)>& on_picture);

  const VectorIndex& index_;
  std::stop_token stop_;
  StoredEmbeddings stored_;
  std::unique_ptr<Source> source_;
  std::vector<std::unique_ptr<Sketch>> sketches_;
  std::vector<Quality> qualities_;

  std::mutex mutex_;
  std::set<std::uint32_t> unread_;
  std::string first_unread_;  // why the first of those could not be read
};

}  // namespace ommat
