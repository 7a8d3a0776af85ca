#include "media/sniff.h"

#include <algorithm>
#include <string>
#include <utility>

#include "media/boxes.h"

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
};

constexpr std::string_view kVideo = "this is a video";
constexpr std::string_view kSound = "this is a sound recording";
constexpr std::string_view kJpegXl = "this is a JPEG XL picture, which is not supported";
constexpr std::string_view kJpeg2000 = "this is a JPEG 2000 picture, which is not supported";

constexpr std::pair<std::string_view, std::string_view> kOthers[] = {
    {"%PDF-", "this is a PDF document"},
    {"version https://git-lfs", "this is a Git LFS pointer, and `git lfs pull` fetches the file that it stands for"},
    {"\x89PNG", "this is a PNG file that was damaged by being copied as text"},
    {"\xFF\x0A", kJpegXl},
    {"\0\0\0\x0CJXL "sv, kJpegXl},
    {"\0\0\0\x0CjP  "sv, kJpeg2000},
    {"\xFF\x4F\xFF\x51", kJpeg2000},
    {"8BPS", "this is a Photoshop document"},
    {"____ftypcrx ", "this is a camera's raw file"},
    {"____ftypM4A ", kSound},
    {"RIFF____WAVE", kSound},
    {"ID3", kSound},
    {"fLaC", kSound},
    {"____ftyp", kVideo},
    {"____moov", kVideo},
    {"\x1A\x45\xDF\xA3", kVideo},
    {"RIFF____AVI ", kVideo},
    {"\0\0\1\xBA"sv, kVideo},
    {"FLV\1", kVideo},
    {"PK\3\4", "this is a ZIP archive"},
    {"\x1F\x8B", "this is a gzip archive"},
};

bool agrees_so_far(std::string_view text, std::string_view signature) {
  const std::size_t count = std::min(text.size(), signature.size());
  return std::ranges::equal(text.substr(0, count), signature.substr(0, count),
                            [](char byte, char wanted) { return wanted == '_' || byte == wanted; });
}

bool is_dicom(std::string_view text) { return text.size() >= 132 && text.substr(128, 4) == "DICM"; }

std::string_view describe_text(std::string_view text) {
  std::string head(text.substr(0, 1024));
  for (char& letter : head) {
    if (static_cast<unsigned char>(letter) < '\t') return "this is not a picture in any known format";
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  const auto has = [&](std::string_view words) { return head.find(words) != std::string::npos; };
  if (has("<!doctype html") || has("<html")) return "this is an HTML page";
  return has("<svg") ? "this is an SVG drawing" : "this is text";
}

}  // namespace

std::optional<PictureFormat> sniff_picture(ByteView bytes) {
  if (bytes.size() < 2) return std::nullopt;
  for (const auto& [signature, format] : kPictures) {
    // A DICOM preamble may imitate a TIFF header.
    if (format == PictureFormat::tiff && is_dicom(as_text(bytes))) continue;
    if (agrees_so_far(as_text(bytes), signature)) return format;
  }
  return sniff_heif(bytes);
}

std::string_view describe_other(ByteView bytes) {
  const std::string_view text = as_text(bytes);
  if (text.empty()) return "the file is empty";
  if (is_dicom(text)) return "this is a DICOM file";
  for (const auto& [signature, description] : kOthers) {
    if (text.size() >= signature.size() && agrees_so_far(text, signature)) return description;
  }
  return describe_text(text);
}

}  // namespace ommat
