#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

struct FileNumber {
  std::int64_t chunk = 0;
  std::int64_t file = 0;

  auto operator<=>(const FileNumber&) const = default;
};

// `data_path` or `video_path`: a path with Python's format fields, such as {file_index:03d}.
class PathTemplate {
 public:
  PathTemplate() = default;
  // `name` says in an error whose text it is.
  PathTemplate(std::string_view text, std::string_view name);

  // If so, the number of a file is that of its only episode.
  [[nodiscard]] bool names_episode() const { return names_episode_; }

  [[nodiscard]] std::string expand(FileNumber number, std::string_view camera = {}) const;

 private:
  enum class Field { none, chunk, file, camera };

  struct Piece {
    std::string text;  // before the field
    Field field = Field::none;
    std::size_t width = 0;
  };

  std::vector<Piece> pieces_;
  bool names_episode_ = false;
};

}  // namespace ommat
