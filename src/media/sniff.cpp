#include "media/sniff.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/ascii.h"
#include "base/byte_order.h"
#include "media/picture/boxes.h"

namespace ommat {
namespace {

using namespace std::string_view_literals;

// In a signature, '_' stands for any byte.
constexpr std::pair<std::string_view, PictureFormat> kPictures[] = {
    {"\xFF\xD8\xFF", PictureFormat::jpeg},
    {"\x89PNG\r\n\x1A\n", PictureFormat::png},
    {"RIFF____WEBP", PictureFormat::webp},
    {"GIF8_a", PictureFormat::gif},
    {"II*\0"sv, PictureFormat::tiff},
    {"MM\0*"sv, PictureFormat::tiff},
    {"II+\0"sv, PictureFormat::tiff},
    {"MM\0+"sv, PictureFormat::tiff},
    {"BM_____________\0\0\0"sv, PictureFormat::bmp},
    {"\xFF\x0A", PictureFormat::jxl},
    {"\0\0\0\x0CJXL "sv, PictureFormat::jxl},
};

enum class Container { plain, of_streams };

struct Recording {
  std::string_view signature;
  MediaKind kind;
  Container container;
};

constexpr Recording kRecordings[] = {
    {"____ftypM4A ", MediaKind::audio, Container::of_streams},
    {"OggS", MediaKind::audio, Container::of_streams},
    {"RIFF____WAVE", MediaKind::audio, Container::plain},
    {"RF64____WAVE", MediaKind::audio, Container::plain},
    {"riff\x2E\x91\xCF\x11", MediaKind::audio, Container::plain},
    {"ID3", MediaKind::audio, Container::plain},
    {"fLaC", MediaKind::audio, Container::plain},
    {"____ftyp", MediaKind::video, Container::of_streams},
    {"____moov", MediaKind::video, Container::of_streams},
    {"____mdat", MediaKind::video, Container::of_streams},
    {"\0___wide"sv, MediaKind::video, Container::of_streams},
    {"\0___free"sv, MediaKind::video, Container::of_streams},
    {"\x1A\x45\xDF\xA3", MediaKind::video, Container::of_streams},
    {"\x30\x26\xB2\x75", MediaKind::video, Container::of_streams},
    {"RIFF____AVI ", MediaKind::video, Container::plain},
    {"\0\0\1\xBA"sv, MediaKind::video, Container::plain},
    {"FLV\1", MediaKind::video, Container::plain},
    {"\x06\x0E\x2B\x34\x02\x05\x01\x01", MediaKind::video, Container::plain},
    {"YUV4MPEG2 ", MediaKind::video, Container::plain},
    // DV, at 60 and at 50 Hz.
    {"\x1F\x07\0\x3F"sv, MediaKind::video, Container::plain},
    {"\x1F\x07\0\xBF"sv, MediaKind::video, Container::plain},
    // H.264 and HEVC without a container, from a parameter set or a delimiter on.
    {"\0\0\0\1\x67"sv, MediaKind::video, Container::plain},
    {"\0\0\0\1\x27"sv, MediaKind::video, Container::plain},
    {"\0\0\0\1\x09_\0\0"sv, MediaKind::video, Container::plain},
    {"\0\0\0\1\x40\1"sv, MediaKind::video, Container::plain},
    {"\0\0\0\1\x46\1"sv, MediaKind::video, Container::plain},
};
constexpr Recording kBareSound{"", MediaKind::audio, Container::plain};
constexpr Recording kTransportStream{"", MediaKind::video, Container::plain};

constexpr std::string_view kRaw = "this is a camera's raw file, which has to be developed first";
constexpr std::string_view kJpeg2000 = "this is a JPEG 2000 picture, which is not supported";

constexpr std::pair<std::string_view, std::string_view> kOthers[] = {
    {"version https://git-lfs", "this is a Git LFS pointer, and `git lfs pull` fetches the file that it stands for"},
    {"\x89PNG", "this is a PNG file that was damaged by being copied as text"},
    {"\0\0\0\x0CjP  "sv, kJpeg2000},
    {"\xFF\x4F\xFF\x51", kJpeg2000},
    {"8BPS", "this is a Photoshop document"},
    {"v/1\1", "this is an OpenEXR picture, which is not supported"},
    {"____ftypcrx ", kRaw},
    {"II____HEAPCCDR", kRaw},
    {"IIRO", kRaw},
    {"IIRS", kRaw},
    {"MMOR", kRaw},
    {"IIU\0"sv, kRaw},
    {"FUJIFILMCCD-RAW", kRaw},
    {"FOVb", kRaw},
    {"\0MRM"sv, kRaw},
    {"#EXTM3U", "this is a playlist, which only points to other files"},
    {"ffconcat ", "this is a playlist, which only points to other files"},
    {"PK\3\4", "this is a ZIP archive"},
    {"\x1F\x8B", "this is a gzip archive"},
};

bool matches_prefix_of(std::string_view text, std::string_view signature) {
  const std::size_t count = std::min(text.size(), signature.size());
  return std::ranges::equal(text.substr(0, count), signature.substr(0, count),
                            [](char byte, char wanted) { return wanted == '_' || byte == wanted; });
}

bool starts_as(std::string_view text, std::string_view signature) {
  return text.size() >= signature.size() && matches_prefix_of(text, signature);
}

bool has_dicom_magic(std::string_view text) { return text.size() >= 132 && text.substr(128, 4) == "DICM"; }

// Without its preamble, a DICOM file starts with an early element of group 2 or 8, and then a type or a short length.
bool is_bare_dicom(ByteView bytes) {
  if (bytes.size() < 12) return false;
  const auto number = [&](ByteView word) { return bytes[0] == 0 ? big_endian(word) : little_endian(word); };
  const std::uint32_t group = number(bytes.first(2));
  const auto is_capital = [](std::uint8_t letter) { return letter >= 'A' && letter <= 'Z'; };
  return (group == 2 || group == 8) && number(bytes.subspan(2, 2)) <= 0x20 &&
         ((is_capital(bytes[4]) && is_capital(bytes[5])) ||
          (bytes[0] != 0 && little_endian(bytes.subspan(4, 4)) <= 256));
}

// PDF readers accept the signature anywhere in the first KiB.
bool is_pdf_document(std::string_view text) { return text.substr(0, 1024).find("%PDF-") != std::string_view::npos; }

// An MP3 or AAC frame with no tag before it. UTF-16's byte-order mark looks like one of MPEG's layer 1.
bool is_bare_sound(ByteView bytes) {
  if (bytes.size() < 4 || bytes[0] != 0xFF) return false;
  return (bytes[1] & 0xF6) == 0xF0 || ((bytes[1] & 0xE6) == 0xE2 && (bytes[2] & 0xF0) != 0xF0);
}

// A camcorder's has four bytes of time before each packet.
bool is_transport_stream(std::string_view text) {
  constexpr std::size_t kPacket = 188;
  const auto has_packets = [text](std::size_t before) {
    const auto is_synchronised = [&](std::size_t packet) { return text[before + packet * (before + kPacket)] == 'G'; };
    return text.size() >= 4 * kPacket && std::ranges::all_of(std::array{0U, 1U, 2U, 3U}, is_synchronised);
  };
  return (has_packets(0) || has_packets(4)) && text.substr(0, kPacket).find('\0') != std::string_view::npos;
}

std::optional<std::string_view> known_other(std::string_view text) {
  for (const auto& [signature, description] : kOthers) {
    if (starts_as(text, signature)) return description;
  }
  return std::nullopt;
}

const Recording* recording_in(ByteView bytes) {
  const std::string_view text = as_text(bytes);
  if (sniff_picture(bytes) || known_other(text)) return nullptr;
  for (const Recording& recording : kRecordings) {
    if (starts_as(text, recording.signature)) return &recording;
  }
  if (is_bare_sound(bytes)) return &kBareSound;
  return is_transport_stream(text) ? &kTransportStream : nullptr;
}

std::string_view describe_text(std::string_view text) {
  const std::string head = ascii::lower(text.substr(0, 1024));
  const bool is_binary = std::ranges::any_of(head, [](unsigned char letter) { return letter < '\t'; });
  if (is_binary) return "this is not a picture in any known format";
  const auto has = [&](std::string_view words) { return head.find(words) != std::string::npos; };
  if (has("<!doctype html") || has("<html")) return "this is an HTML page";
  return has("<svg") ? "this is an SVG drawing" : "this is text";
}

// As a clause: "this is a PDF document".
std::string_view describe_file(ByteView bytes) {
  if (bytes.empty()) return "the file is empty";
  switch (apparent_kind(bytes)) {
    case MediaKind::picture:
      return "this is a picture";
    case MediaKind::dicom:
      return "this is a DICOM file";
    case MediaKind::video:
      return "this is a video";
    case MediaKind::audio:
      return "this is a sound recording";
    case MediaKind::pdf:
      return "this is a PDF document";
    default:
      return known_other(as_text(bytes)).value_or(describe_text(as_text(bytes)));
  }
}

}  // namespace

std::optional<PictureFormat> sniff_picture(ByteView bytes) {
  if (bytes.size() < 2) return std::nullopt;
  // First, since a DICOM preamble may imitate another format's header.
  if (has_dicom_magic(as_text(bytes))) return PictureFormat::dicom;
  for (const auto& [signature, format] : kPictures) {
    if (matches_prefix_of(as_text(bytes), signature)) return format;
  }
  if (is_pnm(bytes)) return PictureFormat::pnm;
  return is_bare_dicom(bytes) ? PictureFormat::dicom : sniff_heif(bytes);
}

MediaKind apparent_kind(ByteView bytes) {
  if (const std::optional<PictureFormat> format = sniff_picture(bytes)) {
    return format == PictureFormat::dicom ? MediaKind::dicom : MediaKind::picture;
  }
  if (const Recording* recording = recording_in(bytes)) return recording->kind;
  return is_pdf_document(as_text(bytes)) && !known_other(as_text(bytes)) ? MediaKind::pdf : MediaKind::unknown;
}

bool holds_streams(ByteView bytes) {
  const Recording* recording = recording_in(bytes);
  return recording != nullptr && recording->container == Container::of_streams;
}

bool is_demuxable(ByteView bytes) { return recording_in(bytes) != nullptr; }
bool starts_transport_stream(ByteView bytes) { return recording_in(bytes) == &kTransportStream; }

Error wrong_kind_of_file(ByteView bytes, std::string_view name, std::string_view wanted) {
  return bad_input("{}: {}; give {}", name, describe_file(bytes), wanted);
}

}  // namespace ommat
