#pragma once

#include <string>
#include <string_view>

namespace ommat::upstream {

// Takes the reasoning out of an answer that opens with <think>, as it comes from a server with no reasoning parser.
class ThinkTagReader {
 public:
  struct Piece {
    std::string reasoning;
    std::string text;
  };

  ThinkTagReader() = default;  // which takes nothing out
  // Some templates end the prompt with <think>, so only </think> shows that the text so far was reasoning. With
  // `holds`, the text is held back until then, or until the end.
  explicit ThinkTagReader(bool holds) : state_(State::start), holds_(holds) {}

  Piece push(std::string_view text);

  // For a server that turns out to send reasoning apart.
  void stop_holding() { holds_ = false; }

  // What is left. With `is_reasoning`, text that was held back for want of a tag counts as reasoning.
  Piece finish(bool is_reasoning);

  // Whether reasoning ended that no tag had opened.
  [[nodiscard]] bool saw_unopened() const { return saw_unopened_; }

 private:
  enum class State { start, unopened, thinking, after_thinking, answer };

  void read_start();
  void read_reasoning(Piece& piece, std::size_t searched);

  State state_ = State::answer;
  bool holds_ = false;
  bool saw_unopened_ = false;
  std::string_view closing_ = "</think>";
  std::string pending_;
};

}  // namespace ommat::upstream
