#pragma once

#include <functional>
#include <optional>
#include <span>

#include "media/canvas.h"

// Samples that are not 8-bit brightnesses as they stand: wider, signed or floating-point ones.
namespace ommat {

struct PictureHeader;

struct DeepFormat {
  double full_scale = 65'535;  // white, and opaque
  bool is_floating = false;
  bool is_inverted = false;  // 0 is white
  // False where the format says how many bits are in use, so that a dark picture is dark by intent.
  bool may_be_scaled = true;
  std::optional<double> no_data;
};

// Part of a row, at its place in the picture as stored. Grey comes as three equal samples.
struct SampleRow {
  int x = 0;
  int y = 0;
  std::span<const double> samples;
  Layout layout = Layout::rgb;
};

// Gives all of a picture's patches to the sink.
using PatchSource = std::function<void(PatchSink&)>;

void for_each_sample_row(const PatchSource& decode, const std::function<void(const SampleRow&)>& visit);

// Takes the samples to 8-bit sRGB, scaled if they could not be seen otherwise. `decode` is called a second time if the
// picture turns out to need scaling, so that the samples are never held whole.
Image draw_deep(const PictureHeader& header, const ColourTransform* to_srgb, const PatchSource& decode);

}  // namespace ommat
