#include "media/video/bitstream.h"

#include <algorithm>
#include <climits>

#include "media/video/ffmpeg.h"
#include "media/video/index.h"

namespace ommat {
namespace {

// One of FFmpeg's bitstream filters, of a kind that gives a packet for each that it gets.
class PacketFilter {
 public:
  PacketFilter(const char* name, const AVCodecParameters& parameters) {
    const AVBitStreamFilter* kind = av_bsf_get_by_name(name);
    if (kind == nullptr || !takes(*kind, parameters.codec_id)) return;
    AVBSFContext* context = nullptr;
    if (av_bsf_alloc(kind, &context) < 0) throw std::bad_alloc();
    context_.reset(context);
    if (avcodec_parameters_copy(context->par_in, &parameters) < 0 || av_bsf_init(context) < 0) context_.reset();
  }

  // The packet itself, if the filter does not apply.
  const AVPacket* apply(const AVPacket* packet) {
    av_packet_unref(filtered_.get());
    const bool applies = context_ && av_packet_ref(filtered_.get(), packet) >= 0 &&
                         av_bsf_send_packet(context_.get(), filtered_.get()) >= 0 &&
                         av_bsf_receive_packet(context_.get(), filtered_.get()) >= 0;
    return applies ? filtered_.get() : packet;
  }

 private:
  static bool takes(const AVBitStreamFilter& kind, AVCodecID codec) {
    const AVCodecID* taken = kind.codec_ids;
    while (*taken != AV_CODEC_ID_NONE && *taken != codec) ++taken;
    return *taken == codec;
  }

  Owned<AVBSFContext, av_bsf_free> context_;
  Packet filtered_ = new_packet();
};

// FFmpeg's parser for a codec, on whole frames.
struct HeaderParser {
  explicit HeaderParser(const AVCodecParameters& parameters)
      : codec(new_decoder(parameters)), parser(codec ? av_parser_init(parameters.codec_id) : nullptr) {
    if (parser) parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  }

  void parse(ByteView coded) const {
    std::uint8_t* frame = nullptr;
    int size = 0;
    av_parser_parse2(parser.get(), codec.get(), &frame, &size, coded.data(), static_cast<int>(coded.size()), 0, 0, 0);
  }

  CodecContext codec;
  Owned<AVCodecParserContext, av_parser_close> parser;
};

std::optional<FrameFormat> frame_format(Size size, AVRational aspect, int pixel_format) {
  const AVPixFmtDescriptor* pixels = av_pix_fmt_desc_get(static_cast<AVPixelFormat>(pixel_format));
  if (size.width < 1 || size.height < 1 || pixels == nullptr) return std::nullopt;
  return FrameFormat{size, ratio_or_zero(aspect), av_get_padded_bits_per_pixel(pixels)};
}

bool counts_pictures(AVCodecID codec) { return codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC; }

}  // namespace

// FFmpeg's parsers leave out the pixel aspect ratio. So the decoder runs until it asks for a picture, and gets none.
// dav1d never asks, and AV1 has no such ratio, so that goes to its parser.
struct FormatProbe::State {
  explicit State(const AVCodecParameters& parameters) : headers(parameters) {
    AVCodecContext* codec = headers.codec.get();
    if (codec == nullptr || codec->codec_id == AV_CODEC_ID_AV1) return;
    codec->opaque = this;
    codec->get_buffer2 = note_format;
    codec->max_pixels = kMaxVideoPixels;
    is_open = avcodec_open2(codec, nullptr, nullptr) >= 0;
  }

  static int note_format(AVCodecContext* codec, AVFrame*, int) {
    static_cast<State*>(codec->opaque)->format =
        frame_format({codec->width, codec->height}, codec->sample_aspect_ratio, codec->pix_fmt);
    return AVERROR_EXIT;
  }

  HeaderParser headers;
  bool is_open = false;
  std::optional<FrameFormat> format;
};

FormatProbe::FormatProbe(const AVCodecParameters& parameters) : state_(std::make_unique<State>(parameters)) {}
FormatProbe::~FormatProbe() = default;

std::optional<FrameFormat> FormatProbe::read(const AVPacket& keyframe) {
  const auto& [codec, parser] = state_->headers;
  if (parser && codec->codec_id == AV_CODEC_ID_AV1) {
    state_->headers.parse(data_of(keyframe));
    return frame_format({parser->width, parser->height}, {0, 1}, parser->format);
  }
  if (!state_->is_open) return std::nullopt;
  state_->format.reset();
  avcodec_send_packet(codec.get(), &keyframe);
  avcodec_flush_buffers(codec.get());
  return state_->format;
}

struct PictureParser::State {
  explicit State(const AVCodecParameters& parameters)
      : headers(parameters), unpacker("mpeg4_unpack_bframes", parameters) {}

  // Pictures are ranked by their run, and then within it. With picture order counts a run starts at each keyframe.
  // Without them it starts at each reference picture, which is shown after the B-frames that follow it.
  std::int64_t rank_of(const CodedPicture& picture) {
    const AVCodecParserContext& parser = *headers.parser;
    const bool is_counted = counts_pictures(headers.codec->codec_id);
    has_started = has_started || picture.is_key;
    if (!has_started || (is_counted ? picture.is_key : !picture.is_bidirectional)) ++run;
    const int within = is_counted ? parser.output_picture_number : (picture.is_bidirectional ? 0 : INT_MAX);
    return (run << 32) + within;
  }

  HeaderParser headers;
  PacketFilter unpacker;  // DivX and Xvid put a B-frame into the packet before it
  bool has_started = false;
  bool awaits_field = false;
  std::int64_t run = 0;
};

PictureParser::PictureParser(const AVCodecParameters& parameters) : state_(std::make_unique<State>(parameters)) {}
PictureParser::~PictureParser() = default;

bool PictureParser::knows_order(const AVCodecParameters& parameters) {
  const AVCodecID codec = parameters.codec_id;
  return counts_pictures(codec) || codec == AV_CODEC_ID_MPEG1VIDEO || codec == AV_CODEC_ID_MPEG2VIDEO ||
         codec == AV_CODEC_ID_MPEG4 || codec == AV_CODEC_ID_VC1;
}

CodedPicture PictureParser::read(const AVPacket& packet, bool is_key) {
  constexpr int kStartCodeBytes = 4;
  constexpr int kUncodedPictureBytes = 7;  // at most, in MPEG-4 part 2
  if (!state_->headers.parser) return {.is_key = is_key};
  const AVPacket& coded = *state_->unpacker.apply(&packet);
  state_->headers.parse(data_of(coded));
  const AVCodecParserContext& parser = *state_->headers.parser;
  const AVCodecID codec = state_->headers.codec->codec_id;

  CodedPicture picture{.is_key = is_key, .is_bidirectional = parser.pict_type == AV_PICTURE_TYPE_B};
  if (codec == AV_CODEC_ID_MPEG4) {
    picture.is_key = is_key && parser.pict_type == AV_PICTURE_TYPE_I;
    picture.is_empty = coded.size <= (picture.is_bidirectional ? kStartCodeBytes : kUncodedPictureBytes);
  }
  if (codec == AV_CODEC_ID_H264) {
    const bool is_field = parser.picture_structure == AV_PICTURE_STRUCTURE_TOP_FIELD ||
                          parser.picture_structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD;
    picture.is_second_field = is_field && state_->awaits_field && !is_key;
    state_->awaits_field = is_field && !picture.is_second_field;
  }
  picture.is_key = picture.is_key && !picture.is_empty;
  picture.rank = state_->rank_of(picture);
  return picture;
}

double PictureParser::fps() const {
  return state_->headers.codec ? ratio_or_zero(state_->headers.codec->framerate) : 0;
}

void read_size_from_extradata(AVCodecParameters& parameters) {
  const HeaderParser headers(parameters);
  if (!headers.parser) return;
  headers.parse(extradata_of(parameters));
  parameters.width = headers.codec->width;
  parameters.height = headers.codec->height;
}

void adopt_parameter_sets(const AVPacket& keyframe, AVCodecParameters& parameters) {
  if (parameters.extradata_size > 0 || !PictureParser::knows_order(parameters)) return;
  PacketFilter extractor("extract_extradata", parameters);
  std::size_t size = 0;
  const std::uint8_t* sets = av_packet_get_side_data(extractor.apply(&keyframe), AV_PKT_DATA_NEW_EXTRADATA, &size);
  if (sets == nullptr || size == 0) return;
  av_freep(static_cast<void*>(&parameters.extradata));
  parameters.extradata = static_cast<std::uint8_t*>(allocated(av_mallocz(size + AV_INPUT_BUFFER_PADDING_SIZE)));
  std::copy_n(sets, size, parameters.extradata);
  parameters.extradata_size = static_cast<int>(size);
}

}  // namespace ommat
