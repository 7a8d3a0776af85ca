#include "engine/drafts.h"

#include <algorithm>
#include <utility>

#include "base/unicode.h"
#include "policy/draft_plan.h"

namespace ommat {
namespace {

// A look-up takes time for each place where a token occurs, so only so much is searched.
constexpr std::size_t kMaxDraftTextBytes = 128 * kKiB;
constexpr std::size_t kMaxDraftPromptTokens = 32'768;

// A model writes a paragraph without the page's line breaks.
std::string on_one_line(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  const auto doubled = std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; });
  text.erase(doubled.begin(), doubled.end());
  return text;
}

Draft draft_of(Sequence& stream, std::size_t vocabulary) {
  // The last token of an answer has no row.
  const std::size_t room = std::min(kMaxDraftTokens, stream.pages_at_most() - stream.symbols.size());
  if (!stream.drafter || room == 0) return {};
  Draft draft = stream.drafter->guess(stream.writer.forced(), room);
  // A tokenizer may have more tokens than its model.
  const auto is_unknown = [=](const Guess& guess) { return std::cmp_greater_equal(guess.token, vocabulary); };
  draft.erase(std::ranges::find_if(draft, is_unknown), draft.end());
  return draft;
}

}  // namespace

std::optional<Drafter> drafter_for(const Request& request, const Prompt& prompt, const Tokenizer& tokenizer) {
  if (prompt.max_tokens + prompt.max_reasoning_tokens < 3 || !request.answer_choices.empty()) return std::nullopt;
  Drafter drafter([&tokenizer](TokenId token) { return tokenizer.bytes(token); });

  std::size_t bytes_left = kMaxDraftTextBytes;
  for (const std::string& whole : request.draft_texts) {
    const std::string_view text = std::string_view(whole).substr(0, bytes_left);
    bytes_left -= text.size();
    if (!text.empty()) drafter.add_passage(tokenizer.encode(tokenizer.quote(on_one_line(repair_utf8(text)))));
  }

  std::size_t first = prompt.tokens.size() - std::min(prompt.tokens.size(), kMaxDraftPromptTokens);
  for (const Tile& tile : prompt.tiles) {
    if (tile.start > first) drafter.add_passage(std::span(prompt.tokens).subspan(first, tile.start - first));
    first = std::max(first, tile.end());
  }
  drafter.add_passage(std::span(prompt.tokens).subspan(first));
  return drafter;
}

void add_drafts(std::span<Sequence* const> streams, std::size_t other_rows, const Decoder::Shape& shape) {
  if (shape.state_size != 0) return;  // a recurrent state cannot take a token back
  std::vector<Draft> drafts;
  drafts.reserve(streams.size());
  for (Sequence* stream : streams) drafts.push_back(draft_of(*stream, shape.vocabulary));
  trim_drafts(drafts, other_rows);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    for (const Guess& guess : drafts[i]) streams[i]->symbols.emplace_back(guess.token);
    streams[i]->drafted = drafts[i].size();
  }
}

std::vector<AnswerWriter::Step> write_through_draft(Sequence& sequence, Matrix logits) {
  const std::size_t drafted = std::exchange(sequence.drafted, 0);
  const auto draft = std::span(sequence.symbols).last(drafted);
  std::vector<AnswerWriter::Step> steps;
  for (std::size_t row = 0;; ++row) {
    AnswerWriter::Step& step = steps.emplace_back();
    try {
      step = sequence.writer.write({logits.row(row), logits.cols});
      if (sequence.drafter) sequence.drafter->see(step.token);
    } catch (const std::exception& error) {
      step.events = {as_error(error)};
      break;
    }
    if (row == drafted || step.is_last() || draft[row] != Symbol(step.token)) break;
  }
  sequence.symbols.resize(sequence.symbols.size() - drafted);
  sequence.usage.drafted_tokens += drafted;
  sequence.usage.accepted_tokens += steps.size() - 1;
  return steps;
}

}  // namespace ommat
