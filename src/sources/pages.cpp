#include "sources/pages.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/ascii.h"
#include "base/option.h"
#include "journal/settings.h"
#include "media/document/document.h"
#include "media/document/page_ranges.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "storage/url.h"

namespace ommat {
namespace {

constexpr std::string_view kPageMark("\0 page ", 7);  // then "3/12", or "0/0" if the pages could not be counted
constexpr std::size_t kDocumentsKeptOpen = 4;
constexpr std::size_t kMostKnownCounts = 1'000'000;

std::size_t number_in_mark(const JobItem& item, bool is_count) {
  std::string_view mark = item.location;
  mark.remove_prefix(std::min(mark.size(), file_location_of(item).size() + kPageMark.size()));
  const std::size_t slash = mark.find('/');
  return ascii::to_number(is_count ? mark.substr(slash + 1) : mark.substr(0, slash)).value_or(0);
}

bool has_page_mark(const JobItem& item) { return file_location_of(item).size() < item.location.size(); }

JobItem file_item_of(JobItem item) {
  item.location.resize(file_location_of(item).size());
  return item;
}

}  // namespace

class PagedSource final : public Source {
 public:
  // Its kind, fields and notes are those of `files`.
  explicit PagedSource(std::unique_ptr<Source> files) : Source(*files), files_(std::move(files)) {}

  void read_in_order(JobItem& item, const std::stop_token& stop) const override {
    if (!has_page_mark(item)) files_->read_in_order(item, stop);
  }

  [[nodiscard]] std::optional<std::string> path_of(const JobItem& item) const override {
    return has_page_mark(item) ? files_->path_of(file_item_of(item)) : files_->path_of(item);
  }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const override {
    if (!has_page_mark(item)) {
      std::vector<Part> parts = files_->media(item, stop);
      if (!options().pages.empty()) choose_pages(parts, options().pages);
      return parts;
    }
    const OpenDocument open = open_document_of(item, stop);
    const std::optional<std::size_t> page = page_of(item);
    if (!open.version.empty()) item.media_version = open.version;
    if (!open.document) {
      if (page > 1U) require_pages(std::vector<PageRange>{{*page, *page}}, 1, open.name);
      return files_->media(file_item_of(item), stop);
    }
    if (!page) {
      static_cast<void>(open.document->pages({stop}));
      throw bad_input("{}: could not be read when it was listed, and now can; run the job again", open.name);
    }
    return {
        Picture{.name = open.name, .detail = options().detail, .pages = {{*page, *page}}, .document = open.document}};
  }

 private:
  struct OpenDocument {
    std::string key;
    std::string name;
    std::string version;
    SharedDocument document;  // null for any other file
    std::stop_token stop;     // which ends a remote file's reads for good
  };

  Skipped list(const std::vector<std::string>& fields, const Visit& visit, const std::stop_token& stop) const override {
    const std::vector<PageRange>& chosen = options().pages;
    const bool is_alone = kind() == Kind::file;
    Occurrences too_short;
    Occurrences whole;
    const auto take = [&](JobItem item) {
      if (const std::optional<std::size_t> named = page_of(item))
        return !has_page(chosen, *named) || visit(std::move(item));
      const std::optional<std::size_t> count = count_pages(item, stop);
      if (is_alone && count) require_pages(chosen, std::max<std::size_t>(*count, 1), item.id);
      if (count == 0U && !chosen.empty() && !is_alone) whole.add(item.id);
      if (!count) set_page(item, 0);
      if (count.value_or(0) == 0) return visit(std::move(item));
      const std::vector<std::size_t> pages = pages_among(chosen, *count);
      if (pages.empty()) too_short.add(item.id);
      return list_pages(item, pages, *count, visit);
    };
    Skipped skipped = files_->list(fields, take, stop);
    too_short.report(fmt::format("documents with none of the {} are skipped", option::kPages), skipped.others);
    whole.report(fmt::format("items that are no pages are taken whatever {} says", option::kPages), skipped.others);
    return skipped;
  }

  bool list_pages(const JobItem& file, const std::vector<std::size_t>& pages, std::size_t count,
                  const Visit& visit) const {
    const auto step = static_cast<std::size_t>(kind() == Kind::file ? every() : 1);  // others step through files
    for (std::size_t i = 0; i < pages.size(); i += step) {
      JobItem item = file;
      item.id += fmt::format("/{}", pages[i]);
      set_page(item, pages[i], count);
      if (!visit(std::move(item))) return false;
    }
    return true;
  }

  // 0 for a file that is no document, and nothing for one that cannot be read. A run lists its source several times.
  std::optional<std::size_t> count_pages(const JobItem& item, const std::stop_token& stop) const {
    if (!files_->may_be_document(item)) return 0;
    const std::uint64_t key = item_seed(0, item.location + "\n" + item.content_version);
    if (const std::scoped_lock lock(mutex_); counts_.contains(key)) return counts_.at(key);
    std::optional<std::size_t> count;
    try {
      const OpenedFile opened = files_->open_only_file(item, stop);
      const SharedDocument document = open_document(opened.name, opened.file);
      count = document ? document->pages({stop}) : 0;
    } catch (const Error& error) {
      // One host that is down says nothing about a table's other rows.
      const bool is_one_host = kind() == Kind::table && is_remote(item.location) && error.fault() == Fault::failure;
      if (error.fault() != Fault::bad_input && !is_one_host) throw;
    }
    const std::scoped_lock lock(mutex_);
    if (counts_.size() < kMostKnownCounts) counts_.emplace(key, count);
    return count;
  }

  // The pages of a document share its renderer, and what has been downloaded of it.
  OpenDocument open_document_of(const JobItem& item, const std::stop_token& stop) const {
    std::string key(file_location_of(item));
    const std::scoped_lock lock(opening_);
    std::erase_if(open_, [](const OpenDocument& open) { return open.stop.stop_requested(); });
    const auto known = std::ranges::find(open_, key, &OpenDocument::key);
    // Only a file on disk is cheap to ask whether it has been replaced.
    if (known != open_.end() && (is_remote(name()) || known->version.empty())) return *known;
    OpenedFile opened = files_->open_only_file(file_item_of(item), stop);
    if (known != open_.end() && known->version == opened.version) return *known;
    SharedDocument document = open_document(opened.name, opened.file);
    if (known != open_.end()) open_.erase(known);
    if (open_.size() == kDocumentsKeptOpen) open_.pop_front();
    return open_.emplace_back(
        OpenDocument{std::move(key), std::move(opened.name), std::move(opened.version), std::move(document), stop});
  }

  std::unique_ptr<Source> files_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::uint64_t, std::optional<std::size_t>> counts_;
  mutable std::mutex opening_;
  mutable std::deque<OpenDocument> open_;
};

std::unique_ptr<Source> with_pages(std::unique_ptr<Source> files) {
  return std::make_unique<PagedSource>(std::move(files));
}

std::string_view file_location_of(const JobItem& item) {
  return std::string_view(item.location).substr(0, item.location.rfind(kPageMark));
}

std::optional<std::size_t> page_of(const JobItem& item) {
  const std::size_t page = number_in_mark(item, /*is_count=*/false);
  return page == 0 ? std::nullopt : std::optional(page);
}

std::size_t page_count_of(const JobItem& item) { return number_in_mark(item, /*is_count=*/true); }

std::string document_id_of(const JobItem& item) {
  return page_of(item) ? item.id.substr(0, item.id.rfind('/')) : item.id;
}

void set_page(JobItem& file, std::size_t page, std::size_t count) {
  file.location += fmt::format("{}{}/{}", kPageMark, page, count);
}

std::optional<PageName> PageName::of_id(std::string_view id) {
  const std::size_t slash = id.rfind('/');
  if (slash == id.npos) return std::nullopt;
  const std::string_view last = id.substr(slash + 1);
  const std::uint64_t page = ascii::to_number(last.substr(0, last.find('#'))).value_or(0);
  if (page == 0 || page > kMaxPages) return std::nullopt;
  return PageName{std::string(id.substr(0, slash)), page};
}

std::optional<PageName> PageName::of_reference(std::string_view reference) {
  if (is_http_url(reference)) return std::nullopt;  // whose server alone knows what its path means
  std::optional<PageName> name = of_id(reference);
  return name && has_document_suffix(name->file) ? name : std::nullopt;
}

}  // namespace ommat
