#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/byte_source.h"
#include "base/bytes.h"
#include "base/image.h"
#include "base/token.h"
#include "base/units.h"
#include "base/video.h"

namespace ommat {

inline constexpr std::uint64_t kMaxPictureBytes = 512 * kMiB;
inline constexpr std::size_t kMaxPictures = 256;
inline constexpr std::size_t kMaxPromptBytes = 4 * kMiB;
inline constexpr int kMaxTopLogprobs = 20;
inline constexpr std::size_t kMaxChoices = 16;
inline constexpr std::size_t kMaxAnswerChoices = 256;
inline constexpr std::size_t kMaxAnswerChoiceBytes = 256;
inline constexpr std::size_t kMaxTools = 128;
inline constexpr std::size_t kMaxToolNameBytes = 64;
inline constexpr std::size_t kMaxStopStrings = 16;
inline constexpr std::size_t kMaxStopBytes = 256;

// For a front end without a limit of its own. Small models can repeat themselves until the context is full.
inline constexpr std::size_t kDefaultMaxTokens = 512;

enum class Lane { interactive, bulk };

enum class Detail { low, automatic, high };

inline std::optional<Detail> detail_named(std::string_view name) {
  if (name == "low") return Detail::low;
  if (name == "high") return Detail::high;
  return name == "auto" ? std::optional(Detail::automatic) : std::nullopt;
}

inline const char* detail_name(Detail detail) {
  if (detail == Detail::automatic) return "auto";
  return detail == Detail::low ? "low" : "high";
}

// Pages of a document, counted from 1, with both ends.
struct PageRange {
  std::size_t first = 1;
  std::size_t last = SIZE_MAX;

  bool operator==(const PageRange&) const = default;
};

class Document;

// A picture file, a DICOM file with all its frames, or a PDF or TIFF with its pages.
struct Picture {
  std::string name;  // for error messages only
  std::shared_ptr<const Bytes> file;
  Detail detail = Detail::automatic;
  std::string url;                           // where the server is to get `file`, which a backend always finds filled
  std::vector<PageRange> pages;              // with none, all
  std::shared_ptr<const Document> document;  // in place of `file`, for pages that are read one at a time
};

// A picture that is decoded already, such as a video's frame or an array. It counts as a picture everywhere.
struct Pixels {
  std::string name;
  std::shared_ptr<const Image> image;
  Detail detail = Detail::automatic;
};

struct Video {
  std::string name;
  SharedSource file;
  Detail detail = Detail::automatic;
  FrameChoice frames;
  std::string url;
};

struct Audio {
  std::string name;
  std::shared_ptr<const Bytes> file;
};

using Part = std::variant<std::string, Picture, Pixels, Video, Audio>;

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON text

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  std::string role;  // system, user, assistant or tool
  std::vector<Part> parts;
  std::vector<ToolCall> tool_calls;  // of an assistant
  std::string tool_call_id;          // of a tool's result
  std::string name;                  // of the speaker, for a template that shows it
  std::string reasoning;             // of an assistant, for a template that shows it
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // a JSON Schema, as text
  bool strict = false;
};

struct ToolUse {
  enum class Choice { automatic, none, required, named };

  std::vector<Tool> tools;
  Choice choice = Choice::automatic;
  std::string name;  // for Choice::named
  bool parallel = true;
};

struct Sampling {
  double temperature = 0;
  int top_k = 0;  // 0 keeps all
  double top_p = 1;
  std::uint64_t seed = 0;
  std::map<TokenId, float> bias;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  double min_p = 0;
  float repetition_penalty = 1;
};

// Narrows what one sequence may generate next, as a grammar does. It is called on one of the engine's threads at a
// time.
class Constraint {
 public:
  virtual ~Constraint() = default;
  // Sets the logits of tokens that may not come next to minus infinity.
  virtual void mask(std::span<float> logits) = 0;
  virtual void accept(TokenId token) = 0;
  // The tokens that are likely to come next because the constraint leaves no other text.
  [[nodiscard]] virtual std::vector<TokenId> forced() { return {}; }
};

// A thinking model reasons before it answers.
struct Thinking {
  std::optional<bool> enabled;            // with none, it is off where the model allows that
  std::optional<std::size_t> max_tokens;  // of the reasoning alone
  std::string effort;                     // as the client wrote it, for an upstream
};

// What every front end builds.
struct Request {
  std::vector<Message> messages;
  Sampling sampling;
  std::optional<std::size_t> max_tokens;  // with none, the answer may fill the context
  std::optional<int> top_logprobs;        // with none, no log-probabilities are computed
  bool ignore_eos = false;
  std::string cache_salt;  // requests with different salts share no cache entry
  Lane lane = Lane::interactive;
  std::size_t choices = 1;                  // choice i draws with the seed plus i
  std::vector<std::string> stop;            // the answer ends before the first of these
  std::optional<std::string> schema;        // a JSON Schema, as text, that the answer must satisfy
  std::vector<std::string> answer_choices;  // the answer is the likeliest of these, which are scored, not generated
  ToolUse tool_use;
  Thinking thinking;
  std::optional<bool> keep_special_tokens;  // with none, only a document model's are kept
  std::vector<std::string> draft_texts;     // what the answer may copy, such as a page's text layer
  std::string tenant;                       // tenants share a lane fairly; the server makes each key one
  std::function<std::unique_ptr<Constraint>()> constraint;              // makes one for each choice
  std::function<void(std::size_t picture, const Image& tile)> on_tile;  // sees what a local model will see
};

}  // namespace ommat
