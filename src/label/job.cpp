#include "label/job.h"

#include <algorithm>
#include <utility>

#include "base/option.h"

namespace ommat {
namespace {

std::optional<Error> run_until_halt(const Labeller& labeller, Journal& journal, const LabelOptions& options,
                                    const std::stop_token& stop) {
  try {
    labeller.run(journal, options.backend(), options.run, stop);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

LabelOutcome label_alone(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  SharedJournal shared(options.out, kLabelJournalKind, /*for_shard=*/false, stop);
  shared.take_exclusively();
  Journal& journal = shared.journal();
  labeller.agree(journal, options.model);
  journal.list(scan_and_note_skipped(labeller, options, stop));

  std::optional<Error> halt;
  if (const JobCounts counts = journal.counts(); counts.pending() > 0 || (options.retry_failed && counts.failed > 0)) {
    labeller.agree(journal, with_model_name(options));
    labeller.check(options.backend());
    if (options.retry_failed) journal.retry_failed();
    halt = run_until_halt(labeller, journal, options, stop);
  }
  return conclude_label_job(labeller, journal, options, std::move(halt), stop);
}

// Listing the source and opening the model take long, so they happen without the lock on the main journal.
LabelOutcome label_as_shard(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  const ItemScan scan = scan_and_note_skipped(labeller, options, stop);
  const std::string digest = Journal::digest_of(scan);
  const Settings model = with_model_name(options);
  std::unique_ptr<Journal> part;
  {
    SharedJournal shared(options.out, kLabelJournalKind, /*for_shard=*/true, stop);
    labeller.agree(shared.journal(), model, /*is_shared=*/!shared.running().empty());
    shared.journal().list(scan, digest);
    part = shared.start(*options.shard, options.retry_failed);
  }

  LabelOutcome outcome;
  if (part->counts().pending() > 0) {
    labeller.check(options.backend());
    outcome.halt = run_until_halt(labeller, *part, options, stop);
  }
  outcome.counts = part->counts();
  part.reset();
  if (outcome.halt) return outcome;

  SharedJournal shared(options.out, kLabelJournalKind, /*for_shard=*/true, stop);
  outcome.unfinished = shared.unfinished();
  if (!outcome.unfinished.empty()) return outcome;
  outcome.tally = write_label_outputs(labeller, shared.journal(), options.out, options.exports, stop);
  outcome.counts = outcome.tally->counts;
  return outcome;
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

ItemScan scan_and_note_skipped(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  return [&labeller, &options, stop, has_noted = std::make_shared<bool>()](const ItemVisitor& visit) {
    const Source::Skipped skipped = labeller.scan(visit, stop);
    if (skipped.count > 0 && !std::exchange(*has_noted, true) && options.on_note) options.on_note(skipped.note());
  };
}

Settings with_model_name(const LabelOptions& options) {
  Settings model = options.model;
  if (!model.contains(option::kModel.flag)) model[option::kModel.flag] = options.backend().model_name();
  return model;
}

LabelOutcome conclude_label_job(const Labeller& labeller, const Journal& journal, const LabelOptions& options,
                                std::optional<Error> halt, const std::stop_token& stop) {
  LabelOutcome outcome{.counts = journal.counts(), .halt = std::move(halt)};
  // After a halt, thumbnails would only keep users waiting, perhaps for a dead network.
  std::stop_source halted;
  if (outcome.halt) halted.request_stop();
  try {
    outcome.tally =
        write_label_outputs(labeller, journal, options.out, options.exports, outcome.halt ? halted.get_token() : stop);
  } catch (const Error& error) {
    if (!outcome.halt) outcome.halt = error;
  }
  return outcome;
}

LabelOutcome run_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  labeller.source().check_output(options.out);
  return options.shard ? label_as_shard(labeller, options, stop) : label_alone(labeller, options, stop);
}

LabelOutcome merge_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  labeller.source().check_output(options.out);
  if (!std::filesystem::exists(options.out / kJournalName)) {
    throw bad_input("{}: holds no job to merge; give the {} that the shards had", options.out.string(), option::kOut);
  }
  SharedJournal shared(options.out, kLabelJournalKind, /*for_shard=*/false, stop);
  Journal& journal = shared.journal();
  labeller.agree(journal, options.model, /*is_shared=*/true);
  journal.list(scan_and_note_skipped(labeller, options, stop));
  const JobCounts counts = journal.counts();
  if (counts.pending() > 0) {
    throw failure("{}: {} of {} items have no result yet; {}", options.out.string(), counts.pending(), counts.items,
                  describe_unfinished(shared));
  }
  return {.counts = counts, .tally = write_label_outputs(labeller, journal, options.out, options.exports, stop)};
}

}  // namespace ommat
