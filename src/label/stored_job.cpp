#include "label/stored_job.h"

#include "journal/stored.h"
#include "sources/stored_source.h"

namespace ommat {

StoredLabelJob::StoredLabelJob(std::filesystem::path folder, const std::stop_token& stop)
    : folder_(std::move(folder)),
      shared_(open_stored_journal(folder_, kLabelJournalKind, stop)),
      labeller_(stored_questions(journal().settings()), stop) {
  require_stored_settings(source(), journal().settings());
}

}  // namespace ommat
