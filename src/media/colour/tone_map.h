#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "media/colour/transform.h"

namespace ommat {

// From PQ or HLG to 8-bit sRGB. HDR's reference white of 203 nits (BT.2408) is taken for sRGB's. Light up to three
// quarters of that is kept, and the rest is rolled off by its brightest channel, which keeps the hue.
class ToneMapper final : public ColourTransform {
 public:
  explicit ToneMapper(ColourCodes codes);

  void apply(std::span<const std::uint8_t> samples, std::uint8_t* srgb) const override;
  void apply(std::span<const std::uint16_t> signal, std::uint8_t* srgb) const override;

 private:
  bool is_hlg_;
  std::array<float, 9> to_srgb_{};  // what the pure red, green and blue become, in linear light
  std::vector<float> light_;        // by the signal's highest bits
  std::vector<std::uint8_t> encoded_;
};

}  // namespace ommat
