#include "upstream/think_tags.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ommat::upstream {
namespace {

constexpr std::string_view kWhitespace = " \t\r\n";
constexpr std::size_t kMaxLeadingWhitespace = 64;

// The second pair is Gemini's.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kThinkTags = {
    {{"<think>", "</think>"}, {"<thought>", "</thought>"}}};

}  // namespace

ThinkTagReader::Piece ThinkTagReader::push(std::string_view text) {
  const std::size_t searched = state_ == State::unopened ? pending_.size() : 0;
  pending_ += text;
  Piece piece;
  if (state_ == State::start) read_start();
  if (state_ == State::unopened || state_ == State::thinking) read_reasoning(piece, searched);
  if (state_ == State::after_thinking) {
    pending_.erase(0, pending_.find_first_not_of(kWhitespace));
    if (!pending_.empty()) state_ = State::answer;
  }
  if (state_ == State::answer) piece.text = std::exchange(pending_, {});
  return piece;
}

ThinkTagReader::Piece ThinkTagReader::finish(bool is_reasoning) {
  Piece piece;
  const bool thinks = state_ == State::thinking || (state_ == State::unopened && is_reasoning);
  (thinks ? piece.reasoning : piece.text) = std::exchange(pending_, {});
  return piece;
}

void ThinkTagReader::read_start() {
  const std::size_t leading = std::min(pending_.find_first_not_of(kWhitespace), pending_.size());
  const std::string_view start = std::string_view(pending_).substr(leading);
  for (const auto& [opening, closing] : kThinkTags) {
    if (start.starts_with(opening)) {
      pending_.erase(0, leading + opening.size());
      closing_ = closing;
      state_ = State::thinking;
      return;
    }
    if (opening.starts_with(start) && leading <= kMaxLeadingWhitespace) return;
  }
  // An answer in JSON may quote the tag, and reasoning does not start with a bracket.
  state_ = holds_ && !start.starts_with('{') && !start.starts_with('[') ? State::unopened : State::answer;
}

void ThinkTagReader::read_reasoning(Piece& piece, std::size_t searched) {
  if (const std::size_t end = pending_.find(closing_, searched - std::min(searched, closing_.size()));
      end != std::string::npos) {
    piece.reasoning = pending_.substr(0, end);
    pending_.erase(0, end + closing_.size());
    saw_unopened_ = state_ == State::unopened;
    state_ = State::after_thinking;
  } else if (state_ == State::thinking) {
    const std::size_t bracket = pending_.rfind('<');
    const bool may_close = bracket != std::string::npos && closing_.starts_with(pending_.substr(bracket));
    piece.reasoning = pending_.substr(0, may_close ? bracket : std::string::npos);
    pending_.erase(0, piece.reasoning.size());
  }
}

}  // namespace ommat::upstream
