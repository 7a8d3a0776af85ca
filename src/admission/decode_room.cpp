#include "admission/decode_room.h"

#include "admission/decode_cache.h"
#include "base/error.h"
#include "base/option.h"

namespace ommat {

Reservation reserve_for_decoding(std::string_view name, std::uint64_t bytes, const std::stop_token& stop) {
  if (const std::uint64_t budget = media_budget().stats().budget; bytes > budget) {
    throw bad_input("{}: takes {} to decode, but the budget is {}; use a smaller video, or raise {}", name,
                    format_size(bytes), format_size(budget), option::kMediaMemory);
  }
  Reservation room = media_budget().reserve(bytes, bytes, Lane::bulk, stop);
  decode_cache().make_room();
  return room;
}

}  // namespace ommat
