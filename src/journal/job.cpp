#include "journal/job.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/option.h"

namespace ommat {
namespace {

constexpr const char* kSkippedNote = "source.skipped";

// A job's items. However often they are scanned, skipped files are told of once.
class Listing {
 public:
  Listing(const Job& job, const JobPlan& plan, const std::stop_token& stop)
      : scan_([this, &job, &plan, stop](const ItemVisitor& visit) {
          std::vector<std::string> skipped = job.scan(visit, stop);
          if (skipped_.empty() && plan.on_note) std::ranges::for_each(skipped, plan.on_note);
          skipped_ = std::move(skipped);
        }) {}
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  // The slow part of store(), for whoever is about to lock a journal that others wait for.
  void prepare() { digest_ = Journal::digest_of(scan_); }

  void store(Journal& journal) {
    journal.list(scan_, digest_);
    if (skipped_notes(journal) != skipped_) journal.set_note(kSkippedNote, to_text(Json(skipped_)));
  }

 private:
  ItemScan scan_;
  std::optional<std::string> digest_;
  std::vector<std::string> skipped_;
};

SharedJournal open_shared_journal(const Job& job, const JobPlan& plan, const std::stop_token& stop) {
  return {journal_folder(job, plan.out), job.layout().kind, /*for_shard=*/plan.shard.has_value(), stop};
}

std::optional<Error> run_until_halt(Job& job, Journal& journal, const JobPlan& plan, const std::stop_token& stop) {
  try {
    job.run(journal, plan, stop);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

// The progress runs on from that of the job's own items.
std::optional<Error> run_follow_ups(Job& job, Journal& journal, JobPlan plan, const std::stop_token& stop) {
  JobCounts done = journal.counts();
  if (plan.run.on_progress) {
    plan.run.on_progress = [&done, show = plan.run.on_progress](JobProgress progress) {
      progress.counts = {done.items + progress.counts.items, done.answered + progress.counts.finished(), done.failed};
      show(progress);
    };
  }
  for (std::vector<JobItem> items; !(items = job.follow_ups(journal)).empty();) {
    if (std::optional<Error> halt = run_until_halt(job, *journal.annex(items), plan, stop)) return halt;
    done.items += std::ssize(items);
    done.answered += std::ssize(items);
  }
  return std::nullopt;
}

// For a journal with nothing pending. Failed follow-ups are in no count.
bool has_follow_ups(const Job& job, Journal& journal, const JobPlan& plan) {
  if (plan.retry_failed && journal.counts().failed == 0) journal.retry_failed();
  return !job.follow_ups(journal).empty();
}

JobOutcome run_alone(Job& job, const JobPlan& plan, const std::stop_token& stop) {
  SharedJournal shared = open_shared_journal(job, plan, stop);
  shared.take_exclusively();
  Journal& journal = shared.journal();
  job.identify_model(journal.settings(), ModelLookup::at_hand);
  job.agree(journal, /*is_shared=*/false);
  list_items(job, journal, plan, stop);

  std::optional<Error> halt;
  const JobCounts counts = journal.counts();
  const bool has_items = counts.pending() > 0 || (plan.retry_failed && counts.failed > 0);
  if (has_items || job.is_outdated(journal, plan) || has_follow_ups(job, journal, plan)) {
    job.identify_model(journal.settings(), ModelLookup::download);
    job.agree(journal, /*is_shared=*/false);
    job.open_model();
    if (plan.retry_failed) journal.retry_failed();
    halt = run_until_halt(job, journal, plan, stop);
    if (!halt) halt = run_follow_ups(job, journal, plan, stop);
  }
  return conclude_job(job, journal, plan.out, std::move(halt), stop);
}

// Listing the source and opening the model take long, so they happen without the lock on the main journal.
JobOutcome run_as_shard(Job& job, const JobPlan& plan, const std::stop_token& stop) {
  Listing listing(job, plan, stop);
  listing.prepare();
  const Settings stored = open_shared_journal(job, plan, stop).journal().settings();
  job.identify_model(stored, ModelLookup::download);
  std::unique_ptr<Journal> part;
  {
    SharedJournal shared = open_shared_journal(job, plan, stop);
    job.agree(shared.journal(), /*is_shared=*/!shared.running().empty());
    listing.store(shared.journal());
    part = shared.start(*plan.shard, plan.retry_failed);
  }

  JobOutcome outcome;
  if (part->counts().pending() > 0) {
    job.open_model();
    outcome.halt = run_until_halt(job, *part, plan, stop);
  }
  outcome.counts = part->counts();
  part.reset();
  if (outcome.halt) return outcome;

  SharedJournal shared = open_shared_journal(job, plan, stop);
  outcome.unfinished = shared.unfinished();
  if (!outcome.unfinished.empty()) return outcome;
  if (has_follow_ups(job, shared.journal(), plan)) {
    job.open_model();
    if (std::optional<Error> halt = run_follow_ups(job, shared.journal(), plan, stop)) {
      return conclude_job(job, shared.journal(), plan.out, std::move(halt), stop);
    }
  }
  job.write_outputs(shared.journal(), plan.out, stop);
  return {.counts = shared.journal().counts(), .is_written = true};
}

std::string describe_unfinished(const SharedJournal& shared) {
  constexpr std::size_t kMostNamed = 20;
  const std::vector<Shard> shards = shared.unfinished();
  std::string names;
  for (std::size_t i = 0; i < std::min(shards.size(), kMostNamed); ++i) {
    const bool is_running = std::ranges::count(shared.running(), shards[i].index, &Shard::index) > 0;
    names += fmt::format("{}{}/{}{}", i == 0 ? "" : ", ", shards[i].index, shards[i].count,
                         is_running ? " (still running)" : "");
  }
  if (shards.size() > kMostNamed) names += fmt::format(" and {} more", shards.size() - kMostNamed);
  if (shards.empty()) return fmt::format("run the same command without {}", option::kMerge);
  return fmt::format("missing or unfinished: shard {}. Run {}, or run without {} and {} to do the rest here", names,
                     shards.size() == 1 ? "it" : "them", option::kShard, option::kMerge);
}

}  // namespace

std::filesystem::path journal_folder(const Job& job, const std::filesystem::path& out) {
  const std::string subfolder = job.layout().subfolder;
  return subfolder.empty() ? out : out / subfolder;
}

void list_items(const Job& job, Journal& journal, const JobPlan& plan, const std::stop_token& stop) {
  Listing(job, plan, stop).store(journal);
}

std::vector<std::string> skipped_notes(const Journal& journal) {
  return parse_json(journal.note(kSkippedNote).value_or("[]"), kJournalName).get<std::vector<std::string>>();
}

JobOutcome conclude_job(Job& job, const Journal& journal, const std::filesystem::path& out, std::optional<Error> halt,
                        const std::stop_token& stop) {
  JobOutcome outcome{.counts = journal.counts(), .halt = std::move(halt)};
  // After a halt, thumbnails would only keep users waiting, perhaps for a dead network.
  std::stop_source halted;
  if (outcome.halt) halted.request_stop();
  try {
    job.write_outputs(journal, out, outcome.halt ? halted.get_token() : stop);
    outcome.is_written = true;
  } catch (const Error& error) {
    if (!outcome.halt) outcome.halt = error;
  }
  return outcome;
}

JobOutcome start_or_resume(Job& job, const JobPlan& plan, const std::stop_token& stop) {
  job.check_output(plan.out);
  return plan.shard ? run_as_shard(job, plan, stop) : run_alone(job, plan, stop);
}

JobOutcome merge_shards(Job& job, const JobPlan& plan, const std::stop_token& stop) {
  job.check_output(plan.out);
  if (!std::filesystem::exists(journal_folder(job, plan.out) / kJournalName)) {
    throw bad_input("{}: holds no job to merge; give the {} that the shards had", plan.out.string(), option::kOut);
  }
  SharedJournal shared = open_shared_journal(job, plan, stop);
  Journal& journal = shared.journal();
  job.identify_model(journal.settings(), ModelLookup::at_hand);
  job.agree(journal, /*is_shared=*/true);
  list_items(job, journal, plan, stop);
  const JobCounts counts = journal.counts();
  if (counts.pending() > 0) {
    throw failure("{}: {} of {} items have no result yet; {}", plan.out.string(), counts.pending(), counts.items,
                  describe_unfinished(shared));
  }
  job.write_outputs(journal, plan.out, stop);
  return {.counts = counts, .is_written = true};
}

}  // namespace ommat
