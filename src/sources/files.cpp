#include <utility>

#include "media/part.h"
#include "sources/kinds.h"
#include "sources/names.h"

namespace ommat {
namespace {

class FileSource final : public Source {
 public:
  FileSource(SourceOptions options, SharedSource file)
      : Source(std::move(options), Kind::file), file_(std::move(file)) {}

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token&) const override {
    return {media_part(item.id, file_, options().detail, options().frames)};
  }

 private:
  Skipped list(const std::vector<std::string>&, const Visit& visit, const std::stop_token&) const override {
    visit({.id = id_of_path(file_name_of(options().location)), .content_version = file_version(*file_)});
    return {};
  }

  [[nodiscard]] bool may_be_document(const JobItem&) const override { return true; }

  [[nodiscard]] OpenedFile open_only_file(const JobItem&, const std::stop_token&) const override {
    return {.name = id_of_path(file_name_of(options().location)), .file = file_};
  }

  SharedSource file_;
};

}  // namespace

std::unique_ptr<Source> open_file_source(SourceOptions options, SharedSource file) {
  return std::make_unique<FileSource>(std::move(options), std::move(file));
}

}  // namespace ommat
