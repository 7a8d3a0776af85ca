#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <tuple>

#include "python/binding.h"
#include "python/model.h"

// A picture, a video or a sound that Python gave.
namespace ommat {

// Its name for errors; whether the bytes are content and not a location; those bytes; and, if they are RGB pixels and
// not a file, the width and the height.
using GivenMedia = std::tuple<std::string, bool, nb::bytes, std::optional<std::tuple<std::int64_t, std::int64_t>>>;

struct MediaInput {
  std::string name;
  std::string location;
  std::shared_ptr<const Bytes> content;
  std::shared_ptr<const Image> pixels;

  // It needs no GIL.
  [[nodiscard]] Part open(const Asking& asking, const std::stop_token& stop) const;
};

MediaInput input_of(const GivenMedia& given);

}  // namespace ommat
