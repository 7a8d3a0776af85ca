#include "sources/id_columns.h"

namespace ommat {

IdColumns::IdColumns(const Source& source) {
  using Type = OutputColumn::Type;
  using Kind = Source::Kind;
  const auto add = [this](bool applies, const char* name, Type type, auto member) {
    if (!applies) return;
    columns_.push_back({name, type});
    cells_.emplace_back([member](const JobItem& item) { return cell_or_null(std::optional(item.*member)); });
  };
  add(true, "id", Type::text, &JobItem::id);
  add(source.kind() == Kind::table || source.kind() == Kind::frames, "index", Type::integer, &JobItem::index);
  add(source.is_dataset(), "episode_index", Type::integer, &JobItem::episode_index);
  add(source.is_by_frame(), "frame_index", Type::integer, &JobItem::frame_index);
  add(source.is_by_frame(), "timestamp", Type::real, &JobItem::timestamp);
  add(source.is_dataset(), "camera", Type::text, &JobItem::camera);
}

OutputRow IdColumns::row(const JobItem& item) const {
  OutputRow row;
  row.reserve(cells_.size());
  for (const auto& cell : cells_) row.push_back(cell(item));
  return row;
}

}  // namespace ommat
