#pragma once

#include "base/image.h"

// Pixels that are not square. Their aspect is their width over their height.
namespace ommat {

// The size at which a picture has its true shape: one side is lengthened, and nothing is lost. An aspect within a
// hundredth of 1 changes nothing, and nor does one beyond 16 to 1, which is taken for a writer's mistake.
Size square_size(Size stored, double pixel_aspect);

// Lengthens the picture by linear interpolation.
Image stretched(const Image& image, Size size);

}  // namespace ommat
