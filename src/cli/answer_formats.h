#pragma once

#include <vector>

#include "cli/options.h"
#include "label/questions.h"

namespace ommat {

// Lets the --choices and --schema of add_ask_options(), and --free-text, be given once for each --prompt. Those go into
// `formats`. A single one is for all prompts, and goes into `ask`.
void add_answer_format_options(CLI::App& command, AskOptions& ask, std::vector<AnswerFormat>& formats);

}  // namespace ommat
