#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/image.h"
#include "base/notice.h"

namespace ommat {

using ItemFields = std::map<std::string, std::string, std::less<>>;

// One thing to ask about. It is small: its media are read only when its turn comes.
struct JobItem {
  std::string id;               // the journal makes it valid UTF-8, and turns repeats of "a" into "a#2", "a#3"
  std::string content_version;  // an answer counts only for as long as this stays the same
  std::string location;         // whatever its source needs to find it again
  ItemFields fields;

  std::optional<std::int64_t> index;  // a table's row from 0, or a frame's place in its whole dataset
  std::optional<std::int64_t> episode_index;
  std::optional<std::int64_t> frame_index;
  std::optional<double> timestamp;
  std::optional<std::string> camera;

  std::int64_t position = 0;           // in the source's order, from 0; the journal sets it
  std::shared_ptr<const Image> frame;  // see Source::read_in_order; never stored

  // Source::media leaves here the content version of the file that it opened, as its listing would give it now. The
  // file may have been replaced since the item was listed. Never stored.
  mutable std::optional<std::string> media_version;
};

using ItemVisitor = std::function<void(JobItem)>;

// Visits every item in order. It may be called more than once.
using ItemScan = std::function<void(const ItemVisitor&)>;

// An item's answer or error.
struct ItemResult {
  std::string text;  // any bytes; opaque to the journal
  std::optional<std::string> error;
  Notices notices;
  std::optional<std::string> content_version;  // of what was read, if that is not what was listed
};

struct JobCounts {
  std::int64_t items = 0;
  std::int64_t answered = 0;
  std::int64_t failed = 0;

  [[nodiscard]] std::int64_t finished() const { return answered + failed; }
  [[nodiscard]] std::int64_t pending() const { return items - finished(); }
};

}  // namespace ommat
