#include "media/document/document.h"

#include <vector>

#include "base/byte_reading.h"
#include "base/option.h"
#include "media/document/local_copy.h"
#include "media/document/pdf.h"
#include "media/picture/tiff_pages.h"
#include "media/sniff.h"

namespace ommat {
namespace {

class TiffDocument final : public Document {
 public:
  TiffDocument(std::string name, SharedSource file, std::vector<std::uint64_t> directories)
      : Document(std::move(name), std::move(file)), directories_(std::move(directories)) {}

  [[nodiscard]] Format format() const override { return Format::tiff; }
  [[nodiscard]] std::size_t pages(const Deadline&) const override { return directories_.size(); }

  [[nodiscard]] PageInfo probe(std::size_t page, Detail, const Deadline&) const override {
    const PictureInfo info = probe_tiff_page(file(), directories_.at(page - 1), name_of(page));
    return {info.size, info.working_bytes};
  }

  [[nodiscard]] DrawnPage draw(std::size_t page, Size, const Deadline&) const override {
    return {.image = decode_tiff_page(file(), directories_.at(page - 1), name_of(page))};
  }

 private:
  std::vector<std::uint64_t> directories_;
};

}  // namespace

const std::string& Document::content_id() const {
  std::call_once(identified_, [this] { content_id_ = file_->content_id(); });
  return content_id_;
}

SharedDocument open_document(const std::string& name, SharedSource file) {
  const Bytes head = head_of(*file, kSniffedBytes);
  const bool is_pdf = apparent_kind(head) == MediaKind::pdf;
  if (!is_pdf && sniff_picture(head) != PictureFormat::tiff) return nullptr;
  if (!file->has_quick_seeks()) file = with_local_copy(std::move(file));
  if (is_pdf) return open_pdf(name, std::move(file));
  std::vector<std::uint64_t> directories = tiff_pages({.name = name, .format = PictureFormat::tiff, .source = &*file});
  if (directories.size() == 1) return nullptr;
  return std::make_shared<TiffDocument>(name, std::move(file), std::move(directories));
}

SharedDocument document_of(const Picture& picture) {
  return picture.document ? picture.document : open_document(picture.name, source_of(picture.file));
}

std::uint64_t picture_bytes(const Picture& picture) {
  if (picture.document) return picture.document->file().size();
  return picture.file ? picture.file->size() : 0;
}

bool choose_pages(std::span<Part> parts, std::span<const PageRange> pages) {
  bool has_documents = false;
  for (Part& part : parts) {
    auto* picture = std::get_if<Picture>(&part);
    if (picture == nullptr || !document_of(*picture)) continue;
    picture->pages.assign(pages.begin(), pages.end());
    has_documents = true;
  }
  return has_documents;
}

void choose_pages(Request& request, std::span<const PageRange> pages) {
  if (pages.empty()) return;
  bool has_documents = false;
  for (Message& message : request.messages) has_documents |= choose_pages(message.parts, pages);
  if (has_documents || pages.back().first == 1) return;
  throw bad_input("{} is only for a PDF, or a TIFF with several pages; give one, or leave it out", option::kPages);
}

}  // namespace ommat
