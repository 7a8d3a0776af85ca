#include <arrow/type.h>

#include <algorithm>

#include "base/json.h"
#include "export/file_names.h"
#include "export/formats.h"
#include "export/item_media.h"
#include "label/table.h"
#include "reports/text.h"

namespace ommat {
namespace {

// The Hub's own sizes. Its viewer reads a whole row group for each page.
constexpr std::uint64_t kShardBytes = 500 * kMiB;
constexpr std::int64_t kRowsInGroup = 100;
constexpr std::uint64_t kBytesInGroup = 32 * kMiB;
constexpr std::int64_t kMostRowsInShard = 100'000;  // since a file's footer is held in memory

class ImageDatasetWriter {
 public:
  ImageDatasetWriter(const StoredLabelJob& job, std::filesystem::path folder, ExportOutcome& outcome,
                     const std::stop_token& stop)
      : folder_(std::move(folder)),
        outcome_(outcome),
        choices_(choices_of(job)),
        table_(job.questions(), job.source()),
        reader_(job.source(), outcome, stop) {
    arrow::FieldVector fields = {arrow::field("image", picture_type())};
    Json features = {{"image", {{"_type", "Image"}}}};
    if (!choices_.empty()) {
      fields.push_back(arrow::field("label", arrow::int64()));
      features["label"] = {{"names", choices_}, {"_type", "ClassLabel"}};
    }
    const std::vector<OutputColumn>& columns = table_.columns();
    for (const OutputColumn& column : columns) {
      std::string name = column.name;
      // No row has an error, and a path tells only of the machine that ran the job.
      if (name == "error" || name == table_.path_column()) name.clear();
      while (features.contains(name) ||
             (name != column.name && std::ranges::count(columns, name, &OutputColumn::name))) {
        name.insert(0, "other_");
      }
      if (!name.empty()) fields.push_back(arrow::field(name, arrow_type_of(column)));
      names_.push_back(std::move(name));
    }
    schema_ = schema_with_features(std::move(fields), features);
  }

  void add(const JobItem& item, const std::vector<Label>& labels) {
    const std::optional<ItemMedia> media = reader_.read(item);
    if (!media) return;
    if (!media->videos.empty()) return outcome_.leave_out(Omission::not_a_picture, item.id);

    Json row;
    const OutputRow cells = table_.row(item, labels, std::nullopt);
    for (std::size_t i = 0; i < cells.size(); ++i) row[names_[i]] = json_of(table_.columns()[i], cells[i]);
    const auto choice = std::ranges::find(choices_, labels.front().answer);
    if (choice != choices_.end()) row["label"] = choice - choices_.begin();
    for (const PictureFile& picture : media->pictures) {
      row["image"] = {{"bytes", as_text(*picture.bytes)}, {"path", short_file_name(item.id, picture.suffix)}};
      add_row(row, picture.bytes->size());
    }
    ++outcome_.exported;
  }

  void finish() {
    if (shard_) shard_->finish();
    for (int shard = 0; shard < shards_; ++shard) {
      std::filesystem::rename(unfinished_shard(shard),
                              folder_ / fmt::format("data/train-{:05}-of-{:05}.parquet", shard, shards_));
    }
    reader_.finish();
    outcome_.contents = "as " + count_of(rows_, "row");
  }

 private:
  [[nodiscard]] std::filesystem::path unfinished_shard(int shard) const {
    return folder_ / fmt::format("data/{}", shard);
  }

  void add_row(const Json& row, std::size_t bytes) {
    if (!shard_ || shard_->written_bytes() >= kShardBytes || rows_ % kMostRowsInShard == 0) {
      if (shard_) shard_->finish();
      shard_.emplace(unfinished_shard(shards_++), schema_);
    }
    shard_->add(row);
    ++rows_;
    held_bytes_ += bytes;
    if (shard_->held_rows() < kRowsInGroup && held_bytes_ < kBytesInGroup) return;
    shard_->end_group();
    held_bytes_ = 0;
  }

  std::filesystem::path folder_;
  ExportOutcome& outcome_;
  const std::vector<std::string>& choices_;
  LabelTable table_;
  MediaReader reader_;
  std::vector<std::string> names_;  // for the table's columns; empty for those that are dropped
  std::shared_ptr<arrow::Schema> schema_;
  std::optional<ParquetOutput> shard_;
  int shards_ = 0;
  std::int64_t rows_ = 0;
  std::uint64_t held_bytes_ = 0;
};

}  // namespace

void write_image_dataset(const JobSelection& selection, const std::filesystem::path& folder, ExportOutcome& outcome,
                         const std::stop_token& stop) {
  ImageDatasetWriter writer(selection.job(), folder, outcome, stop);
  selection.for_each_taken(outcome,
                           [&](const JobItem& item, const std::vector<Label>& labels) { writer.add(item, labels); });
  writer.finish();
}

}  // namespace ommat
