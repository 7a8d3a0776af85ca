#pragma once

#include "base/bytes.h"

namespace ommat {

// The code points of ITU-T H.273, as nclx, cICP and video streams give them. The defaults are those of sRGB.
struct ColourCodes {
  static constexpr int kPq = 16;
  static constexpr int kHlg = 18;

  int primaries = 1;
  int transfer = 13;

  [[nodiscard]] bool is_hdr() const { return transfer == kPq || transfer == kHlg; }
};

enum class ColourModel { grey, rgb, cmyk };

// What a file says that its samples mean. The profile comes before the codes, unless those are of HDR.
struct ColourSpace {
  ColourModel model = ColourModel::rgb;
  ColourCodes codes;
  Bytes icc_profile;
  bool has_unreadable_profile = false;
};

}  // namespace ommat
