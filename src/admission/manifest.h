#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/units.h"
#include "policy/memory_plan.h"

// No error here repeats a name, a digest or anything else from its input. An asset is known by its position, from 0.
namespace ommat {

inline constexpr std::uint64_t kMaxManifestsBytes = 32 * kMiB;

// A JSON array of OpenMed's asset manifests, held to OpenMed's rules. Ids and digests are checked, then dropped.
std::vector<AssetManifest> parse_manifests(std::string_view json);

// From the headers of a picture, DICOM, audio, video or PDF file. Map a large file: only its headers are touched.
AssetManifest manifest_of_file(ByteView file, std::size_t position);

}  // namespace ommat
