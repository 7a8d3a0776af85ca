#pragma once

#include <lcms2.h>

#include "media/memory.h"

namespace ommat {

using IccProfile = Owned<void, cmsCloseProfile>;
using IccTransform = Owned<void, cmsDeleteTransform>;

// `primaries` is a code point of H.273; an unknown one means those of sRGB. A `gamma` of 0 means sRGB's curve.
IccProfile rgb_profile(int primaries, double gamma);

}  // namespace ommat
