#include "stream/state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace ommat {
namespace {

constexpr std::string_view kCheckpointFormat = "ommat.FrameStream";
constexpr std::uint64_t kCheckpointVersion = 1;
constexpr std::array<std::string_view, 3> kEvenNames = {"no", "pad", "drop"};
constexpr std::array<std::string_view, 2> kCoverageNames = {"exact", "sampled"};

Error damaged_checkpoint(std::string_view key) {
  return bad_input("the checkpoint's '{}' is missing or out of range; give what state_dict() returned, unchanged", key);
}

const Json& saved_field(const Json& object, const char* key, Json::value_t type) {
  const Json& value = json_at(object, key);
  if (value.type() != type) throw damaged_checkpoint(key);
  return value;
}

std::uint64_t saved_number(const Json& object, const char* key, std::uint64_t least = 0,
                           std::uint64_t most = std::numeric_limits<std::uint64_t>::max()) {
  const auto number = saved_field(object, key, Json::value_t::number_unsigned).get<std::uint64_t>();
  if (number < least || number > most) throw damaged_checkpoint(key);
  return number;
}

std::string saved_text(const Json& object, const char* key) {
  return saved_field(object, key, Json::value_t::string).get<std::string>();
}

template <typename Value>
std::vector<Value> saved_list(const Json& object, const char* key, Json::value_t type) {
  std::vector<Value> values;
  for (const Json& value : saved_field(object, key, Json::value_t::array)) {
    if (value.type() != type) throw damaged_checkpoint(key);
    values.push_back(value.get<Value>());
  }
  return values;
}

template <typename Enum>
Enum saved_name(const Json& object, const char* key, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, saved_text(object, key));
  if (found == names.end()) throw damaged_checkpoint(key);
  return static_cast<Enum>(found - names.begin());
}

SpanLayout saved_layout(const Json& object) {
  const std::size_t ranks = saved_number(object, "world_size", 1, kMaxSpans);
  return {ranks, saved_number(object, "workers", 1, kMaxSpans / ranks), saved_name<Even>(object, "even", kEvenNames)};
}

void write_layout(Json& object, const SpanLayout& layout, std::size_t pool_size) {
  object["world_size"] = layout.ranks;
  object["workers"] = layout.workers;
  object["even"] = kEvenNames.at(static_cast<std::size_t>(layout.even));
  object["pool_size"] = pool_size;
}

std::string_view coverage_name(Coverage coverage) { return kCoverageNames.at(static_cast<std::size_t>(coverage)); }

std::string describe_layout(const StreamState& state) {
  const SpanLayout& layout = state.share.layout;
  return fmt::format("world_size {}, workers {}, even {} and pool_size {}", layout.ranks, layout.workers,
                     kEvenNames.at(static_cast<std::size_t>(layout.even)), state.pool_size);
}

void require_same_stream(const StreamState& own, const StreamState& saved) {
  const auto require = [](std::string_view name, const auto& now, const auto& then) {
    if (now == then) return;
    throw bad_input("the checkpoint has {0} {1}, but this stream has {2}; give it the same {0}, or start afresh", name,
                    then, now);
  };
  if (own.episodes != saved.episodes) {
    throw bad_input("the checkpoint is of other episodes; select the same ones of the same dataset, or start afresh");
  }
  if (own.dataset != saved.dataset) {
    throw bad_input(
        "the checkpoint is of another dataset: the episodes' lengths, the rate or the columns differ; open the same "
        "one, or start afresh");
  }
  require("cameras", own.cameras, saved.cameras);
  require("seed", own.order.seed, saved.order.seed);
  require("shuffle", own.order.shuffle, saved.order.shuffle);
  require("coverage", coverage_name(own.coverage), coverage_name(saved.coverage));
}

}  // namespace

std::string write_state(const StreamState& state) {
  Json json = Json::object();
  json["format"] = kCheckpointFormat;
  json["version"] = kCheckpointVersion;
  json["dataset"] = state.dataset;
  json["revision"] = state.revision;
  json["episodes"] = state.episodes;
  json["cameras"] = state.cameras;
  json["coverage"] = coverage_name(state.coverage);
  json["shuffle"] = state.order.shuffle;
  json["seed"] = state.order.seed;
  json["epoch"] = state.order.epoch;
  json["earlier"] = Json::array();
  for (const EpochStage& stage : state.earlier) {
    Json& earlier = json["earlier"].emplace_back(Json::object());
    write_layout(earlier, stage.layout, stage.pool_size);
    earlier["handed"] = stage.handed;
  }
  write_layout(json, state.share.layout, state.pool_size);
  json["rank"] = state.share.rank;
  json["worker"] = state.share.worker;
  json["handed"] = state.handed;
  json["swaps"] = state.swaps;
  return to_text(json);
}

StreamState read_state(const std::string& text) {
  const Json json = parse_json(text, "the checkpoint");
  if (saved_text(json, "format") != kCheckpointFormat) throw damaged_checkpoint("format");
  if (const std::uint64_t version = saved_number(json, "version", 1); version > kCheckpointVersion) {
    throw bad_input("the checkpoint has version {}, and this ommat reads up to {}; use a newer ommat", version,
                    kCheckpointVersion);
  }

  StreamState state;
  state.dataset = saved_text(json, "dataset");
  state.revision = saved_text(json, "revision");
  state.episodes = saved_text(json, "episodes");
  state.cameras = saved_list<std::string>(json, "cameras", Json::value_t::string);
  state.coverage = saved_name<Coverage>(json, "coverage", kCoverageNames);
  state.order = {saved_number(json, "seed"), saved_number(json, "epoch"),
                 saved_field(json, "shuffle", Json::value_t::boolean).get<bool>()};
  for (const Json& earlier : saved_field(json, "earlier", Json::value_t::array)) {
    const EpochStage& stage = state.earlier.emplace_back(
        EpochStage{saved_layout(earlier), saved_number(earlier, "pool_size", 1, kMaxPoolSize),
                   saved_list<std::uint64_t>(earlier, "handed", Json::value_t::number_unsigned)});
    if (stage.handed.size() != stage.layout.spans()) throw damaged_checkpoint("handed");
  }
  const SpanLayout layout = saved_layout(json);
  state.share = {layout, saved_number(json, "rank", 0, layout.ranks - 1),
                 saved_number(json, "worker", 0, layout.workers - 1)};
  state.pool_size = saved_number(json, "pool_size", 1, kMaxPoolSize);
  state.handed = saved_number(json, "handed");
  state.swaps = saved_number(json, "swaps");
  return state;
}

StreamState resumed_state(StreamState own, std::span<const StreamState> saved) {
  if (saved.empty()) throw bad_input("the list of checkpoints is empty; give what state_dict() returned on each rank");
  const StreamState& first = saved.front();
  const SpanLayout& layout = first.share.layout;
  std::vector<const StreamState*> of_span(layout.spans());
  for (const StreamState& state : saved) {
    require_same_stream(own, state);
    if (state.order.epoch != first.order.epoch || state.earlier != first.earlier || state.share.layout != layout ||
        state.pool_size != first.pool_size) {
      throw bad_input("the checkpoints differ in epoch or layout; give those that one run saved at one step");
    }
    if (std::exchange(of_span[state.share.span()], &state) != nullptr) {
      throw bad_input("two checkpoints are of rank {}, worker {}; give each one once", state.share.rank,
                      state.share.worker);
    }
  }
  own.order.epoch = first.order.epoch;
  own.earlier = first.earlier;

  if (layout == own.share.layout && first.pool_size == own.pool_size) {
    const StreamState* mine = of_span[own.share.span()];
    if (mine == nullptr) {
      throw bad_input(
          "the checkpoint is of rank {}, worker {}, but this is rank {}, worker {}; give each its own, or "
          "a list of all",
          first.share.rank, first.share.worker, own.share.rank, own.share.worker);
    }
    own.handed = mine->handed;
    own.swaps = mine->swaps;
    return own;
  }

  if (saved.size() < layout.spans()) {
    throw bad_input(
        "the checkpoint has {}, but this stream has {}; to resume in another layout, give a list of all {} "
        "checkpoints, not {}",
        describe_layout(first), describe_layout(own), layout.spans(), saved.size());
  }
  // Sampled draws use up no frame in particular, so they count as the first frames of their span.
  EpochStage stage{layout, own.coverage == Coverage::exact ? first.pool_size : 1};
  for (const StreamState* state : of_span) stage.handed.push_back(state->handed);
  own.earlier.push_back(std::move(stage));
  own.handed = own.swaps = 0;
  return own;
}

}  // namespace ommat
