#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/request.h"
#include "media/deadline.h"

namespace ommat {

inline constexpr std::size_t kMaxPages = 65'535;

struct PageInfo {
  Size size;                        // upright
  std::uint64_t working_bytes = 0;  // as PictureInfo's
};

struct DrawnPage {
  Image image;
  std::string text;  // a PDF's text layer, in UTF-8 and in the file's own order; a scan has none
};

// A file of pages: a PDF, or a TIFF with several. It reads only what a page needs. Pages count from 1, and any number
// of threads may use it.
class Document {
 public:
  enum class Format { pdf, tiff };

  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  virtual ~Document() = default;

  [[nodiscard]] virtual Format format() const = 0;
  // At least 1. Throws if the file is locked or damaged.
  [[nodiscard]] virtual std::size_t pages(const Deadline& deadline) const = 0;
  // Without drawing the page. A PDF's page has no pixels of its own, so `detail` decides how many it gets.
  [[nodiscard]] virtual PageInfo probe(std::size_t page, Detail detail, const Deadline& deadline) const = 0;
  // At a size that probe() gave.
  [[nodiscard]] virtual DrawnPage draw(std::size_t page, Size size, const Deadline& deadline) const = 0;

  [[nodiscard]] const std::string& name() const { return name_; }
  // "report.pdf/3".
  [[nodiscard]] std::string name_of(std::size_t page) const { return name_ + "/" + std::to_string(page); }
  [[nodiscard]] const ByteSource& file() const { return *file_; }
  // That of the file, which is worked out only once.
  [[nodiscard]] const std::string& content_id() const;

 protected:
  Document(std::string name, SharedSource file) : name_(std::move(name)), file_(std::move(file)) {}

 private:
  std::string name_;
  SharedSource file_;
  mutable std::once_flag identified_;
  mutable std::string content_id_;
};

using SharedDocument = std::shared_ptr<const Document>;

// Null if the file is of any other kind, or a TIFF of one page.
SharedDocument open_document(const std::string& name, SharedSource file);

// The same for a picture, whether it came as bytes or as a document.
SharedDocument document_of(const Picture& picture);

// The size of its file, in either form; 0 until that has been downloaded.
std::uint64_t picture_bytes(const Picture& picture);

// Gives the documents among `parts` this choice of pages. False if there are none.
bool choose_pages(std::span<Part> parts, std::span<const PageRange> pages);

// The same for a whole request. Throws if it has no document, and more than a first page is chosen.
void choose_pages(Request& request, std::span<const PageRange> pages);

}  // namespace ommat
