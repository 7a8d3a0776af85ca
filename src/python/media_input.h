#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "python/binding.h"
#include "python/model.h"

// The texts, pictures, videos and sounds that Python gives.
namespace ommat {

// Its name for errors; whether the bytes are content and not a location; those bytes; and, if they are RGB pixels and
// not a file, the width and the height.
using GivenMedia = std::tuple<std::string, bool, nb::bytes, std::optional<std::tuple<std::int64_t, std::int64_t>>>;

using GivenPart = std::variant<std::string, GivenMedia>;

// A part that is copied out of Python's objects while the GIL is held, so that files can be opened without it.
struct PartInput {
  std::optional<std::string> text;
  std::string name;
  std::string location;
  std::shared_ptr<const Bytes> content;
  std::shared_ptr<const Image> pixels;
};

std::vector<PartInput> inputs_of(const std::vector<GivenPart>& given);
std::vector<Part> open_parts(const std::vector<PartInput>& inputs, const Asking& asking, const std::stop_token& stop);

}  // namespace ommat
