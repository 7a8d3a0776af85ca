#include "label/stored_job.h"

#include "base/json.h"
#include "journal/stored.h"
#include "journal/stored_settings.h"
#include "sources/stored_source.h"

namespace ommat {

LabelQuestions stored_questions(const Settings& settings) {
  LabelQuestions questions{.source = stored_source_options(settings),
                           .request = stored_request(settings),
                           .seed = stored_number<std::uint64_t>(settings, option::kSeed)};
  const std::string prompt = stored_text(settings, option::kPrompt).value_or("");
  const auto count = stored_number<std::size_t>(settings, Option{"the number of prompts"}).value_or(1);
  if (count == 1) questions.prompts = {prompt};
  if (count > 1) parse_json(prompt, "the journal's prompts").get_to(questions.prompts);
  return questions;
}

StoredLabelJob::StoredLabelJob(std::filesystem::path folder, const std::stop_token& stop)
    : folder_(std::move(folder)),
      shared_(open_stored_journal(folder_, kLabelJournalKind, stop)),
      labeller_(stored_questions(journal().settings()), stop) {
  require_stored_settings(source(), journal().settings());
}

}  // namespace ommat
