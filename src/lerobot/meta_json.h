#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/json_fwd.h"
#include "base/units.h"

namespace ommat {

class Store;

inline constexpr std::uint64_t kMaxMetaJsonBytes = 64 * kMiB;  // of a file, or of a line of a JSON Lines file

// As Store::find(), but knows that a bucket behind a web address answers 403 for an absent file.
SharedSource find_optional_file(const Store& store, std::string_view path);

// These read JSON as Python writes it: NaN and Infinity become null. They return false if there is no such file.

bool read_meta_json(const Store& store, std::string_view path, Json& json);

// Skips empty lines. `where` names the file and the line.
bool read_meta_lines(const Store& store, std::string_view path,
                     const std::function<void(const Json& line, const std::string& where)>& on_line);

// A camera's settings, from its entry among the features of info.json. Older datasets have them under "video_info".
Json camera_details(const Json& entry);

// Nothing unless `object` has a number at `key`.
std::optional<double> number_at(const Json& object, std::string_view key);

}  // namespace ommat
