#include "media/colour/profiles.h"

extern "C" {
#include <libavutil/csp.h>
}

#include <array>

namespace ommat {

IccProfile rgb_profile(int primaries, double gamma) {
  const AVColorPrimariesDesc* known = primaries < AVCOL_PRI_NB && primaries != AVCOL_PRI_SMPTE428
                                          ? av_csp_primaries_desc_from_id(static_cast<AVColorPrimaries>(primaries))
                                          : nullptr;
  const AVColorPrimariesDesc& gamut = known != nullptr ? *known : *av_csp_primaries_desc_from_id(AVCOL_PRI_BT709);
  const auto point = [](AVCIExy xy) { return cmsCIExyY{av_q2d(xy.x), av_q2d(xy.y), 1}; };
  const cmsCIExyY white = point(gamut.wp);
  const cmsCIExyYTRIPLE corners{point(gamut.prim.r), point(gamut.prim.g), point(gamut.prim.b)};

  constexpr int kPiecewiseCurve = 4;
  constexpr std::array kSrgbCurve{2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};
  const Owned<cmsToneCurve, cmsFreeToneCurve> curve(
      allocated(gamma > 0 ? cmsBuildGamma(nullptr, gamma)
                          : cmsBuildParametricToneCurve(nullptr, kPiecewiseCurve, kSrgbCurve.data())));
  const std::array curves{curve.get(), curve.get(), curve.get()};
  return IccProfile(allocated(cmsCreateRGBProfile(&white, &corners, curves.data())));
}

}  // namespace ommat
