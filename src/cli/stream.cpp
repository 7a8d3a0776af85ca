#include "stream/stream.h"

#include <chrono>
#include <limits>

#include "base/json.h"
#include "base/pause.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

struct StreamCommand {
  std::string source;
  StreamOptions stream;
  std::optional<double> rate;
  std::optional<std::uint64_t> limit;
  bool in_order = false;
  bool json = false;
};

// Counts the different frames among the items.
class FrameTally {
 public:
  explicit FrameTally(const Dataset& dataset) : episodes_(dataset.episodes()), seen_(episodes_.size()) {}

  void add(std::size_t episode, const Item& item) {
    std::vector<bool>& seen = seen_[episode];
    if (seen.empty()) seen.resize(static_cast<std::size_t>(episodes_[episode].length));
    const auto row = static_cast<std::size_t>(item.row);
    distinct_ += seen[row] ? 0 : 1;
    seen[row] = true;
  }

  [[nodiscard]] std::uint64_t distinct() const { return distinct_; }

 private:
  const std::vector<EpisodeEntry>& episodes_;
  std::vector<std::vector<bool>> seen_;
  std::uint64_t distinct_ = 0;
};

Json read_epoch(const StreamCommand& call, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kPollInterval(100);
  StreamOptions options = call.stream;
  options.order.shuffle = !call.in_order;

  StatusLine status;
  status.show("opening...");
  const Instant start = Clock::now();
  FrameStream stream(call.source, options, stop);
  FrameTally tally(stream.dataset());
  const std::uint64_t wanted = std::min(stream.rank_size(), call.limit.value_or(stream.rank_size()));
  const auto step = std::chrono::duration_cast<Duration>(std::chrono::duration<double>(call.rate ? 1 / *call.rate : 0));

  std::uint64_t items = 0;
  Instant first = start;
  Instant due = start;
  while (items < wanted) {
    if (stop.stop_requested()) throw cancelled();
    const Instant asked = Clock::now();
    const std::optional<Item> item = stream.next(kPollInterval);
    const Instant now = Clock::now();
    // A trainer does not catch up after waiting for an item.
    due = items == 0 ? now : due + (now - asked);
    if (item) {
      tally.add(stream.last_episode(), *item);
      if (++items == 1) first = now;
      due += step;
    }
    if (status.is_due()) {
      status.show(fmt::format("{} of {} frames, {:.0f} a second", items, wanted,
                              static_cast<double>(items) / seconds_in(now - start)));
    }
    if (call.rate && items < wanted) pause_for(due - Clock::now(), stop);
  }

  const double seconds = seconds_in(Clock::now() - start);
  Json report = {
      {"frames", stream.rank_size()},
      {"distinct_frames", tally.distinct()},
      {"coverage",
       stream.rank_size() == 0 ? 1.0 : static_cast<double>(tally.distinct()) / static_cast<double>(stream.rank_size())},
      {"seconds", seconds},
      {"first_item_seconds", seconds_in(first - start)},
      {"items_per_second", static_cast<double>(items) / seconds}};
  report.update(report_json(stream.report()));
  return report;
}

std::string epoch_summary(const Json& report) {
  const auto number = [&](const char* key) { return report.at(key).get<double>(); };
  const auto count = [&](const char* key) { return report.at(key).get<std::uint64_t>(); };
  return fmt::format(
      "items        {} in {:.2f} s, {:.1f} a second; the first after {:.2f} s\n"
      "coverage     {} of {} frames ({:.1f}%), {} repeats\n"
      "waits        {:.2f} s for the first fill, {:.2f} s for refills, {:.2f} s for decoding\n"
      "deferred     {} swaps\n"
      "fetched      {} in {} requests, {} retried; the cache held at most {}\n",
      count("items"), number("seconds"), number("items_per_second"), number("first_item_seconds"),
      count("distinct_frames"), count("frames"), 100 * number("coverage"), count("items") - count("distinct_frames"),
      number("fill_wait"), number("refill_wait"), number("decode_wait"), count("deferred_swaps"),
      format_size(count("fetched_bytes")), count("requests"), count("retries"), format_size(count("peak_cache_bytes")));
}

void add_order_options(CLI::App& command, StreamCommand& call) {
  constexpr std::uint64_t kAny = std::numeric_limits<std::uint64_t>::max();
  StreamOptions& stream = call.stream;
  add_choice(command, "--coverage", stream.coverage, {{"exact", Coverage::exact}, {"sampled", Coverage::sampled}},
             "exact (the default) gives every frame once; sampled draws with replacement and never waits for a refill");
  add_number(command, "--pool-size", stream.pool_size, std::size_t{1}, kMaxPoolSize,
             fmt::format("Episodes to shuffle among at a time (default: {})", stream.pool_size));
  add_number(command, "--seed", stream.order.seed, std::uint64_t{0}, kAny, "Decides the order (default: 0)");
  add_number(command, "--epoch", stream.order.epoch, std::uint64_t{0}, kAny, "Each has its own order (default: 0)");
  command.add_flag("--no-shuffle", call.in_order, "Read the frames in order");
  add_number(command, "--limit", call.limit, std::uint64_t{1}, kAny, "Stop after so many frames");
  add_number(command, "--rate", call.rate, 0.001, 1e9,
             "Take X frames a second, as a trainer would (default: no limit)");
}

void add_speed_options(CLI::App& command, StreamOptions& stream) {
  add_number(command, "--prefetch-episodes", stream.prefetch_episodes, std::size_t{0}, kMaxPoolSize,
             fmt::format("Episodes to fetch ahead of the pool (default: {})", stream.prefetch_episodes));
  add_number(command, "--range-subranges", stream.subranges, 1, kMaxSubranges,
             fmt::format("Parts of one byte range to fetch at once (default: {})", stream.subranges));
  add_number(command, "--workers", stream.fetch_workers, 1, kMaxStreamThreads,
             fmt::format("Byte ranges to fetch at once (default: as many as make {} connections)", kStreamConnections));
  add_number(command, "--threads", stream.threads, 1, kMaxStreamThreads,
             "Decoding threads (default: one for each core, up to 8)");
  add_size(command, "--cache-memory", stream.cache_bytes,
           fmt::format("For fetched bytes (default: {})", format_size(stream.cache_bytes)));
  add_size(command, "--decode-memory", stream.decode_bytes,
           fmt::format("For frames decoded ahead (default: {})", format_size(stream.decode_bytes)));
}

}  // namespace

Command add_stream(CLI::App& app) {
  const auto owner = std::make_shared<StreamCommand>();
  StreamCommand& call = *owner;
  CLI::App& command = *app.add_subcommand(
      "stream", "Read an epoch of a LeRobot dataset as a trainer would, and report rate, waits and coverage");
  add_argument(command, "SOURCE", call.source, "A folder, or an http(s)://, s3:// or hf://datasets/ address");
  add_selection_options(command, call.stream.selection);
  add_order_options(command, call);
  add_speed_options(command, call.stream);
  command.add_flag("--json", call.json, "Print the report as JSON");
  command.footer("Example:\n  ommat stream hf://datasets/lerobot/pusht --rate 500");
  return {&command, [owner](const std::stop_token& stop) {
            const Json report = read_epoch(*owner, stop);
            print_result(owner->json ? to_text(report) + "\n" : epoch_summary(report));
            return 0;
          }};
}

}  // namespace ommat
