#include "media/document/pdf.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/notice.h"
#include "media/document/renderer_pool.h"
#include "media/picture/picture.h"
#include "media/planes.h"

namespace ommat {
namespace {

constexpr double kPointsPerInch = 72;

// SmolVLM and granite-docling cut 2,048 pixels into tiles without scaling them, and other models take about as many
// at most: 175 dpi on A4. At low detail a model sees about 512, and twice that leaves the smoothing to its own filter.
Size drawn_size(PageExtent points, Detail detail) {
  constexpr double kLongSide = 2048;
  constexpr double kMinShortSide = 768;  // keeps a long receipt legible
  constexpr double kMaxSide = 4096;
  constexpr double kLargeSheetDpi = 144;
  constexpr double kMaxDpi = 600;
  const auto [shorter, longer] = std::minmax(points.width, points.height);
  double scale = std::max(kLongSide / longer, kMinShortSide / shorter);
  if (detail == Detail::high) scale = std::max(scale, kLargeSheetDpi / kPointsPerInch);
  scale = std::min(scale, kMaxSide / longer);
  if (detail == Detail::low) scale /= 2;
  scale = std::min(scale, kMaxDpi / kPointsPerInch);
  const auto pixels = [scale](double side) { return std::max(1, static_cast<int>(std::ceil(side * scale - 1e-6))); };
  return {pixels(points.width), pixels(points.height)};
}

bool is_blank(const Image& image) {
  const Bytes& bytes = image.pixels;
  return bytes.front() == 0xFF && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

class PdfDocument final : public Document {
 public:
  PdfDocument(std::string name, SharedSource file) : Document(std::move(name), std::move(file)) {}
  PdfDocument(const PdfDocument&) = delete;
  PdfDocument& operator=(const PdfDocument&) = delete;
  ~PdfDocument() override { end_renderer_of(*this); }

  [[nodiscard]] Format format() const override { return Format::pdf; }

  [[nodiscard]] std::size_t pages(const Deadline& deadline) const override {
    std::size_t count = 0;
    with_renderer(*this, deadline, [&](PdfRenderer& renderer) { count = renderer.pages(); });
    return count;
  }

  [[nodiscard]] PageInfo probe(std::size_t page, Detail detail, const Deadline& deadline) const override {
    Size size;
    with_renderer(*this, deadline,
                  [&](PdfRenderer& renderer) { size = drawn_size(renderer.measure(page, deadline), detail); });
    return {size, picture_working_bytes(size) + pixels_in(size) * Image::kChannels};  // with the renderer's bitmap
  }

  [[nodiscard]] DrawnPage draw(std::size_t page, Size size, const Deadline& deadline) const override {
    DrawnPage drawn;
    with_renderer(*this, deadline, [&](PdfRenderer& renderer) {
      drawn = renderer.draw(page, size, deadline);
      if (renderer.has_repaired()) raise_notice("PDF files with a damaged index were repaired, and may lack parts");
    });
    // PDFium leaves out what it cannot parse, and does not say so.
    if (is_blank(drawn.image)) raise_notice("PDF pages came out blank, so they are empty or damaged");
    return drawn;
  }
};

}  // namespace

SharedDocument open_pdf(std::string name, SharedSource file) {
  return std::make_shared<PdfDocument>(std::move(name), std::move(file));
}

}  // namespace ommat
