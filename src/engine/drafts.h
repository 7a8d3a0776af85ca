#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/sequence.h"
#include "kernels/matrix.h"
#include "models/model.h"

// Speculative decoding. A pass takes a stream's next token and a draft of those after it. The writer then chooses every
// token as it always does, and a draft only decides how many rows of logits are of use. The kernels are
// batch-invariant, so no token and no probability changes.
namespace ommat {

// A drafter over the request's draft texts and the prompt. None for an answer that is too short to have a draft.
std::optional<Drafter> drafter_for(const Request& request, const Prompt& prompt, const Tokenizer& tokenizer);

// Appends to each stream's symbols as much of a draft as is worth its rows, in a pass that has `other_rows` besides the
// streams'.
void add_drafts(std::span<Sequence* const> streams, std::size_t other_rows, const Decoder::Shape& shape);

// Writes a token from each row for as long as the draft was right, and takes the draft off the symbols. A failure
// becomes the last step's event.
std::vector<AnswerWriter::Step> write_through_draft(Sequence& sequence, Matrix logits);

}  // namespace ommat
