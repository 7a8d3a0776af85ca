#include "media/colour/tone_map.h"

extern "C" {
#include <libavutil/csp.h>
}

#include <algorithm>
#include <cmath>

#include "media/colour/profiles.h"

namespace ommat {
namespace {

constexpr int kSignalBits = 12;
constexpr int kLightSteps = 8191;
constexpr float kWhiteNits = 203;
constexpr float kHlgPeakNits = 1000;  // of BT.2100's reference display, whose system gamma is 1.2
constexpr float kKnee = 0.75F;

std::array<float, 9> primaries_in_srgb(int primaries) {
  constexpr std::array<float, 9> kPure{1, 0, 0, 0, 1, 0, 0, 0, 1};
  const IccProfile from = rgb_profile(primaries == AVCOL_PRI_UNSPECIFIED ? AVCOL_PRI_BT2020 : primaries, /*gamma=*/1);
  const IccProfile to = rgb_profile(AVCOL_PRI_BT709, /*gamma=*/1);
  const IccTransform transform(
      allocated(cmsCreateTransform(from.get(), TYPE_RGB_FLT, to.get(), TYPE_RGB_FLT, INTENT_RELATIVE_COLORIMETRIC, 0)));
  std::array<float, 9> converted{};
  cmsDoTransform(transform.get(), kPure.data(), converted.data(), 3);
  return converted;
}

// What to multiply a pixel by, so that its brightest channel nears 1 and never passes it.
float roll_off(float brightest) {
  if (brightest <= kKnee) return 1;
  const float excess = brightest - kKnee;
  return (kKnee + (1 - kKnee) * excess / (excess + 1 - kKnee)) / brightest;
}

}  // namespace

ToneMapper::ToneMapper(ColourCodes codes)
    : is_hlg_(codes.transfer == ColourCodes::kHlg),
      to_srgb_(primaries_in_srgb(codes.primaries)),
      light_(1 << kSignalBits),
      encoded_(kLightSteps + 1) {
  // HLG's gives the scene's light from 0 to 1, and PQ's the display's in nits.
  const av_csp_trc_function decode =
      av_csp_trc_func_inv_from_id(is_hlg_ ? AVCOL_TRC_ARIB_STD_B67 : AVCOL_TRC_SMPTE2084);
  for (std::size_t i = 0; i < light_.size(); ++i) {
    light_[i] = static_cast<float>(decode(static_cast<double>(i) / static_cast<double>(light_.size() - 1)));
  }
  const av_csp_trc_function encode = av_csp_trc_func_from_id(AVCOL_TRC_IEC61966_2_1);
  for (int i = 0; i <= kLightSteps; ++i) {
    encoded_[i] = static_cast<std::uint8_t>(std::lround(255 * encode(static_cast<double>(i) / kLightSteps)));
  }
}

void ToneMapper::apply(std::span<const std::uint8_t> samples, std::uint8_t* srgb) const {
  std::vector<std::uint16_t> signal(samples.size());
  std::ranges::transform(samples, signal.begin(), [](std::uint8_t sample) { return sample * 257; });
  apply(signal, srgb);
}

void ToneMapper::apply(std::span<const std::uint16_t> signal, std::uint8_t* srgb) const {
  for (std::size_t i = 0; i + 3 <= signal.size(); i += 3) {
    const float red = light_[signal[i] >> (16 - kSignalBits)];
    const float green = light_[signal[i + 1] >> (16 - kSignalBits)];
    const float blue = light_[signal[i + 2] >> (16 - kSignalBits)];
    const float to_nits = is_hlg_ ? kHlgPeakNits * std::pow(0.2627F * red + 0.678F * green + 0.0593F * blue, 0.2F) : 1;
    std::array<float, 3> pixel{};
    for (std::size_t c = 0; c < 3; ++c) {
      pixel[c] =
          std::max(0.F, (red * to_srgb_[c] + green * to_srgb_[3 + c] + blue * to_srgb_[6 + c]) * to_nits / kWhiteNits);
    }
    const float steps = kLightSteps * roll_off(std::max({pixel[0], pixel[1], pixel[2]}));
    for (std::size_t c = 0; c < 3; ++c) srgb[i + c] = encoded_[std::lrint(pixel[c] * steps)];
  }
}

}  // namespace ommat
