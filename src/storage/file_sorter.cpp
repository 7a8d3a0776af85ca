#include "storage/file_sorter.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "base/nameless_file.h"
#include "base/units.h"

namespace ommat {
namespace {

// A spilled file is its size and the lengths of its path and version, then those two.
using SpillHeader = std::array<std::uint64_t, 3>;

class SortedRun {
 public:
  SortedRun(const Descriptor& spilled, ByteRange range) : spilled_(&spilled), unread_(range) {}

  [[nodiscard]] const FileInfo& file() const { return file_; }

  bool advance() {
    if (unread_.size == 0 && used_ == block_.size()) return false;
    SpillHeader header{};
    std::memcpy(header.data(), take(sizeof header).data(), sizeof header);
    file_.size = header[0];
    file_.path = take(header[1]);
    file_.version = take(header[2]);
    return true;
  }

 private:
  std::string_view take(std::size_t count) {
    if (block_.size() - used_ < count) {
      block_.erase(block_.begin(), block_.begin() + static_cast<std::ptrdiff_t>(std::exchange(used_, 0)));
      const std::size_t more = std::min<std::uint64_t>(unread_.size, count + 16 * kKiB);
      block_.resize(block_.size() + more);
      if (spilled_->read_at(unread_.offset, std::span(block_).last(more)) != more) {
        throw failure("a temporary list of files was cut short; check the folder that TMPDIR names");
      }
      unread_ = {unread_.offset + more, unread_.size - more};
    }
    used_ += count;
    return as_text(block_).substr(used_ - count, count);
  }

  const Descriptor* spilled_;
  ByteRange unread_;
  Bytes block_;
  std::size_t used_ = 0;
  FileInfo file_;
};

}  // namespace

void FileSorter::add(FileInfo file) {
  if (batch_.size() == batch_size_) spill();
  batch_.push_back(std::move(file));
}

void FileSorter::spill() {
  if (!spilled_) spilled_ = open_nameless_file();
  std::ranges::sort(batch_, {}, &FileInfo::path);
  std::string run;
  for (const FileInfo& file : batch_) {
    const SpillHeader header = {file.size, file.path.size(), file.version.size()};
    run.append(reinterpret_cast<const char*>(header.data()), sizeof header).append(file.path).append(file.version);
  }
  spilled_->write(as_bytes(run));
  runs_.push_back({runs_.empty() ? 0 : runs_.back().end(), run.size()});
  batch_.clear();
}

bool FileSorter::drain(const Store::Visitor& visit) {
  if (runs_.empty()) {
    std::ranges::sort(batch_, {}, &FileInfo::path);
    return std::ranges::all_of(batch_, std::cref(visit));
  }
  spill();
  std::vector<SortedRun> heap;
  heap.reserve(runs_.size());
  for (const ByteRange& range : runs_) heap.emplace_back(*spilled_, range).advance();
  const auto later = [](const SortedRun& a, const SortedRun& b) { return a.file().path > b.file().path; };
  std::make_heap(heap.begin(), heap.end(), later);
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), later);
    if (!visit(heap.back().file())) return false;
    if (heap.back().advance()) {
      std::push_heap(heap.begin(), heap.end(), later);
    } else {
      heap.pop_back();
    }
  }
  return true;
}

}  // namespace ommat
