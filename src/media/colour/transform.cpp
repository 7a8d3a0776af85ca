#include "media/colour/transform.h"

#include <lcms2_plugin.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <type_traits>

#include "base/notice.h"
#include "media/colour/profiles.h"
#include "media/colour/tone_map.h"

namespace ommat {
namespace {

constexpr std::string_view kConverted = "colours were converted to sRGB from another colour space";
constexpr std::string_view kToneMapped = "HDR pictures were tone-mapped";
constexpr std::string_view kProfileIgnored =
    "colour profiles that are damaged or do not fit their picture were ignored";
constexpr std::string_view kInkAssumed = "CMYK pictures without a colour profile were converted by the plain formula";

// lcms2 sets aside what a profile's tables declare before it reads them, so no block may far outgrow the profile.
class LimitedContext {
 public:
  explicit LimitedContext(std::size_t profile_bytes) : largest_block_(2 * kMiB + 4 * profile_bytes) {
    cmsPluginMemHandler memory{};
    memory.base = {cmsPluginMagicNumber, 2000, cmsPluginMemHandlerSig, nullptr};
    memory.MallocPtr = [](cmsContext context, cmsUInt32Number bytes) {
      return allows(context, bytes) ? std::malloc(bytes) : nullptr;
    };
    memory.ReallocPtr = [](cmsContext context, void* block, cmsUInt32Number bytes) {
      return allows(context, bytes) ? std::realloc(block, bytes) : nullptr;
    };
    memory.FreePtr = [](cmsContext /*context*/, void* block) { std::free(block); };
    context_.reset(allocated(cmsCreateContext(&memory, &largest_block_)));
  }
  LimitedContext(const LimitedContext&) = delete;
  LimitedContext& operator=(const LimitedContext&) = delete;

  [[nodiscard]] cmsContext get() const { return context_.get(); }

 private:
  // The context's own block is asked for before it has its data.
  static bool allows(cmsContext context, std::size_t bytes) {
    return bytes > 0 && (bytes <= kMiB || bytes <= *static_cast<const std::size_t*>(cmsGetContextUserData(context)));
  }

  std::size_t largest_block_;
  Owned<std::remove_pointer_t<cmsContext>, cmsDeleteContext> context_;
};

// Viewers show BT.709's curve and its kin as sRGB's.
double gamma_of_transfer(int transfer) {
  constexpr int kGamma22 = 4, kGamma28 = 5, kLinear = 8, kCinema = 17;
  if (transfer == kGamma22) return 2.2;
  if (transfer == kGamma28) return 2.8;
  if (transfer == kCinema) return 2.6;
  return transfer == kLinear ? 1 : 0;
}

// A colour space as lcms2 reads it.
class SourceProfile {
 public:
  explicit SourceProfile(const ColourSpace& space) : context_(space.icc_profile.size()), codes_(space.codes) {
    if (space.icc_profile.empty()) {
      if (space.model != ColourModel::cmyk)
        profile_ = rgb_profile(codes_.primaries, gamma_of_transfer(codes_.transfer));
      return;
    }
    profile_.reset(cmsOpenProfileFromMemTHR(context_.get(), space.icc_profile.data(),
                                            static_cast<cmsUInt32Number>(space.icc_profile.size())));
    if (profile_ && !fits(space.model)) profile_.reset();
    if (!profile_ || codes_.is_hdr()) return;
    // The tables of an HDR profile are only a fallback for readers that do not know this tag.
    if (const auto* signal = static_cast<const cmsVideoSignalType*>(cmsReadTag(profile_.get(), cmsSigcicpTag))) {
      codes_ = {signal->ColourPrimaries, signal->TransferCharacteristics};
    }
  }

  [[nodiscard]] ColourCodes codes() const { return codes_; }
  [[nodiscard]] std::size_t samples() const { return cmsGetColorSpace(profile_.get()) == cmsSigCmykData ? 4 : 3; }

  // Null if the profile cannot be used.
  [[nodiscard]] IccTransform to_srgb(bool is_deep, cmsUInt32Number flags) const {
    if (!profile_) return nullptr;
    cmsUInt32Number format = cmsFormatterForColorspaceOfProfile(profile_.get(), is_deep ? 2 : 1, /*lIsFloat=*/FALSE);
    if (T_CHANNELS(format) == 1) format |= EXTRA_SH(2);
    const IccProfile srgb(allocated(cmsCreate_sRGBProfileTHR(context_.get())));
    return IccTransform(cmsCreateTransformTHR(context_.get(), profile_.get(), format, srgb.get(), TYPE_RGB_8,
                                              INTENT_PERCEPTUAL, flags));
  }

  // The many profiles of sRGB differ in their rounding, so they are known by what they do.
  [[nodiscard]] bool is_srgb() const {
    constexpr int kTolerance = 2;
    const IccTransform transform = to_srgb(/*is_deep=*/false, cmsFLAGS_NOOPTIMIZE);
    if (!transform || samples() == 4) return false;
    Bytes probes;
    for (int grey = 0; grey < 256; grey += 15) probes.insert(probes.end(), 3, static_cast<std::uint8_t>(grey));
    if (cmsGetColorSpace(profile_.get()) == cmsSigRgbData) {
      constexpr std::array<std::uint8_t, 3> kLevels{60, 140, 220};
      for (std::size_t i = 0; i < 27; ++i)
        probes.insert(probes.end(), {kLevels[i % 3], kLevels[i / 3 % 3], kLevels[i / 9]});
    }
    Bytes shown(probes.size());
    cmsDoTransform(transform.get(), probes.data(), shown.data(), static_cast<cmsUInt32Number>(probes.size() / 3));
    return std::ranges::equal(probes, shown, [](int a, int b) { return std::abs(a - b) <= kTolerance; });
  }

 private:
  [[nodiscard]] bool fits(ColourModel model) const {
    const cmsColorSpaceSignature own = cmsGetColorSpace(profile_.get());
    if (model == ColourModel::cmyk) return own == cmsSigCmykData;
    return own == cmsSigRgbData || (own == cmsSigGrayData && model == ColourModel::grey);
  }

  LimitedContext context_;
  ColourCodes codes_;
  IccProfile profile_;
};

class ProfileTransform final : public ColourTransform {
 public:
  ProfileTransform(std::unique_ptr<SourceProfile> source, IccTransform transform)
      : source_(std::move(source)), transform_(std::move(transform)) {}

  void apply(std::span<const std::uint8_t> samples, std::uint8_t* srgb) const override { convert(samples, srgb); }
  void apply(std::span<const std::uint16_t> samples, std::uint8_t* srgb) const override { convert(samples, srgb); }

 private:
  void convert(auto samples, std::uint8_t* srgb) const {
    const auto pixels = static_cast<cmsUInt32Number>(samples.size() / source_->samples());
    cmsDoTransform(transform_.get(), samples.data(), srgb, pixels);
  }

  std::unique_ptr<SourceProfile> source_;  // holds the transform's context
  IccTransform transform_;
};

// Most files say nothing of their colours, and need no call to lcms2.
bool is_plainly_srgb(const ColourSpace& space) {
  constexpr int kUnspecified = 2;
  return space.icc_profile.empty() && space.codes.primaries <= kUnspecified && !space.codes.is_hdr() &&
         gamma_of_transfer(space.codes.transfer) == 0;
}

}  // namespace

std::unique_ptr<const ColourTransform> transform_to_srgb(const ColourSpace& space, bool is_deep) {
  if (space.has_unreadable_profile) raise_notice(kProfileIgnored);
  if (is_plainly_srgb(space)) {
    if (space.model == ColourModel::cmyk) raise_notice(kInkAssumed);
    return nullptr;
  }
  auto source = std::make_unique<SourceProfile>(space);
  if (source->codes().is_hdr() && space.model != ColourModel::cmyk) {
    raise_notice(kToneMapped);
    return std::make_unique<ToneMapper>(source->codes());
  }
  if (source->is_srgb()) return nullptr;
  // For 16 bits, lcms2's shortcut is a coarse table, which misses the shadows of a linear picture by far.
  IccTransform transform = source->to_srgb(is_deep, is_deep ? cmsFLAGS_NOOPTIMIZE : 0);
  raise_notice(transform ? kConverted : kProfileIgnored);
  if (!transform) return nullptr;
  return std::make_unique<ProfileTransform>(std::move(source), std::move(transform));
}

bool differs_from_srgb(const ColourSpace& space) {
  if (is_plainly_srgb(space)) return false;
  const SourceProfile source(space);
  return source.codes().is_hdr() || (!source.is_srgb() && source.to_srgb(/*is_deep=*/false, cmsFLAGS_NOOPTIMIZE));
}

// A profile is held as the file has it, as lcms2 has read it, and in the pipelines that are built from that.
std::uint64_t transform_bytes(const ColourSpace& space) {
  return is_plainly_srgb(space) ? 0 : (space.model == ColourModel::cmyk ? 4 : 1) * kMiB + 10 * space.icc_profile.size();
}

}  // namespace ommat
