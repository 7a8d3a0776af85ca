#include "lerobot/path_template.h"

#include <optional>

#include "base/ascii.h"
#include "lerobot/finding.h"

namespace ommat {

PathTemplate::PathTemplate(std::string_view text, std::string_view name) {
  constexpr std::uint64_t kMaxWidth = 20;
  while (text.starts_with("./")) text.remove_prefix(2);
  for (std::size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    const std::size_t close = text.find('}', open);
    const std::string_view field = text.substr(open + 1, close - open - 1);
    const std::string_view key = field.substr(0, field.find(':'));
    std::string_view format = ascii::trim(field.substr(key.size()), ":ds");
    const std::optional<std::uint64_t> width = format.empty() ? 0 : ascii::to_number(format);

    Piece piece{std::string(text.substr(0, open)), Field::none, width.value_or(0)};
    if (key == "chunk_index" || key == "episode_chunk") piece.field = Field::chunk;
    if (key == "file_index" || key == "episode_file" || key == "episode_index") piece.field = Field::file;
    if (key == "video_key") piece.field = Field::camera;
    if (close == std::string_view::npos || piece.field == Field::none || !width || *width > kMaxWidth) {
      throw Damage(flaw::kMetadata,
                   "{} has the field '{{{}}}'; use chunk_index, file_index, episode_chunk, episode_index or video_key, "
                   "with a format such as :03d",
                   name, ascii::printable(field));
    }
    names_episode_ = names_episode_ || key == "episode_index";
    pieces_.push_back(std::move(piece));
    text.remove_prefix(close + 1);
  }
  pieces_.push_back({std::string(text)});
}

std::string PathTemplate::expand(FileNumber number, std::string_view camera) const {
  std::string path;
  for (const Piece& piece : pieces_) {
    path += piece.text;
    if (piece.field == Field::camera) {
      path += camera;
    } else if (piece.field != Field::none) {
      path += fmt::format("{:0{}}", piece.field == Field::chunk ? number.chunk : number.file, piece.width);
    }
  }
  return path;
}

}  // namespace ommat
