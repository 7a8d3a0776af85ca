#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/request.h"
#include "journal/item.h"
#include "journal/runner.h"
#include "journal/settings.h"
#include "sources/occurrences.h"
#include "tables/row_writer.h"

namespace ommat {

struct OpenedFile;

enum class ItemUnit { frame, episode };

struct SourceOptions {
  std::string location;                 // a path or a URL
  std::optional<std::string> column;    // with the files, or several with commas between; detected if not given
  std::optional<std::int64_t> every;    // every Nth file, row or episode, or every Nth frame of each episode
  std::optional<double> every_seconds;  // in place of that: a frame of each video or episode so often
  std::vector<std::string> cameras;     // with none, all
  std::optional<std::vector<std::int64_t>> episodes;
  std::optional<ItemUnit> unit;  // by default a dataset's frames, and a video whole unless `every` is given
  std::optional<std::int64_t> limit;
  Detail detail = Detail::automatic;
  FrameChoice frames;
  std::vector<std::string> likely_columns;  // help to tell a table's header from a title above it
  std::vector<PageRange> pages;             // of each document; with none, all
  bool allows_text_only = false;            // a table may then lack a column of media

  // Takes a count, such as "30", or a time, such as "2s".
  void set_every(std::string_view text);
  [[nodiscard]] std::string every_text() const;

  // Whether videos are to be taken apart, wherever they lie.
  [[nodiscard]] bool wants_frames() const { return unit ? unit == ItemUnit::frame : every_seconds.has_value(); }
};

// A folder or an archive, a file, a table or a dataset, as a sequence of items. It is only ever read.
class Source {
 public:
  enum class Kind { folder, file, table, video_frames, frames, episodes };

  virtual ~Source() = default;

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_dataset() const { return kind() == Kind::frames || kind() == Kind::episodes; }
  [[nodiscard]] bool is_by_frame() const { return kind() == Kind::frames || kind() == Kind::video_frames; }

  // What items can carry: a table's columns, a dataset's `task`.
  [[nodiscard]] const std::vector<std::string>& field_names() const { return field_names_; }
  // The fields that a job's results keep: a table's columns, without those that name or hold the files.
  [[nodiscard]] const std::vector<OutputColumn>& kept_columns() const { return kept_columns_; }
  // The field that gives an item's file as a data: URL, where its location only says where that lies.
  [[nodiscard]] const std::optional<std::string>& stored_media_field() const { return stored_media_field_; }
  // Whether SourceOptions::column applies.
  [[nodiscard]] bool takes_column() const { return takes_column_; }

  // Visits the items in order, each with the `fields` asked for, which must be among field_names(). An empty
  // cell gives no field. Content versions cover the media and not the fields. Returns notes about what it skipped.
  std::vector<std::string> scan(const std::vector<std::string>& fields, const ItemVisitor& visit,
                                const std::stop_token& stop) const;

  // Does the part of media() that is fast only in the source's order, such as decoding video. Calling it is optional.
  virtual void read_in_order(JobItem&, const std::stop_token&) const {}

  // On any thread. Throws Fault::bad_input if the item is at fault, and Fault::failure if the network or disk is.
  [[nodiscard]] virtual std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const = 0;

  // Where the item's file can be opened from anywhere, and a JSON array for several. A table's cell may hold it.
  [[nodiscard]] virtual std::optional<std::string> path_of(const JobItem& item) const;

  // Its location, the same from any working folder and without credentials.
  [[nodiscard]] const std::string& name() const { return name_; }

  // What was assumed about the source, to be shown to the user.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  void add_note(std::string note) { notes_.push_back(std::move(note)); }

  // Those of its options that a resumed job must repeat.
  [[nodiscard]] Settings settings() const;

  // Throws if writing into `out` would be writing into the source.
  void check_output(const std::filesystem::path& out) const;

  [[nodiscard]] const SourceOptions& options() const { return options_; }

 protected:
  // The files that are no media, and notes about whatever else a listing left out or assumed.
  struct Skipped : Occurrences {
    std::vector<std::string> others;

    [[nodiscard]] std::vector<std::string> notes() const;
  };

  using Visit = std::function<bool(JobItem)>;

  Source(SourceOptions options, Kind kind);
  Source(const Source&) = default;

  [[nodiscard]] std::int64_t every() const { return options_.every.value_or(1); }

  // As scan(), without the limit: it ends when `visit` returns false.
  virtual Skipped list(const std::vector<std::string>& fields, const Visit& visit,
                       const std::stop_token& stop) const = 0;

  // For an item that list() gave: whether it has one file, which is worth opening to look for pages.
  [[nodiscard]] virtual bool may_be_document(const JobItem&) const { return false; }
  // That file.
  [[nodiscard]] virtual OpenedFile open_only_file(const JobItem& item, const std::stop_token& stop) const;

  std::vector<std::string> field_names_;
  std::vector<OutputColumn> kept_columns_;
  std::optional<std::string> stored_media_field_;
  bool takes_column_ = false;

 private:
  friend class PagedSource;

  SourceOptions options_;
  Kind kind_;
  std::string name_;
  std::vector<std::string> notes_;
};

// Detects the kind from the content. Options that do not apply to it are refused.
std::unique_ptr<Source> open_source(const SourceOptions& options, const std::stop_token& stop);

// `work` with what the runner needs to know of the source that its media come from.
Work reading_from(const Source& source, Work work);

}  // namespace ommat
