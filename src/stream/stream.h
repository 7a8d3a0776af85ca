#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "base/fork.h"
#include "base/json_fwd.h"
#include "lerobot/dataset.h"
#include "lerobot/item.h"
#include "stream/options.h"
#include "stream/state.h"

namespace ommat {

class StreamPipeline;

// One span of a LeRobot dataset's frames, an epoch at a time. One thread may use it at a time. Its own threads run from
// the first next() to the end of the epoch. A forked child may go on with it, from the last item that was yielded.
class FrameStream {
 public:
  // `stop` interrupts the reading of the metadata.
  FrameStream(const std::string& location, StreamOptions options, const std::stop_token& stop = {});
  ~FrameStream();

  [[nodiscard]] const Dataset& dataset() const { return *dataset_; }
  // Opens the same files again, from any working folder.
  [[nodiscard]] const std::string& location() const { return location_; }
  [[nodiscard]] std::uint64_t epoch() const { return state_.order.epoch; }
  // The items of a whole epoch, of all this rank's loader workers together.
  [[nodiscard]] std::uint64_t rank_size() const;

  // Both go to the start of an epoch.
  void start(std::uint64_t epoch);
  void set_share(const StreamShare& share);

  [[nodiscard]] bool is_finished();
  // Nothing at the end, or if the item takes longer than `timeout`. After an error, it tries the same item again.
  std::optional<Item> next(Duration timeout);
  // The position of the episode that next() last gave an item of.
  [[nodiscard]] std::size_t last_episode() const { return last_episode_; }
  // Ends the threads and frees their memory, until the next next().
  void pause();

  // One frame, counted over the selected episodes. It does not move the stream.
  Item read(std::int64_t index, const std::stop_token& stop = {});
  std::string stats_json(const std::stop_token& stop = {});

  // As JSON text.
  [[nodiscard]] std::string checkpoint() const { return write_state(state_); }
  // From this span's checkpoint, or from those of all spans of any layout. If it throws, nothing has changed.
  void resume(std::span<const std::string> checkpoints, const std::stop_token& stop = {});

  [[nodiscard]] StreamReport report() const;

 private:
  struct RandomAccess;

  StreamPipeline& pipeline();
  RandomAccess& random_access();
  void rewind();

  StreamOptions options_;
  std::string location_;
  std::shared_ptr<const Dataset> dataset_;
  std::shared_ptr<const ItemMaker> maker_;
  StreamState state_;

  std::optional<std::uint64_t> remaining_;  // once it has been worked out
  StreamReport report_;                     // without the running pipeline's figures
  std::uint64_t deferred_before_ = 0;       // under earlier pipelines
  std::optional<Instant> waiting_since_;
  std::size_t last_episode_ = 0;

  ProcessOwned<RandomAccess> random_access_;
  ProcessOwned<StreamPipeline> pipeline_;
};

// With the waits in seconds.
Json report_json(const StreamReport& report);

}  // namespace ommat
