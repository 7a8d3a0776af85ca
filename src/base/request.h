#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/token.h"
#include "base/units.h"

namespace ommat {

inline constexpr std::uint64_t kMaxPictureBytes = 512 * kMiB;
inline constexpr std::size_t kMaxPictures = 256;
inline constexpr std::size_t kMaxPromptBytes = 4 * kMiB;
inline constexpr int kMaxTopLogprobs = 20;

enum class Detail { low, automatic, high };

inline std::optional<Detail> detail_named(std::string_view name) {
  if (name == "low") return Detail::low;
  if (name == "high") return Detail::high;
  return name == "auto" ? std::optional(Detail::automatic) : std::nullopt;
}

struct Picture {
  std::string name;  // for error messages only
  std::shared_ptr<const Bytes> file;
  Detail detail = Detail::automatic;
};

using Part = std::variant<std::string, Picture>;

struct Message {
  std::string role;
  std::vector<Part> parts;
};

struct Sampling {
  double temperature = 0;
  int top_k = 0;  // 0 keeps all
  double top_p = 1;
  std::uint64_t seed = 0;
  std::map<TokenId, float> bias;
  float frequency_penalty = 0;
  float presence_penalty = 0;
};

// Narrows what one sequence may say next, as a grammar does. It is called on the engine's thread.
class Constraint {
 public:
  virtual ~Constraint() = default;
  // Sets the logits of tokens that may not come next to minus infinity.
  virtual void mask(std::span<float> logits) = 0;
  virtual void accept(TokenId token) = 0;
};

// What every front builds.
struct Request {
  std::vector<Message> messages;
  Sampling sampling;
  std::optional<std::size_t> max_tokens;  // with none, the answer may fill the context
  std::optional<int> top_logprobs;        // with none, no log-probabilities are computed
  bool ignore_eos = false;
  std::string cache_salt;  // requests with different salts share no cache entry
  std::shared_ptr<Constraint> constraint;
};

}  // namespace ommat
