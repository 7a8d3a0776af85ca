#include <gif_lib.h>

#include <algorithm>
#include <optional>

#include "base/byte_order.h"
#include "media/memory.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

constexpr std::string_view kGifProfileMark = "\xFF\x0BICCRGBG1012";

struct Outline {
  Size size;
  int frames = 0;
  std::size_t first_frame = 0;  // where its descriptor starts
  std::optional<std::uint8_t> transparent_index;
  std::size_t profile = 0;  // where its sub-blocks start, if it has one
};

std::size_t colour_table_bytes(std::uint8_t flags) { return (flags & 0x80) != 0 ? 3U << ((flags & 7) + 1) : 0; }

std::size_t after_sub_blocks(const PictureFile& file, std::size_t offset) {
  while (const std::size_t length = file.require(offset, 1)[0]) offset += 1 + length;
  return offset + 1;
}

// Steps over the blocks without inflating any. Like Pillow and unlike giflib, it forgives stray bytes between them,
// a missing trailer, and a first frame that overhangs the screen.
Outline read_outline(const PictureFile& file) {
  const auto number = [&](std::size_t offset) { return static_cast<int>(little_endian(file.require(offset, 2))); };
  Outline outline{file.checked_size(std::max(number(6), 1), std::max(number(8), 1))};

  std::size_t offset = 13 + colour_table_bytes(file.require(10, 1)[0]);
  while (offset < file.bytes.size() && file.bytes[offset] != ';') {
    const std::uint8_t introducer = file.bytes[offset++];
    if (introducer == '!') {
      if (file.require(offset, 1)[0] == GRAPHICS_EXT_FUNC_CODE && outline.frames == 0) {
        const ByteView control = file.require(offset + 2, 4);
        if ((control[0] & 1) != 0) outline.transparent_index = control[3];
      }
      if (as_text(file.bytes).substr(offset).starts_with(kGifProfileMark))
        outline.profile = offset + kGifProfileMark.size();
      offset = after_sub_blocks(file, offset + 1);
    } else if (introducer == ',') {
      if (outline.frames++ == 0) {
        outline.first_frame = offset;
        outline.size = file.checked_size(std::max(outline.size.width, number(offset) + number(offset + 4)),
                                         std::max(outline.size.height, number(offset + 2) + number(offset + 6)));
      }
      offset = after_sub_blocks(file, offset + 10 + colour_table_bytes(file.require(offset + 8, 1)[0]));
    }
  }
  if (outline.frames == 0 && offset >= file.bytes.size()) file.refuse_truncated();
  if (outline.frames == 0) file.refuse_damaged("it holds no frame");
  return outline;
}

int read_bytes(GifFileType* gif, GifByteType* out, int wanted) {
  ByteView& unread = *static_cast<ByteView*>(gif->UserData);
  const std::size_t count = std::min<std::size_t>(wanted, unread.size());
  std::copy_n(unread.begin(), count, out);
  unread = unread.subspan(count);
  return static_cast<int>(count);
}

void close_gif(GifFileType* gif) { DGifCloseFile(gif, nullptr); }

[[noreturn]] void refuse(const PictureFile& file, int error) {
  const char* cause = GifErrorString(error);
  file.refuse_damaged(cause != nullptr ? cause : "its compressed data is invalid");
}

// With no colour table, the indices are greys.
Palette read_palette(const GifFileType& gif, std::optional<std::uint8_t> transparent_index) {
  const ColorMapObject* table = gif.Image.ColorMap != nullptr ? gif.Image.ColorMap : gif.SColorMap;
  Palette palette{};
  for (int i = 0; i < (table != nullptr ? table->ColorCount : 256); ++i) {
    const auto grey = static_cast<GifByteType>(i);
    const GifColorType colour = table != nullptr ? table->Colors[i] : GifColorType{grey, grey, grey};
    palette.at(i) = {colour.Red, colour.Green, colour.Blue};
  }
  if (transparent_index) palette[*transparent_index] = {255, 255, 255};
  return palette;
}

}  // namespace

PictureHeader probe_gif(const PictureFile& file) {
  const Outline outline = read_outline(file);
  PictureHeader header{outline.size, Orientation::upright, outline.frames};
  Bytes profile;
  for (std::size_t at = outline.profile; at != 0 && file.bytes[at] != 0 && profile.size() <= kMaxProfileBytes;
       at += 1 + file.bytes[at]) {
    const ByteView block = file.require(at + 1, file.bytes[at]);
    profile.insert(profile.end(), block.begin(), block.end());
  }
  header.set_profile(profile);
  return header;
}

void decode_gif(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  const Outline outline = read_outline(file);
  ByteView unread = file.bytes;
  int error = 0;
  const Owned<GifFileType, close_gif> gif(DGifOpen(&unread, read_bytes, &error));
  if (!gif) refuse(file, error);
  unread = file.bytes.subspan(outline.first_frame);
  if (DGifGetImageHeader(gif.get()) == GIF_ERROR) refuse(file, gif->Error);

  const GifImageDesc& frame = gif->Image;
  const Size size = file.checked_size(frame.Width, frame.Height);
  const Palette palette = read_palette(*gif, outline.transparent_index);
  if (size != header.size) {
    const Bytes background(header.size.width, outline.transparent_index.value_or(0));
    sink.draw(0, 0, {background.data(), header.size, /*stride=*/0, Layout::indexed, SampleType::u8, &palette});
  }

  Bytes row(size.width);
  const auto read_pass = [&](int first, int step) {
    for (int y = first; y < size.height; y += step) {
      if (DGifGetLine(gif.get(), row.data(), size.width) == GIF_ERROR) refuse(file, gif->Error);
      sink.draw(frame.Left, frame.Top + y, row_patch(row, Layout::indexed, &palette));
    }
  };
  if (!frame.Interlace) return read_pass(0, 1);
  read_pass(0, 8);
  for (int step = 8; step > 1; step /= 2) read_pass(step / 2, step);
}

}  // namespace ommat
