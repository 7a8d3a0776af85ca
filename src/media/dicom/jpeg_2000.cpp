#include <fmt/format.h>
#include <openjpeg.h>

#include <algorithm>

#include "base/byte_order.h"
#include "media/dicom/samples.h"
#include "media/memory.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxJpeg2000Tiles = 4096;

struct Codestream {
  ByteView bytes;
  std::size_t position = 0;

  static OPJ_SIZE_T read(void* into, OPJ_SIZE_T wanted, void* opaque) {
    Codestream& stream = *static_cast<Codestream*>(opaque);
    const std::size_t count = std::min(wanted, stream.bytes.size() - stream.position);
    std::copy_n(stream.bytes.data() + stream.position, count, static_cast<std::uint8_t*>(into));
    stream.position += count;
    return count == 0 ? static_cast<OPJ_SIZE_T>(-1) : count;
  }

  static OPJ_BOOL seek(OPJ_OFF_T position, void* opaque) {
    Codestream& stream = *static_cast<Codestream*>(opaque);
    if (position < 0 || position > std::ssize(stream.bytes)) return OPJ_FALSE;
    stream.position = static_cast<std::size_t>(position);
    return OPJ_TRUE;
  }

  static OPJ_OFF_T skip(OPJ_OFF_T count, void* opaque) {
    return seek(static_cast<OPJ_OFF_T>(static_cast<Codestream*>(opaque)->position) + count, opaque) != 0 ? count : -1;
  }
};

// OpenJPEG sets memory aside by these sizes as soon as it reads them. Some writers put JP2 boxes before them.
ByteView checked_codestream(ByteView coded, const DicomFile& dicom) {
  const std::size_t start = as_text(coded).find("\xFF\x4F\xFF\x51");
  if (start == std::string_view::npos || coded.size() - start < 42)
    dicom.file().refuse_damaged("a frame is not JPEG 2000");
  coded = coded.subspan(start);
  const auto number = [&](std::size_t offset) { return std::int64_t{big_endian(coded.subspan(offset, 4))}; };
  const DicomHeader& header = dicom.header();
  if (number(8) - number(16) != header.size.width || number(12) - number(20) != header.size.height ||
      big_endian(coded.subspan(40, 2)) != header.channels) {
    dicom.file().refuse_damaged("a frame is not of the size that the file declares");
  }
  const auto tiles_along = [](int side, std::int64_t tile) {
    return divide_up(static_cast<std::size_t>(side), static_cast<std::size_t>(std::max<std::int64_t>(tile, 1)));
  };
  if (tiles_along(header.size.width, number(24)) * tiles_along(header.size.height, number(28)) > kMaxJpeg2000Tiles) {
    dicom.file().refuse_unsupported(fmt::format("over {} tiles in a frame", kMaxJpeg2000Tiles));
  }
  return coded;
}

}  // namespace

void decode_jpeg_2000(ByteView coded, const DicomFile& dicom, DicomSamples& samples) {
  Codestream source{checked_codestream(coded, dicom)};
  const Owned<opj_stream_t, opj_stream_destroy> stream(allocated(opj_stream_create(64 * kKiB, OPJ_TRUE)));
  opj_stream_set_user_data(stream.get(), &source, nullptr);
  opj_stream_set_user_data_length(stream.get(), source.bytes.size());
  opj_stream_set_read_function(stream.get(), Codestream::read);
  opj_stream_set_seek_function(stream.get(), Codestream::seek);
  opj_stream_set_skip_function(stream.get(), Codestream::skip);

  const Owned<opj_codec_t, opj_destroy_codec> codec(allocated(opj_create_decompress(OPJ_CODEC_J2K)));
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_image_t* read = nullptr;
  const bool has_header =
      opj_setup_decoder(codec.get(), &parameters) != 0 && opj_read_header(stream.get(), codec.get(), &read) != 0;
  const Owned<opj_image_t, opj_image_destroy> image(read);
  if (!has_header || opj_decode(codec.get(), stream.get(), image.get()) == 0 ||
      opj_end_decompress(codec.get(), stream.get()) == 0) {
    dicom.file().refuse_damaged("a frame cannot be decompressed");
  }

  const DicomHeader& header = dicom.header();
  samples.bits = image->comps[0].prec;
  samples.words.resize(header.pixels() * header.channels);
  for (std::size_t channel = 0; channel < header.channels; ++channel) {
    const opj_image_comp_t& plane = image->comps[channel];
    if (plane.data == nullptr || std::size_t{plane.w} * plane.h != header.pixels()) {
      dicom.file().refuse_unsupported("subsampled JPEG 2000");
    }
    for (std::size_t i = 0; i < header.pixels(); ++i) {
      samples.words[i * header.channels + channel] = static_cast<std::uint32_t>(plane.data[i]);
    }
  }
}

}  // namespace ommat
