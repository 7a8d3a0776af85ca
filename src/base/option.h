#pragma once

#include <string>
#include <string_view>

namespace ommat {

// Something that a user can set. Messages take it as a format argument, and so name it as the user's front end does.
struct Option {
  const char* flag;  // also the key under which journals store it, so it must never change

  // "--unit episode", or "unit='episode'".
  [[nodiscard]] std::string with(std::string_view value) const;
};

// "--max-tokens", or "max_tokens".
std::string format_as(Option option);

enum class OptionStyle { flags, python };

// A process has one front end, which calls this as it starts. The default is flags.
void set_option_style(OptionStyle style);

namespace option {

inline constexpr Option kSource{"SOURCE"};
inline constexpr Option kAgainst{"--against"};
inline constexpr Option kAgreement{"--agreement"};
inline constexpr Option kAsk{"--ask"};
inline constexpr Option kCamera{"--camera"};
inline constexpr Option kCascade{"--cascade"};
inline constexpr Option kChoices{"--choices"};
inline constexpr Option kColumn{"--column"};
inline constexpr Option kConfig{"--config"};
inline constexpr Option kDetail{"--detail"};
inline constexpr Option kDropDuplicates{"--drop-duplicates"};
inline constexpr Option kEmbedder{"--embedder"};
inline constexpr Option kEnd{"--end"};
inline constexpr Option kEpisodes{"--episodes"};
inline constexpr Option kEvery{"--every"};
inline constexpr Option kExamples{"--examples"};
inline constexpr Option kExpectedColumn{"--expected-column"};
inline constexpr Option kFormat{"--format"};
inline constexpr Option kFps{"--fps"};
inline constexpr Option kFreeText{"--free-text"};
inline constexpr Option kHost{"--host"};
inline constexpr Option kImage{"--image"};
inline constexpr Option kKeepSpecialTokens{"--keep-special-tokens"};
inline constexpr Option kLimit{"--limit"};
inline constexpr Option kMarkdown{"--markdown"};
inline constexpr Option kMaxFrames{"--max-frames"};
inline constexpr Option kMaxPixels{"--max-pixels"};
inline constexpr Option kMaxThinkingTokens{"--max-thinking-tokens"};
inline constexpr Option kMaxTokens{"--max-tokens"};
inline constexpr Option kMediaMemory{"--media-memory"};
inline constexpr Option kMerge{"--merge"};
inline constexpr Option kMinP{"--min-p"};
inline constexpr Option kMinProbability{"--min-probability"};
inline constexpr Option kModel{"--model"};
inline constexpr Option kNext{"--next"};
inline constexpr Option kNoAuth{"--no-auth"};
inline constexpr Option kNoDrafts{"--no-drafts"};
inline constexpr Option kOnly{"--only"};
inline constexpr Option kOut{"--out"};
inline constexpr Option kPages{"--pages"};
inline constexpr Option kPort{"--port"};
inline constexpr Option kPrecision{"--precision"};
inline constexpr Option kPrompt{"--prompt"};
inline constexpr Option kRepetitionPenalty{"--repetition-penalty"};
inline constexpr Option kRetryFailed{"--retry-failed"};
inline constexpr Option kRuns{"--runs"};
inline constexpr Option kSchema{"--schema"};
inline constexpr Option kScorer{"--scorer"};
inline constexpr Option kSeed{"--seed"};
inline constexpr Option kShard{"--shard"};
inline constexpr Option kStallTimeout{"--stall-timeout"};
inline constexpr Option kStart{"--start"};
inline constexpr Option kState{"--state"};
inline constexpr Option kSystem{"--system"};
inline constexpr Option kTemperature{"--temperature"};
inline constexpr Option kThinking{"--thinking"};
inline constexpr Option kThreads{"--threads"};
inline constexpr Option kTo{"--to"};
inline constexpr Option kTopK{"--top-k"};
inline constexpr Option kTopP{"--top-p"};
inline constexpr Option kUnit{"--unit"};
inline constexpr Option kUpstream{"--upstream"};
inline constexpr Option kUpstreamBody{"--upstream-body"};
inline constexpr Option kWeights{"--weights"};

}  // namespace option
}  // namespace ommat
