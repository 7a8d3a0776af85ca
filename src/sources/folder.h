#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "sources/file_tree.h"
#include "sources/source.h"

namespace ommat {

// Whether its name or its first bytes say so. An unreadable file counts too, so that its row gets an error.
bool is_media_file(const TreeFile& file, const FileTree& tree);

// A folder or an archive, with an item for each picture, document or video. Other layouts list their items in their own
// ways.
class FolderSource : public Source {
 public:
  FolderSource(SourceOptions options, SharedTree tree)
      : Source(std::move(options), Kind::folder), tree_(std::move(tree)) {}

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const final;
  [[nodiscard]] std::optional<std::string> path_of(const JobItem& item) const final;

 protected:
  [[nodiscard]] const FileTree& tree() const { return *tree_; }

  // It is named after the first.
  static JobItem item_of(std::span<const TreeFile> files);

  Skipped list(const std::vector<std::string>& fields, const Visit& visit, const std::stop_token& stop) const override;
  [[nodiscard]] bool may_be_document(const JobItem& item) const final;
  [[nodiscard]] OpenedFile open_only_file(const JobItem& item, const std::stop_token& stop) const final;

 private:
  SharedTree tree_;
};

// Whether it is a table that describes the files beside it, as in Hugging Face's image folders.
bool is_metadata_file(std::string_view path);

// `tables` are the locations of the metadata files that give the columns. If none names files, it is a plain folder.
std::unique_ptr<Source> open_metadata_source(SourceOptions options, SharedTree tree,
                                             std::span<const std::string> tables, const std::stop_token& stop);

// Null unless the first files of these tars are WebDataset's samples.
std::unique_ptr<Source> open_webdataset_source(SourceOptions options, SharedTree tars, const std::stop_token& stop);

}  // namespace ommat
