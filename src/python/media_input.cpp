#include "python/media_input.h"

#include <algorithm>
#include <utility>

#include "media/part.h"
#include "media/picture/picture.h"
#include "storage/fetch.h"
#include "storage/store.h"

namespace ommat {
namespace {

Part open_part(const PartInput& input, const Asking& asking, const std::stop_token& stop) {
  const auto& [text, name, location, content, pixels] = input;
  if (text) return *text;
  if (pixels) return Pixels{name, pixels, asking.detail};
  if (content) return media_part(name, source_of(content), asking.detail, asking.frames);
  const SharedSource source = is_data_url(location)
                                  ? source_of(std::make_shared<const Bytes>(fetch(location, kMaxPictureBytes, stop)))
                                  : open_source(location, {.stop = stop});
  return media_part(source_name(location), source, asking.detail, asking.frames);
}

PartInput input_of(const GivenPart& given) {
  if (const auto* text = std::get_if<std::string>(&given)) return {.text = *text};
  const auto& [name, is_content, value, size] = std::get<GivenMedia>(given);
  const ByteView bytes = view_of(value);
  if (!is_content) return {.name = name, .location = string_of(value)};
  if (!size) return {.name = name, .content = std::make_shared<const Bytes>(bytes.begin(), bytes.end())};

  const auto [width, height] = *size;
  check_picture_size(name, width, height);
  Image image({static_cast<int>(width), static_cast<int>(height)});
  if (bytes.size() != image.pixels.size())
    throw bad_input("{} bytes are no {}x{} picture", bytes.size(), width, height);
  std::ranges::copy(bytes, image.pixels.begin());
  return {.name = name, .pixels = std::make_shared<const Image>(std::move(image))};
}

}  // namespace

std::vector<PartInput> inputs_of(const std::vector<GivenPart>& given) {
  std::vector<PartInput> inputs(given.size());
  std::ranges::transform(given, inputs.begin(), input_of);
  return inputs;
}

std::vector<Part> open_parts(const std::vector<PartInput>& inputs, const Asking& asking, const std::stop_token& stop) {
  std::vector<Part> parts;
  parts.reserve(inputs.size());
  for (const PartInput& input : inputs) parts.push_back(open_part(input, asking, stop));
  return parts;
}

}  // namespace ommat
