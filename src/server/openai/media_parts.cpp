#include "server/openai/media_parts.h"

#include <tuple>

#include "admission/asset.h"
#include "base/error.h"
#include "media/document/page_ranges.h"
#include "server/downloads.h"
#include "storage/fetch.h"
#include "storage/url.h"

namespace ommat::openai {
namespace {

constexpr double kLatestSecond = 1e7;

// Calls read(source, settings). In the flat form `member` is the source and `part` has the settings. Otherwise `member`
// is an object that has both, with the source under `inner`.
template <typename Read>
Part read_flat_or_nested(Object& part, const Field& member, bool is_flat, std::string_view inner, Read read) {
  if (is_flat) return read(member, part);
  Object nested(member);
  Part media = read(nested[inner], nested);
  nested.finish();
  return media;
}

Detail read_detail(Object& settings) {
  return detail_named(settings["detail"].one_of({"auto", "low", "high", "original"}, "auto")).value_or(Detail::high);
}

FrameChoice read_frame_choice(Object& settings) {
  FrameChoice choice;
  if (const Field fps = settings["fps"]) choice.fps = fps.number(0.001, 1000);
  if (const Field most = settings["max_frames"]) choice.max_frames = static_cast<int>(most.integer(1, kMaxVideoFrames));
  if (const Field start = settings["start"]) choice.start = start.number(0, kLatestSecond);
  if (const Field end = settings["end"]) {
    choice.end = end.number(0, kLatestSecond);
    if (choice.end <= choice.start.value_or(0)) throw end.invalid("is not after `start`; give a later second");
  }
  return choice;
}

std::vector<PageRange> read_page_choice(Object& settings) {
  const Field pages = settings["pages"];
  if (!pages) return {};
  const std::string& text = pages.text();
  try {
    return parse_page_ranges(text);
  } catch (const Error& error) {
    throw pages.invalid(error.what());
  }
}

Part read_picture(const std::string& name, Object& part, Dialect dialect) {
  const Field member = part["image_url"];
  part["file_id"].refuse_unless({});
  const bool is_flat = dialect == Dialect::responses || member.is_text();
  return read_flat_or_nested(part, member, is_flat, "url", [&](const Field& url, Object& settings) {
    Picture picture{.name = name, .detail = read_detail(settings)};
    picture.file = read_media_url(url, "image/png", picture.url);
    settings.ignore({"format"});  // It is detected from the content.
    return picture;
  });
}

Part read_video(const std::string& name, Object& part) {
  const Field member = part["video_url"];
  return read_flat_or_nested(part, member, member.is_text(), "url", [&](const Field& url, Object& settings) {
    Video video{.name = name, .detail = read_detail(settings), .frames = read_frame_choice(settings)};
    if (auto file = read_media_url(url, "video/mp4", video.url)) video.file = source_of(std::move(file));
    return video;
  });
}

Part read_audio(const std::string& name, Object& part) {
  return read_flat_or_nested(part, part["input_audio"], false, "data", [&](const Field& data, Object& settings) {
    std::ignore = settings["format"].text_or("");  // The format is detected from the content.
    return Audio{.name = name, .file = read_inline_file(data)};
  });
}

// The file's name is not used, nor shown in an error: a DICOM file's is often its patient's.
Part read_any_file(const std::string& name, Object& part, Dialect dialect) {
  const bool is_flat = dialect == Dialect::responses;
  const Field member = part[is_flat ? "file_data" : "file"];
  return read_flat_or_nested(part, member, is_flat, "file_data", [&](const Field& data, Object& settings) {
    if (const Field given = settings["file_id"])
      throw given.unsupported("is not supported; send the file as `file_data`");
    std::ignore = settings["filename"].text_or("");
    const Detail detail = read_detail(settings);
    const std::vector<PageRange> pages = read_page_choice(settings);
    if (const Field url = settings["file_url"]) {
      if (data) throw url.invalid("is given beside `file_data`; leave one out");
      Picture picture{.name = name, .detail = detail, .pages = pages};
      picture.file = read_media_url(url, "application/pdf", picture.url);
      return Part(std::move(picture));
    }
    const FrameChoice frames = read_frame_choice(settings);
    Part media = file_part(name, source_of(read_inline_file(data)), detail, frames);
    auto* picture = std::get_if<Picture>(&media);
    if (picture != nullptr) picture->pages = pages;
    if (picture == nullptr && !pages.empty())
      throw settings["pages"].invalid("is only for a PDF or a TIFF; leave it out");
    return media;
  });
}

}  // namespace

std::shared_ptr<const Bytes> read_inline_file(const Field& field) {
  const std::string& text = field.text();
  if (is_http_url(text)) throw field.invalid("must hold the file itself; send it in base64");
  try {
    Bytes file = is_data_url(text) ? decode_data_url(text, kMaxPictureBytes)
                                   : decode_data_url("data:;base64," + text, kMaxPictureBytes);
    file.shrink_to_fit();  // a stored response may hold it for long
    return std::make_shared<const Bytes>(std::move(file));
  } catch (const Error& error) {
    throw field.invalid(error.what());
  }
}

std::shared_ptr<const Bytes> read_media_url(const Field& url, std::string_view example_type, std::string& to_download) {
  if (is_http_url(url.text())) {
    to_download = url.text(kMaxMediaUrlBytes);
    return nullptr;
  }
  if (is_data_url(url.text())) return read_inline_file(url);
  throw url.invalid(
      fmt::format("must be an http, https or data: URL; send a file as data:{};base64,...", example_type));
}

std::optional<Part> read_media_part(const Field& field, Object& part, std::string_view type, Dialect dialect) {
  const bool is_chat = dialect == Dialect::chat;
  if (type == (is_chat ? "image_url" : "input_image")) return read_picture(field.path(), part, dialect);
  if (type == "video_url" || (type == "input_video" && !is_chat)) return read_video(field.path(), part);
  if (type == "input_audio") return read_audio(field.path(), part);
  if (type == (is_chat ? "file" : "input_file")) return read_any_file(field.path(), part, dialect);
  return std::nullopt;
}

Part read_data_url(const Field& url) {
  return file_part(url.path(), source_of(read_inline_file(url)), Detail::automatic, {});
}

}  // namespace ommat::openai
