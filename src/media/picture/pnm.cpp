// Netpbm's formats: PBM, PGM and PPM, as text or binary; PAM; and PFM.

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "base/ascii.h"
#include "base/byte_order.h"
#include "media/picture/codecs.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

constexpr std::string_view kPnmSpaces = " \t\n\v\f\r";
constexpr std::string_view kPnmWordEnds = " \t\n\v\f\r#";

std::string_view after_spaces_and_comments(std::string_view text) {
  while (!text.empty() && kPnmWordEnds.find(text[0]) != text.npos) {
    text.remove_prefix(text[0] == '#' ? std::min(text.find_first_of("\r\n"), text.size()) : 1);
  }
  return text;
}

class PnmReader {
 public:
  explicit PnmReader(const PictureFile& file) : file_(file), kind_(static_cast<char>(file.require(1, 1)[0])) {
    if (kind_ == '7') {
      read_pam_header();
    } else {
      read_short_header();
    }
    if (maximum_ < 1 || maximum_ > 65'535) file.refuse_damaged("its largest value is not from 1 to 65535");
    if (is_text()) return;
    // One space ends the header. Some programs on Windows write two, which only the file's length shows.
    const std::uint64_t raster_bytes = std::uint64_t{row_bytes()} * size_.height;
    const bool has_two = rest().starts_with("\r\n") && rest().size() == raster_bytes + 2;
    position_ += has_two ? 2 : 1;
    file.require(position_, raster_bytes);
  }

  [[nodiscard]] PictureHeader header() const {
    PictureHeader header{size_};
    if (channels_ < 3) header.colour.model = ColourModel::grey;
    if (is_floating() || maximum_ > 255) {
      header.deep = {.full_scale = static_cast<double>(maximum_),
                     .is_floating = is_floating(),
                     .may_be_scaled = is_floating() || maximum_ == 65'535};
    }
    return header;
  }

  void read_pixels(const PictureHeader& header, PatchSink& sink) {
    const Layout layout = channels_ % 2 == 0 ? Layout::rgba : Layout::rgb;
    const std::size_t step = samples_per_pixel(layout);
    std::vector<double> row(step * size_.width);
    Bytes bytes(row.size());
    const auto to_byte = [&](double value) { return static_cast<std::uint8_t>(std::lrint(value / maximum() * 255)); };
    for (int y = 0; y < size_.height; ++y) {
      for (std::size_t at = 0, index = 0; at < row.size(); at += step) {
        for (std::size_t c = 0; c < step; ++c) {
          row[at + c] = channels_ < 3 && (c == 1 || c == 2) ? row[at] : sample(index++);
        }
      }
      if (!is_text()) position_ += row_bytes();
      if (!header.deep) std::ranges::transform(row, bytes.begin(), to_byte);
      sink.draw(0, is_floating() ? size_.height - 1 - y : y,
                header.deep ? row_patch(row, layout) : row_patch(bytes, layout));
    }
  }

 private:
  [[nodiscard]] double maximum() const { return static_cast<double>(maximum_); }
  [[nodiscard]] bool is_text() const { return kind_ <= '3'; }
  [[nodiscard]] bool is_bitmap() const { return kind_ == '1' || kind_ == '4'; }
  [[nodiscard]] bool is_floating() const { return kind_ == 'F' || kind_ == 'f'; }
  [[nodiscard]] std::size_t sample_bytes() const { return is_floating() ? 4 : maximum_ > 255 ? 2 : 1; }
  [[nodiscard]] std::size_t row_bytes() const {
    return is_bitmap() ? divide_up(size_.width, 8) : size_.width * channels_ * sample_bytes();
  }
  [[nodiscard]] std::string_view rest() const { return as_text(file_.bytes).substr(position_); }

  void read_short_header() {
    const std::int64_t width = number();
    size_ = file_.checked_size(width, number());
    channels_ = kind_ == '3' || kind_ == '6' || kind_ == 'F' ? 3 : 1;
    if (is_floating()) {
      is_little_endian_ = word().starts_with('-');
    } else if (!is_bitmap()) {
      maximum_ = number();
    }
  }

  void read_pam_header() {
    std::int64_t width = 0;
    std::int64_t height = 0;
    for (std::string_view key = word(); key != "ENDHDR"; key = word()) {
      if (key == "WIDTH") width = number();
      if (key == "HEIGHT") height = number();
      if (key == "DEPTH") channels_ = static_cast<std::size_t>(number());
      if (key == "MAXVAL") maximum_ = number();
      if (key == "TUPLTYPE" && word().starts_with("CMYK")) file_.refuse_unsupported("CMYK");
    }
    size_ = file_.checked_size(width, height);
    if (channels_ < 1 || channels_ > 4) file_.refuse_unsupported(fmt::format("{} samples a pixel", channels_));
  }

  std::string_view word(std::size_t longest = std::string_view::npos) {
    position_ = file_.bytes.size() - after_spaces_and_comments(rest()).size();
    if (rest().empty()) file_.refuse_truncated();
    const std::string_view ahead = rest().substr(0, longest);
    const std::string_view found = ahead.substr(0, ahead.find_first_of(kPnmWordEnds));
    position_ += found.size();
    return found;
  }

  std::int64_t number(std::size_t longest = std::string_view::npos) {
    const std::string_view digits = word(longest);
    if (const auto value = ascii::to_number<std::uint32_t>(digits)) return *value;
    if (trailing_zeros(as_bytes(digits)) > 0) file_.refuse_zero_filled();
    file_.refuse_damaged("something else stands where a number should");
  }

  // In a bitmap, 1 is black.
  double sample(std::size_t index) {
    if (kind_ == '1') return number(1) == 0 ? 1 : 0;
    if (is_text()) return static_cast<double>(std::min(number(), maximum_));
    const ByteView row = file_.bytes.subspan(position_);
    if (is_bitmap()) return (row[index / 8] >> (7 - index % 8) & 1) == 0 ? 1 : 0;
    const ByteView bytes = row.subspan(index * sample_bytes(), sample_bytes());
    const std::uint32_t bits = is_little_endian_ ? little_endian(bytes) : big_endian(bytes);
    return is_floating() ? std::bit_cast<float>(bits) : std::min<double>(bits, maximum());
  }

  const PictureFile& file_;
  char kind_;
  std::size_t position_ = 2;
  Size size_;
  std::size_t channels_ = 0;
  std::int64_t maximum_ = 1;
  bool is_little_endian_ = false;
};

}  // namespace

// Text may start with "P1" too, so a size or a keyword has to follow.
bool is_pnm(ByteView bytes) {
  std::string_view text = as_text(bytes);
  if (text.size() < 3 || text[0] != 'P' || std::string_view("1234567Ff").find(text[1]) == text.npos ||
      kPnmWordEnds.find(text[2]) == text.npos) {
    return false;
  }
  if (text[1] == '7') return text.substr(0, 1024).find("WIDTH ") != text.npos;
  text = after_spaces_and_comments(text.substr(2));
  const std::size_t after_width = text.find_first_not_of("0123456789");
  if (after_width == 0) return false;
  const std::size_t next = text.find_first_not_of(kPnmSpaces, after_width);
  return next == text.npos || text[next] == '#' || (text[next] >= '0' && text[next] <= '9');
}

PictureHeader probe_pnm(const PictureFile& file) { return PnmReader(file).header(); }

void decode_pnm(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  PnmReader(file).read_pixels(header, sink);
}

}  // namespace ommat
