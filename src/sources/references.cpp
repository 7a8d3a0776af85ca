#include "sources/references.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/ascii.h"
#include "base/hash.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "storage/fetch.h"
#include "storage/url.h"

namespace ommat {
namespace {

constexpr std::string_view kRowMark = "#row=";
constexpr std::string_view kColumnMark = "&column=";
constexpr std::size_t kMaxReferenceBytes = 8 * kKiB;

// The file that holds what a reference names.
std::string container_of(const std::string& reference) {
  if (const std::optional<MemberAddress> member = MemberAddress::parse(reference)) return member->archive;
  const std::optional<CellAddress> cell = CellAddress::parse(reference);
  return cell ? cell->table : reference;
}

std::string with_forward_slashes(std::string reference) {
  std::ranges::replace(reference, '\\', '/');
  return reference;
}

SharedSource find_named_file(const std::string& base, const std::string& reference, const std::stop_token& stop) {
  if (reference.size() > kMaxReferenceBytes) {
    throw bad_input("{:.40}...: is no picture in base64, and too long for a path or a URL; check the cell",
                    ascii::printable(reference));
  }
  const std::string location = resolve_location(base, reference);
  if (is_remote(base) && !is_remote(location)) {
    throw bad_input("{}: a remote table may not name this machine's files; download the table first", reference);
  }
  SharedSource file = find_source(location, {.stop = stop});
  if (file || is_remote(reference) || reference.find('\\') == std::string::npos) return file;
  return find_named_file(base, with_forward_slashes(reference), stop);  // as Windows writes paths
}

SharedSource open_named_file(const std::string& base, const std::string& reference, const std::stop_token& stop) {
  if (SharedSource file = find_named_file(base, reference, stop)) return file;
  if (!is_remote(reference) && !is_remote(base)) {
    throw bad_input("{}: no such file; a path in a table starts at the table's folder", reference);
  }
  throw bad_input("{}: the server has no such file; check the URL, whose file may have been moved or removed",
                  shown_location(resolve_location(base, reference)));
}

bool has_version(const std::string& base, const std::string& reference) {
  return !is_remote(base) && !is_remote(container_of(reference));
}

StoredCells::Opener table_opener(const std::string& base, const CellAddress& address, const std::stop_token& stop) {
  return [&] {
    return open_table(open_named_file(base, address.table, stop), shown_location(address.table),
                      {.likely_columns = address.columns, .stop = stop});
  };
}

}  // namespace

std::optional<CellAddress> CellAddress::parse(std::string_view address) {
  const std::size_t row = address.rfind(kRowMark);
  const std::size_t column = address.find(kColumnMark, row);
  if (row == address.npos || column == address.npos) return std::nullopt;
  const std::size_t digits = row + kRowMark.size();
  const std::optional<std::uint64_t> number = ascii::to_number(address.substr(digits, column - digits));
  if (!number) return std::nullopt;
  CellAddress cell{std::string(address.substr(0, row)), *number,
                   split_at_commas(address.substr(column + kColumnMark.size()))};
  for (std::string& name : cell.columns) name = percent_decode(name);
  return cell;
}

std::string CellAddress::text() const {
  std::string text = fmt::format("{}{}{}{}", table, kRowMark, row, kColumnMark);
  for (const std::string& column : columns) text += (&column == columns.data() ? "" : ",") + percent_encode(column);
  return text;
}

void StoredCells::prepare(const CellAddress& address, const Opener& open) {
  const std::scoped_lock lock(mutex_);
  prepared_.emplace_back(address.text(), read(address, open));
  if (prepared_.size() > kMaxWindow) prepared_.pop_front();
}

std::vector<std::string> StoredCells::take(const CellAddress& address, const Opener& open) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find(prepared_, address.text(), [](const auto& entry) -> const auto& { return entry.first; });
  if (found == prepared_.end()) return read(address, open);
  std::vector<std::string> references = std::move(found->second);
  prepared_.erase(found);
  return references;
}

std::vector<std::string> StoredCells::read(const CellAddress& address, const Opener& open) {
  // Taken out, so that a table which throws is not used again.
  std::unique_ptr<Table> table = std::move(table_);
  if (!table || address.table != next_.table || address.columns != next_.columns || address.row < next_.row) {
    table.reset();
    table = open();
    reader_ = {};
    for (const std::string& column : address.columns) reader_.media_columns.push_back(table->column(column));
    table->read_only(reader_.media_columns);
    next_ = {address.table, 0, address.columns};
  }
  table->skip(address.row - next_.row);
  TableRow row;
  if (!table->next(row)) throw bad_input("{}: has no row {}; it may have been replaced", table->name(), address.row);
  next_.row = address.row + 1;
  table_ = std::move(table);
  std::vector<std::string> references = reader_.references(row);
  for (std::string& reference : references) {
    if (table_->paths_start_at().empty() || is_data_url(reference)) continue;
    reference = References::address_of(table_->paths_start_at() + "/", reference);
  }
  return references;
}

void References::read_in_order(const std::string& base, const std::string& reference, const std::stop_token& stop) {
  if (const std::optional<CellAddress> cell = CellAddress::parse(reference)) {
    cells_.prepare(*cell, table_opener(base, *cell, stop));
  }
}

std::vector<OpenedFile> References::open(const std::string& base, const std::string& reference, const std::string& name,
                                         const std::stop_token& stop) {
  if (is_data_url(reference)) {
    return {{name, source_of(std::make_shared<const Bytes>(decode_data_url(reference, kMaxPictureBytes)))}};
  }
  if (const std::optional<MemberAddress> member = MemberAddress::parse(reference)) {
    return {open_member(base, *member, stop)};
  }
  if (const std::optional<CellAddress> cell = CellAddress::parse(reference)) {
    std::vector<OpenedFile> files;
    for (const std::string& inner : cells_.take(*cell, table_opener(base, *cell, stop))) {
      if (CellAddress::parse(inner)) throw bad_input("{}: names cells that name other cells; give the files", name);
      files.push_back(open(resolve_location(base, cell->table), inner, name, stop).front());
      files.back().version.clear();
    }
    return files;
  }
  const SharedSource file = open_named_file(base, reference, stop);
  return {{shown_location(reference), file, has_version(base, reference) ? file_version(*file) : ""}};
}

OpenedFile References::open_member(const std::string& base, const MemberAddress& address, const std::stop_token& stop) {
  const std::string location = resolve_location(base, address.archive);
  const auto key_of = [&location](const std::string& member) { return fmt::format("{}::{}", location, member); };
  const std::scoped_lock lock(mutex_);
  if (!members_) members_ = std::make_unique<FileIndex>();
  if (!archives_.contains(location)) {
    const SharedTree tree = archive_tree(FileSet::one(location, open_named_file(base, address.archive, stop)));
    const auto add = [&](const TreeFile& file) {
      members_->add({.path = key_of(id_of_path(file.path)), .location = file.location});
      return true;
    };
    tree->walk(add, stop);
    archives_[location] = tree;
  }
  const std::optional<TreeFile> found = members_->find(key_of(address.member));
  if (!found) throw bad_input("{}: holds no {}; check the name", shown_location(location), address.member);
  return archives_[location]->open(found->location);
}

std::string References::version_of(const std::string& base, const std::string& reference, const std::stop_token& stop) {
  if (is_data_url(reference)) return Hasher().add_field(reference).hex();
  if (!has_version(base, reference)) return "";
  const SharedSource file = unless_bad_input([&] { return find_named_file(base, container_of(reference), stop); });
  return file ? file_version(*file) : "";
}

std::string References::address_of(const std::string& base, const std::string& reference) {
  const std::string container = container_of(reference);
  if (container.find("://") != std::string::npos) return reference;
  if (container != reference) {
    const std::size_t at = MemberAddress::parse(reference) ? reference.size() - container.size() : 0;
    return std::string(reference).replace(at, container.size(), address_of(base, container));
  }
  // A remote table's own address may hold a password.
  if (is_remote(base)) return resolve_location(full_location(base), with_forward_slashes(reference));
  std::error_code unreadable;
  std::filesystem::path path = std::filesystem::absolute(resolve_location(base, reference));
  if (reference.find('\\') != std::string::npos && !std::filesystem::exists(path, unreadable)) {
    return address_of(base, with_forward_slashes(reference));
  }
  // After a symbolic link, ".." does not lead to the folder before it.
  if (std::ranges::count(path, "..") > 0) {
    const std::filesystem::path folder = std::filesystem::weakly_canonical(path.parent_path(), unreadable);
    if (!unreadable) path = folder / path.filename();
  }
  return address_of_location(path.lexically_normal().string());
}

}  // namespace ommat
