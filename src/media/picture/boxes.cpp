#include "media/picture/boxes.h"

#include <algorithm>

#include "base/byte_order.h"

namespace ommat {
namespace {

struct Box {
  std::string_view type;
  ByteView body;  // as much of it as there is
  bool whole;
};

std::optional<Box> take_box(ByteView& rest) {
  if (rest.size() < 8) return std::nullopt;
  const std::string_view type = as_text(rest.subspan(4, 4));
  std::uint64_t size = big_endian(rest.first(4));
  const std::size_t header = size == 1 ? 16 : 8;
  if (rest.size() < header) return std::nullopt;
  if (size == 0) size = rest.size();
  if (header == 16) size = big_endian<std::uint64_t>(rest.subspan(8, 8));
  if (size < header) return std::nullopt;

  const std::size_t present = std::min<std::uint64_t>(size, rest.size());
  const Box box{type, rest.subspan(header, present - header), present == size};
  rest = rest.subspan(present);
  return box;
}

// Empty if there is no such box.
ByteView body_of(std::string_view type, ByteView boxes) {
  while (const std::optional<Box> box = take_box(boxes)) {
    if (box->type == type) return box->body;
  }
  return {};
}

ByteView after_version(ByteView body) { return body.subspan(std::min<std::size_t>(4, body.size())); }
ByteView meta_boxes(ByteView file) { return after_version(body_of("meta", file)); }
ByteView property_boxes(ByteView file) { return body_of("ipco", body_of("iprp", meta_boxes(file))); }

}  // namespace

std::optional<PictureFormat> sniff_heif(ByteView bytes) {
  ByteView rest = bytes;
  const std::optional<Box> first = take_box(rest);
  if (!first || first->type != "ftyp") return std::nullopt;

  bool generic = false;
  for (std::size_t offset = 0; offset + 4 <= first->body.size(); offset += 4) {
    const std::string_view brand = as_text(first->body.subspan(offset, 4));
    if (brand == "avif" || brand == "avis") return PictureFormat::avif;
    if (brand.starts_with("hei") || brand.starts_with("hev")) return PictureFormat::heic;
    generic = generic || brand == "mif1" || brand == "mif2" || brand == "msf1";
  }
  if (!generic) return std::nullopt;
  return body_of("av1C", property_boxes(bytes)).empty() ? PictureFormat::heic : PictureFormat::avif;
}

void check_heif_boxes(const PictureFile& file) {
  ByteView properties = property_boxes(file.bytes);
  while (const std::optional<Box> box = take_box(properties)) {
    if (box->type != "ispe" || box->body.size() < 12) continue;
    file.checked_size(big_endian(box->body.subspan(4, 4)), big_endian(box->body.subspan(8, 4)));
  }

  bool has_index = false;
  bool has_data = false;
  ByteView rest = file.bytes;
  while (const std::optional<Box> box = take_box(rest)) {
    const bool index = box->type == "meta" || box->type == "moov";
    const bool data = box->type == "mdat";
    if ((index || data) && !box->whole) file.refuse_truncated();
    has_index = has_index || index;
    has_data = has_data || data;
  }
  if (!has_index || (!has_data && body_of("idat", meta_boxes(file.bytes)).empty())) file.refuse_truncated();
}

}  // namespace ommat
