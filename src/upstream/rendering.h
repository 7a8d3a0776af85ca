#pragma once

#include <stop_token>
#include <vector>

#include "admission/asset.h"
#include "admission/memory_budget.h"
#include "base/request.h"

// Turns media into what every OpenAI-compatible server takes: pixels into a PNG, a DICOM file into PNGs, which carry
// none of its tags, and a video into JPEGs of some frames, each after its time. A plain JPEG or PNG goes as it came.
namespace ommat::upstream {

// Reads headers only, chooses the frames of videos, and throws if the memory plan rejects the request.
std::vector<Asset> validate_media(const Request& request);

// The size at which an asset's frames are sent.
Size sent_size(const Asset& asset);

// Leaves only text, pictures and audio in the request. The result covers them and the body that will carry them.
// `backend_id` is the decode cache's.
[[nodiscard]] Reservation render_media(Request& request, const std::vector<Asset>& assets, std::uint64_t backend_id,
                                       const std::stop_token& stop);

}  // namespace ommat::upstream
