#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace ommat {

// What can be wrong with a dataset. Reading stops at an error, and goes on past an oddity.
struct Flaw {
  std::string_view name;
  bool is_error = true;
};

namespace flaw {
inline constexpr Flaw kMetadata{"metadata"};
inline constexpr Flaw kMissingFile{"missing_file"};
inline constexpr Flaw kDamagedFile{"damaged_file"};
inline constexpr Flaw kRowCount{"row_count"};
inline constexpr Flaw kBadRows{"bad_rows"};
inline constexpr Flaw kUnknownTask{"unknown_task"};
inline constexpr Flaw kNoFrame{"no_frame"};
inline constexpr Flaw kDamagedFrame{"damaged_frame"};

inline constexpr Flaw kOddMetadata{"odd_metadata", false};
inline constexpr Flaw kOddColumn{"odd_column", false};
inline constexpr Flaw kOddValues{"odd_values", false};
inline constexpr Flaw kOddFrames{"odd_frames", false};
inline constexpr Flaw kLateClock{"late_clock", false};
}  // namespace flaw

struct Finding {
  Flaw flaw;
  std::string message;
};

// Bad input whose kind `check` can name.
class Damage : public Error {
 public:
  template <typename... Args>
  Damage(Flaw flaw, fmt::format_string<Args...> message, Args&&... args)
      : Error(Fault::bad_input, fmt::format(message, std::forward<Args>(args)...)), flaw_(flaw) {}

  [[nodiscard]] Flaw flaw() const { return flaw_; }

 private:
  Flaw flaw_;
};

}  // namespace ommat
