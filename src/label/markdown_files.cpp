#include "label/markdown_files.h"

#include <utility>

#include "base/ascii.h"
#include "base/file.h"
#include "markdown/markdown.h"
#include "sources/pages.h"
#include "sources/plain_name.h"
#include "storage/store.h"

namespace ommat {
namespace {

// The id's own folders and name, as far as they are safe under any folder.
std::string plain_path(const std::string& id) {
  constexpr std::size_t kMostPathBytes = 1024;
  std::filesystem::path path;
  for (const std::filesystem::path& part :
       std::filesystem::path(is_remote(id) ? shown_location(id) : id).relative_path()) {
    if (part.empty() || part == ".") continue;
    if (ascii::lower(path.native()).ends_with(".md")) path += "_";  // a file may want that name
    path /= plain_name(part.native());
  }
  return path.empty() || path.native().size() > kMostPathBytes ? plain_name(id) : path.native();
}

// So that a file never passes for whole when it is not.
std::string remark_on(const JobItem& item, const std::vector<Label>& labels) {
  const std::string page = fmt::format("page {}", page_of(item).value_or(1));
  if (labels.empty()) return fmt::format("<!-- {} is missing: see its error in labels.parquet -->", page);
  const Label& label = labels.front();
  if (label.reason == FinishReason::stop || label.answered_by == AnsweredBy::person) return "";
  return fmt::format("<!-- {} {} -->", page,
                     label.reason == FinishReason::repetition ? "was stopped in a loop" : "was cut short");
}

}  // namespace

void MarkdownFiles::add(const JobItem& item, const std::vector<Label>& labels) {
  const std::string document(document_id_of(item));
  if (open_ && open_->id != document) close_document();
  if (!open_)
    open_ = {.id = document, .next_position = item.position, .is_whole = !is_page_of(item.position - 1, document)};
  open_->is_whole = open_->is_whole && item.position == open_->next_position;
  open_->next_position = item.position + 1;
  open_->has_answer = open_->has_answer || !labels.empty();
  if (!labels.empty()) append_block(open_->text, labels.front().answer);
  append_block(open_->text, remark_on(item, labels));
}

std::size_t MarkdownFiles::finish() {
  close_document();
  return written_;
}

bool MarkdownFiles::is_page_of(std::int64_t position, const std::string& document) const {
  const std::optional<JobItem> item = position < 0 ? std::nullopt : journal_.item_at(position);
  return item && document_id_of(*item) == document;
}

// report.pdf gets report.md, and a report.tiff beside it report.tiff.md.
std::filesystem::path MarkdownFiles::claim_file(const std::string& document) {
  const std::string path = plain_path(document);
  for (const std::string& stem : {std::filesystem::path(path).replace_extension().native(), path}) {
    if (claimed_.insert(ascii::lower(stem)).second) return folder_ / (stem + ".md");
  }
  for (std::size_t number = claimed_.size();; ++number) {
    const std::string stem = fmt::format("{}-{}", path, number);
    if (claimed_.insert(ascii::lower(stem)).second) return folder_ / (stem + ".md");
  }
}

void MarkdownFiles::close_document() {
  const std::optional<OpenDocument> document = std::exchange(open_, std::nullopt);
  if (!document) return;
  const std::filesystem::path file = claim_file(document->id);
  if (!document->has_answer || !document->is_whole || is_page_of(document->next_position, document->id)) {
    std::error_code ignored;
    std::filesystem::remove(file, ignored);  // an earlier run's, of a document that has changed since
    return;
  }
  write_file(with_folders_made(file), as_bytes(document->text + "\n"));
  ++written_;
}

}  // namespace ommat
