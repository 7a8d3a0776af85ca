#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "journal/runner.h"
#include "journal/shards.h"

// A job over a source's items, run alone or as a shard. journal/dispatch.h runs it on a cluster.
namespace ommat {

struct JobPlan {
  std::filesystem::path out;
  bool retry_failed = false;
  std::optional<Shard> shard;
  RunOptions run;
  std::function<void(const std::string&)> on_note;  // what users should know, though nothing is wrong
};

// What differs between kinds of job. Its model is opened only if something is left to do.
class Job {
 public:
  struct Layout {
    std::string kind;                  // of its journal
    std::string subfolder;             // of the output folder, for the journal and its parts; may be empty
    std::vector<std::string> outputs;  // that write_outputs() may write; a folder's name ends in a slash
    std::string source_name;
    bool reads_runs = false;  // its items are quick to read only in a row, as a video's frames are
  };

  virtual ~Job() = default;

  [[nodiscard]] virtual Layout layout() const = 0;

  // Throws if writing into `out` would be writing into the source.
  virtual void check_output(const std::filesystem::path& out) const = 0;

  // Visits the items in order. Returns notes about what it skipped.
  virtual std::vector<std::string> scan(const ItemVisitor& visit, const std::stop_token& stop) const = 0;

  // Learns the model's settings, for which it may have to be opened. `stored` is what the journal has.
  virtual void identify_model(const Settings& stored, ModelLookup lookup) = 0;

  // Checks the journal's settings against the job's, as far as those are known.
  virtual void agree(Journal& journal, bool is_shared) const = 0;

  // Whether it is to run though no item is pending, since its results depend on more than their own items.
  [[nodiscard]] virtual bool is_outdated(const Journal&, const JobPlan&) const { return false; }

  // Opens the model, and throws if it would refuse every item.
  virtual void open_model() = 0;

  // Works through the pending items of a journal that it has agreed with, or of a part that one handed out.
  virtual void run(Journal& journal, const JobPlan& plan, const std::stop_token& stop) = 0;

  // Further items that the results call for once none is pending, and that have no result yet. They go through run()
  // in an annex of the journal, round after round, and are no items of the job.
  [[nodiscard]] virtual std::vector<JobItem> follow_ups(const Journal&) const { return {}; }

  // From the journal's results, however many it has. `stop` only skips what is optional.
  virtual void write_outputs(const Journal& journal, const std::filesystem::path& out, const std::stop_token& stop) = 0;
};

struct JobOutcome {
  JobCounts counts;         // of the whole job; of a shard's own share while others are unfinished
  bool is_written = false;  // the outputs
  std::vector<Shard> unfinished;
  std::optional<Error> halt;  // why it ended early: an interruption, or a fault of the model, network or disk
};

// Starts or resumes the job in `plan.out`, and writes its outputs. A job that halts writes what it has. A shard writes
// them only if it is the last to finish.
JobOutcome start_or_resume(Job& job, const JobPlan& plan, const std::stop_token& stop);

// Writes the outputs of a job's shards without running anything. Throws and names them if any are unfinished.
JobOutcome merge_shards(Job& job, const JobPlan& plan, const std::stop_token& stop);

// The notes of the last listing, for a report.
std::vector<std::string> skipped_notes(const Journal& journal);

// Steps of those two, for a job that runs elsewhere.

std::filesystem::path journal_folder(const Job& job, const std::filesystem::path& out);
// Makes the job's items the journal's, and tells of skipped files.
void list_items(const Job& job, Journal& journal, const JobPlan& plan, const std::stop_token& stop);
JobOutcome conclude_job(Job& job, const Journal& journal, const std::filesystem::path& out, std::optional<Error> halt,
                        const std::stop_token& stop);

}  // namespace ommat
