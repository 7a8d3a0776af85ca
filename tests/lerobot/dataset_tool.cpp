// dataset_tool SOURCE OPTIONS_JSON: prints a line that describes the dataset, and then a line for each item.

#include <iostream>

#include "base/error.h"
#include "base/json.h"
#include "lerobot/dataset.h"
#include "lerobot/episode.h"
#include "lerobot/item.h"
#include "storage/store.h"

namespace ommat {
namespace {

// Has nothing but the range that was planned.
class PlannedPart final : public ByteSource {
 public:
  explicit PlannedPart(FilePart part) : part_(std::move(part)) {}

  [[nodiscard]] std::uint64_t size() const override { return part_.file->size(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (offset < part_.range.offset || offset + into.size() > part_.range.end()) {
      throw failure("a read outside the plan");
    }
    part_.file->read(offset, into);
  }

 private:
  FilePart part_;
};

std::string hexadecimal(ByteView bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const std::uint8_t byte : bytes) text.append({"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]});
  return text;
}

void print_item(const Item& item) {
  Json line;
  for (const ItemField& field : item.fields) {
    Json& entry = line[field.name] = {{"dtype", static_cast<int>(field.dtype)}, {"shape", field.shape}};
    if (is_string(field.dtype)) {
      for (const std::string& text : field.strings) entry["strings"].push_back(hexadecimal(as_bytes(text)));
    } else {
      entry["numbers"] = hexadecimal({field.numbers.get(), Column{"", field.dtype, field.shape}.row_bytes()});
    }
  }
  std::cout << to_text(line) << '\n';
}

// Makes an episode's items from the last to the first, in one window.
void print_episode(const Dataset& dataset, const ItemMaker& maker, std::size_t position, std::int64_t every) {
  const EpisodePlan plan = dataset.plan(position);
  std::vector<SharedSource> parts;
  parts.reserve(plan.parts.size());
  for (const FilePart& part : plan.parts) parts.push_back(std::make_shared<PlannedPart>(part));
  const std::shared_ptr<const Episode> episode = dataset.load(plan, parts);

  std::vector<Item> items;
  for (std::int64_t row = 0; row < episode->length(); ++row) {
    if (row % every == 0 || row + 1 == episode->length()) items.push_back(maker.begin(*episode, row));
  }
  std::vector<Item*> window;
  window.reserve(items.size());
  for (Item& item : items) window.insert(window.begin(), &item);
  for (std::size_t camera = 0; camera < episode->cameras.size(); ++camera) maker.fill(*episode, camera, window);
  for (const Item& item : items) print_item(item);
}

void print_dataset(const std::string& source, const Json& options) {
  Selection selection;
  if (options.contains("cameras")) selection.cameras = options["cameras"].get<std::vector<std::string>>();
  if (options.contains("episodes")) selection.episodes = parse_episode_list(options["episodes"].get<std::string>());
  const SharedStore store = open_store(source);
  const Dataset dataset(store, selection);
  const std::uint64_t requests_to_open = store->traffic().requests;

  ItemOptions item_options;
  item_options.delta_timestamps = options.value("delta_timestamps", item_options.delta_timestamps);
  if (options.contains("resize")) item_options.resize = Size{options["resize"][1], options["resize"][0]};
  const ItemMaker maker(dataset, item_options);

  std::cout << to_text({{"version", dataset.version()},
                        {"fps", dataset.fps()},
                        {"frames", dataset.frames()},
                        {"requests_to_open", requests_to_open},
                        {"features", parse_json(dataset.features_json(), "features")},
                        {"stats", parse_json(dataset.stats_json(), "stats")}})
            << '\n';
  if (!options.contains("frames")) {
    for (std::size_t position = 0; position < dataset.episodes().size(); ++position) {
      print_episode(dataset, maker, position, options.value("every", 1));
    }
    return;
  }
  for (const Json& frame : options["frames"]) {
    const Dataset::Place place = dataset.locate(frame);
    print_item(maker.make(*dataset.load(place.position), place.row));
  }
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw ommat::bad_input("usage: dataset_tool SOURCE OPTIONS_JSON");
    ommat::print_dataset(argv[1], ommat::parse_json(argv[2], "the options"));
  } catch (const std::exception& thrown) {
    std::cerr << thrown.what() << '\n';
    return ommat::as_error(thrown).fault() == ommat::Fault::bad_input ? 2 : 1;
  }
}
