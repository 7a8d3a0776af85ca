#include "media/video/truncation.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/byte_order.h"
#include "base/byte_reading.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

// Takes a Matroska element's id and size. The size is absent if it is unknown, as in a live recording.
std::optional<std::uint64_t> take_element_header(ByteView& rest) {
  constexpr std::size_t kIdBytes = 4;
  if (rest.size() < kIdBytes + 8 || rest[kIdBytes] == 0) return std::nullopt;
  const auto length = static_cast<std::size_t>(std::countl_zero(rest[kIdBytes])) + 1;
  const auto size = big_endian<std::uint64_t>(rest.subspan(kIdBytes, length));
  rest = rest.subspan(kIdBytes + length);
  const std::uint64_t all_ones = (std::uint64_t{1} << (7 * length)) - 1;
  return (size & all_ones) == all_ones ? std::nullopt : std::optional(size & all_ones);
}

bool is_whole_matroska(const ByteSource& source) {
  const Bytes head = head_of(source, 256);
  ByteView rest = head;
  const std::optional<std::uint64_t> header = take_element_header(rest);
  if (!header || *header > rest.size()) return true;
  rest = rest.subspan(*header);
  const std::optional<std::uint64_t> segment = take_element_header(rest);
  return !segment || head.size() - rest.size() + *segment <= source.size();
}

// An AVI file is a row of RIFF chunks, each of about a gigabyte.
bool is_whole_avi(const ByteSource& source) {
  constexpr std::uint64_t kHeaderBytes = 8;
  constexpr int kMaxChunks = 1024;
  std::uint64_t offset = 0;
  for (int chunk = 0; chunk < kMaxChunks && offset + kHeaderBytes <= source.size(); ++chunk) {
    const Bytes header = source.read({offset, kHeaderBytes});
    const std::uint32_t size = little_endian(ByteView(header).subspan(4));
    if (!as_text(header).starts_with("RIFF") || size == UINT32_MAX) break;  // which is what a pipe's writer leaves
    if (offset + kHeaderBytes + size > source.size()) return false;
    offset += kHeaderBytes + size + size % 2;
  }
  return true;
}

bool is_whole_transport_stream(const ByteSource& source) {
  return source.size() % 188 == 0 || source.size() % 192 == 0;
}

}  // namespace

void check_for_truncation(const ByteSource& source, ContainerKind container, std::string_view name) {
  if ((container == ContainerKind::matroska && !is_whole_matroska(source)) ||
      (container == ContainerKind::avi && !is_whole_avi(source)) ||
      (container == ContainerKind::transport_stream && !is_whole_transport_stream(source))) {
    throw truncated_video(name, source);
  }
}

bool ends_in_zeros(const ByteSource& source) {
  constexpr std::uint64_t kZeros = 256;
  return source.size() > kZeros && trailing_zeros(source.read({source.size() - kZeros, kZeros})) == kZeros;
}

void mark_start_of_zeros(const ByteSource& source, std::span<VideoPacket> packets) {
  if (!ends_in_zeros(source)) return;
  const auto has_data = [&](const VideoPacket& packet) {
    const ByteRange start{packet.offset, std::min<std::uint64_t>(packet.size, 16)};
    return start.end() <= source.size() && trailing_zeros(source.read(start)) < start.size;
  };
  const auto empty = std::ranges::partition_point(packets, has_data);
  if (empty != packets.begin() && empty != packets.end()) std::prev(empty)->is_damaged = true;
}

}  // namespace ommat
