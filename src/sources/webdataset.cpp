#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/json.h"
#include "base/option.h"
#include "base/unicode.h"
#include "sources/folder.h"
#include "sources/kinds.h"
#include "sources/names.h"

namespace ommat {
namespace {

constexpr std::size_t kMembersSurveyed = 256;
constexpr std::size_t kMaxSampleColumns = 1024;
constexpr std::uint64_t kMaxSidecarBytes = kMiB;
constexpr auto kTextSuffixes = std::to_array<std::string_view>(
    {"json", "cls", "cls2", "class", "label", "txt", "text", "caption", "transcript", "id", "index"});

// Neighbouring files with the same key are one sample: 0017.jpg, 0017.cls.
struct SampleName {
  std::string key;
  std::string suffix;

  SampleName(const std::string& path, bool at_first_dot) {
    const std::size_t start = path.rfind('/') + 1;
    const std::size_t dot = at_first_dot ? path.find('.', start) : path.rfind('.');
    key = path.substr(0, dot >= start ? dot : std::string::npos);
    suffix = repair_utf8(ascii::lower(path.substr(std::min(key.size() + 1, path.size()))));
  }

  [[nodiscard]] bool is_text() const {
    return std::ranges::count(kTextSuffixes, std::string_view(suffix).substr(suffix.rfind('.') + 1)) > 0;
  }
  [[nodiscard]] bool is_compound() const { return suffix.find('.') != std::string::npos; }
};

using SampleNames = std::vector<SampleName>;

std::vector<SampleNames> samples_among(const std::vector<std::string>& paths, bool at_first_dot) {
  std::vector<SampleNames> samples;
  for (const std::string& path : paths) {
    SampleName name(path, at_first_dot);
    if (samples.empty() || samples.back().front().key != name.key) samples.emplace_back();
    samples.back().push_back(std::move(name));
  }
  return samples;
}

// A tar of photos called cat.1.jpg and cat.2.jpg is no sample of two pictures, so WebDataset's rule needs evidence: a
// text for the whole sample, or two samples with the same suffixes and no numbers among those.
bool are_samples(const std::vector<SampleNames>& samples) {
  const auto is_described = [](const SampleNames& sample) {
    const auto is_plain_text = [](const SampleName& name) { return name.is_text() && !name.is_compound(); };
    return std::ranges::any_of(sample, is_plain_text) && !std::ranges::all_of(sample, &SampleName::is_text);
  };
  if (std::ranges::any_of(samples, is_described)) return true;
  const auto is_numbered = [](const SampleName& name) { return name.suffix.find_first_of("0123456789") == 0; };
  return samples.size() > 1 && samples[0].size() > 1 && std::ranges::none_of(samples[0], is_numbered) &&
         std::ranges::equal(samples[0], samples[1], {}, &SampleName::suffix, &SampleName::suffix);
}

// A text is the column named after its suffix, and each key of a JSON object is a column.
void read_sidecar(const TreeFile& file, const std::string& suffix, ItemFields& fields) {
  if (file.size > kMaxSidecarBytes) throw bad_input("it is too large");
  const Bytes bytes = file.open()->read({0, file.size});
  const std::string text = repair_utf8(ascii::trim(without_bom(as_text(bytes))));
  const Json object = suffix.ends_with("json") ? parse_json(text, file.path) : Json();
  if (!object.is_object()) {
    if (!text.empty()) fields[suffix] = text;
    return;
  }
  for (const auto& [key, value] : object.items()) {
    if (!value.is_null()) fields.try_emplace(key, unquoted_text(value));
  }
}

class WebDatasetSource final : public FolderSource {
 public:
  WebDatasetSource(SourceOptions given, SharedTree tars, bool at_first_dot, const std::stop_token& stop)
      : FolderSource(std::move(given), std::move(tars)), at_first_dot_(at_first_dot) {
    if (options().column) shown_ = split_at_commas(ascii::lower(*options().column));
    std::size_t members = 0;
    std::set<std::string> suffixes;
    const auto survey = [&](const TreeFile& file) {
      if (is_system_file(file.path)) return true;
      const SampleName name(file.path, at_first_dot_);
      if (has_media_suffix(file.path)) suffixes.insert(name.suffix);
      ItemFields fields;
      if (name.is_text()) try_sidecar(file, name, fields);
      for (const auto& [column, value] : fields) {
        if (field_names_.size() < kMaxSampleColumns && std::ranges::count(field_names_, column) == 0)
          field_names_.push_back(column);
      }
      return ++members < kMembersSurveyed;
    };
    tree().walk(survey, stop);
    for (const std::string& column : field_names_) kept_columns_.push_back({column});
    takes_column_ = true;
    for (const std::string& suffix : shown_) {
      if (suffixes.contains(suffix)) continue;
      throw bad_input("{}: its samples have no '{}'; give {} one of {}", name(), suffix, option::kColumn,
                      fmt::join(suffixes, ", "));
    }
    suffixes.erase("pdf");
    if (shown_.empty() && suffixes.size() > 1) {
      add_note(fmt::format("a sample's pictures ({}) are shown together; {} chooses among them",
                           shown_name(fmt::to_string(fmt::join(suffixes, ", "))), option::kColumn));
    }
  }

 private:
  struct Sample {
    std::string key;
    std::vector<TreeFile> media;
    ItemFields fields;
  };

  static bool try_sidecar(const TreeFile& file, const SampleName& name, ItemFields& fields) {
    return unless_bad_input([&] {
      read_sidecar(file, name.suffix, fields);
      return true;
    });
  }

  Skipped list(const std::vector<std::string>& fields, const Visit& visit, const std::stop_token& stop) const override {
    Skipped skipped;
    Occurrences unreadable;
    Occurrences pictureless;
    Occurrences late_columns;
    std::int64_t seen = 0;
    const auto is_late = [this](const auto& field) { return std::ranges::count(field_names_, field.first) == 0; };
    const auto finish = [&](Sample sample) {
      if (sample.media.empty() && !sample.fields.empty()) pictureless.add(sample.key);
      if (sample.media.empty() || seen++ % every() != 0) return true;
      if (std::ranges::any_of(sample.fields, is_late)) late_columns.add(sample.key);
      // Beside pictures, a PDF is what they were made from.
      const auto is_pdf = [](const TreeFile& file) { return has_pdf_suffix(file.path); };
      if (shown_.empty() && !std::ranges::all_of(sample.media, is_pdf)) std::erase_if(sample.media, is_pdf);
      JobItem item = item_of(sample.media);
      for (const std::string& field : fields) item.fields.insert(sample.fields.extract(field));
      return visit(std::move(item));
    };

    Sample sample;
    bool goes_on = true;
    const auto take = [&](const TreeFile& file) {
      const SampleName name(file.path, at_first_dot_);
      const bool is_system = is_system_file(file.path);
      if (!is_system && name.key != sample.key) goes_on = finish(std::exchange(sample, {.key = name.key}));
      if (!goes_on) return false;
      if (!is_system && name.is_text()) {
        if (!try_sidecar(file, name, sample.fields)) unreadable.add(file.path);
      } else if (!is_media_file(file, tree())) {
        skipped.add(file.path);
      } else if ((shown_.empty() || std::ranges::count(shown_, name.suffix) > 0) &&
                 sample.media.size() <= kMaxPictures) {
        sample.media.push_back({file.path, file.size, file.version, file.location});
      }
      return true;
    };
    tree().walk(take, stop);
    if (goes_on) finish(std::move(sample));
    pictureless.report("texts with no picture or video of their name next to them are skipped", skipped.others);
    unreadable.report(fmt::format("texts over {} or with invalid JSON are left out", format_size(kMaxSidecarBytes)),
                      skipped.others);
    late_columns.report("columns that the first samples lack are left out of later ones", skipped.others);
    return skipped;
  }

  bool at_first_dot_;
  std::vector<std::string> shown_;  // suffixes; with none, all
};

}  // namespace

std::unique_ptr<Source> open_webdataset_source(SourceOptions options, SharedTree tars, const std::stop_token& stop) {
  std::vector<std::string> paths;
  const auto collect = [&paths](const TreeFile& file) {
    if (!is_system_file(file.path) && !is_metadata_file(file.path)) paths.push_back(file.path);
    return paths.size() < kMembersSurveyed;
  };
  tars->walk(collect, stop);
  for (const bool at_first_dot : {true, false}) {
    if (!are_samples(samples_among(paths, at_first_dot))) continue;
    return std::make_unique<WebDatasetSource>(std::move(options), std::move(tars), at_first_dot, stop);
  }
  return nullptr;
}

}  // namespace ommat
