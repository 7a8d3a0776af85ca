#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/units.h"
#include "media/colour/colour_space.h"

namespace ommat {

// The largest in use, those of printing presses, have about 4 MB.
inline constexpr std::uint64_t kMaxProfileBytes = 16 * kMiB;

// From a picture's colour space to 8-bit sRGB. A pixel has four samples in CMYK, and otherwise three, even if grey.
class ColourTransform {
 public:
  virtual ~ColourTransform() = default;

  // Only the one for the depth that the transform was made for may be called. `srgb` may be the 8-bit input.
  virtual void apply(std::span<const std::uint8_t> samples, std::uint8_t* srgb) const = 0;
  virtual void apply(std::span<const std::uint16_t> samples, std::uint8_t* srgb) const = 0;
};

// Null if the samples are sRGB already, or have to be taken for it, which raises a notice.
std::unique_ptr<const ColourTransform> transform_to_srgb(const ColourSpace& space, bool is_deep);

// Whether there would be a transform. This raises nothing.
bool differs_from_srgb(const ColourSpace& space);

// An upper bound on what a transform takes, while it is made and after.
std::uint64_t transform_bytes(const ColourSpace& space);

}  // namespace ommat
