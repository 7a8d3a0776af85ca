#include "eval/cases.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/ascii.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/option.h"
#include "eval/scorer_number.h"
#include "reports/text.h"
#include "sources/pages.h"
#include "storage/fetch.h"
#include "tables/table.h"

namespace ommat {
namespace {

constexpr std::array kExpectedColumns = {"expected", "expected_answer", "expected_output", "expected_value"};
constexpr std::array kTruthColumns = {"answer", "label", "class", "target", "ground_truth", "gold", "reference"};
constexpr std::array kWebDatasetColumns = {"cls"};
constexpr std::array kClassColumns = {"label", "class", "cls"};
constexpr std::array kPromptColumns = {"prompt", "question"};
constexpr std::array kScorerColumns = {"scorer"};
constexpr std::array kCaseNameColumns = {"id", "case", "case_id"};

std::vector<std::string> columns_named(const std::vector<std::string>& columns, std::span<const char* const> names) {
  std::vector<std::string> found;
  for (const char* name : names) {
    for (const std::string& column : columns) {
      if (!matching_columns({&column, 1}, name, NameMatch::loose).empty()) found.push_back(column);
    }
  }
  return found;
}

std::string quoted_list(const std::vector<std::string>& names) {
  return in_quotes(fmt::to_string(fmt::join(names, ", ")));
}

std::string cell_of(const JobItem& item, const std::optional<std::string>& column) {
  const auto found = column ? item.fields.find(*column) : item.fields.end();
  return found == item.fields.end() ? std::string() : std::string(ascii::trim(found->second));
}

std::string case_number_of(const JobItem& item) { return fmt::format("case {}", item.index.value_or(0) + 1); }

std::vector<std::string> expected_columns_among(const std::vector<std::string>& columns) {
  std::vector<std::string> found = columns_named(columns, kExpectedColumns);
  if (found.empty()) found = columns_named(columns, kTruthColumns);
  return found.empty() ? columns_named(columns, kWebDatasetColumns) : found;
}

// Published datasets have splits without labels. In one table that someone wrote, an empty answer is a mistake.
bool may_lack_answers(const Source& source) {
  return source.kind() == Source::Kind::folder ||
         (source.kind() == Source::Kind::table && !has_table_suffix(source.options().location));
}

std::optional<std::vector<std::string>> object_fields_of(const std::optional<std::string>& schema_text) {
  if (!schema_text) return std::nullopt;
  const Json schema = parse_json(*schema_text, format_as(option::kSchema));
  const Json& properties = json_at(schema, "properties");
  if (!properties.is_object()) return std::nullopt;
  std::vector<std::string> fields;
  fields.reserve(properties.size());
  for (const auto& property : properties.items()) fields.push_back(property.key());
  return fields;
}

// Where other numbers have a decimal comma, 1.234 may well be over a thousand.
class DecimalMarkCheck {
 public:
  void see(const std::string& expected) {
    const std::optional<WrittenNumber> number = read_number(expected);
    if (number && number->decimal_mark == ',') with_comma_ = expected;
    if (number && number->doubtful_mark == '.') doubtful_ = expected;
    if (with_comma_.empty() || doubtful_.empty()) return;
    throw bad_input("{} has a decimal comma, so {} could be either of two numbers; give all numbers a decimal point",
                    in_quotes(with_comma_), in_quotes(doubtful_));
  }

 private:
  std::string with_comma_;
  std::string doubtful_;
};

}  // namespace

std::string default_choice_prompt(const std::vector<std::string>& choices) {
  return fmt::format("Which of these is shown: {}? Answer briefly.", fmt::join(choices, ", "));
}

std::pair<EvalCase, std::size_t> case_and_run(const JobItem& item) {
  const std::size_t slash = item.id.find('/');
  return {{item.id.substr(slash + 1), item.fields.at("prompt"), item.fields.at("expected"), item.fields.at("scorer")},
          ascii::to_number(std::string_view(item.id).substr(0, slash)).value_or(0)};
}

std::string case_version(const JobItem& item, const std::string& media_version) {
  return Hasher().add_field(item.location).add_field(media_version).add_field(item.fields.at("prompt")).hex();
}

std::vector<std::string> EvalCases::likely_columns() {
  std::vector<std::string> names(kExpectedColumns.begin(), kExpectedColumns.end());
  names.insert(names.end(), kTruthColumns.begin(), kTruthColumns.end());
  names.insert(names.end(), kPromptColumns.begin(), kPromptColumns.end());
  names.insert(names.end(), kScorerColumns.begin(), kScorerColumns.end());
  return names;
}

EvalCases::EvalCases(const Source& source, CaseOptions options, const std::stop_token& stop)
    : source_(source), options_(std::move(options)), schema_fields_(object_fields_of(options_.request.schema)) {
  if (source_.kind() == Source::Kind::file) {
    throw bad_input(
        "{}: is one file, with nothing to expect of it; give a table of cases, or a folder of class folders",
        source_.options().location);
  }
  classes_ = ChoiceReader(options_.request.answer_choices);
  const bool is_folder = source_.kind() == Source::Kind::folder;
  const std::vector<std::string>& columns = source_.field_names();
  if (is_folder && columns.empty() && options_.expected_column) {
    throw bad_input("{}: is a folder, which has no columns; leave out {}", source_.options().location,
                    option::kExpectedColumn);
  }
  if (is_folder && !options_.expected_column && expected_columns_among(columns).empty()) folders_.emplace();
  if (options_.prompt) prompt_.emplace(*options_.prompt, columns);
  if (!folders_) find_columns();

  // A column of classes is asked about as class folders are, unless the user's own table has its own question.
  const bool has_class_column =
      !folders_ && !prompt_column_ &&
      (!prompt_ ||
       (may_lack_answers(source_) && !columns_named({options_.expected_column.value_or("")}, kClassColumns).empty()));
  if (folders_ || has_class_column) find_classes(stop);
  if (options_.prompt && !prompt_) prompt_.emplace(*options_.prompt, columns);
  if (options_.free_text) options_.request.answer_choices.clear();
  check_cases(stop);
}

std::string EvalCases::expected_of(const JobItem& item) const {
  return folders_ ? folders_->class_of(document_id_of(item)) : cell_of(item, options_.expected_column);
}

void EvalCases::find_classes(const std::stop_token& stop) {
  std::vector<std::string> fields;
  if (options_.expected_column) fields.push_back(*options_.expected_column);
  std::map<std::string, std::size_t> sizes;  // of each class, or at first of each folder
  const auto count = [&](const JobItem& item) {
    const std::string file = document_id_of(item);
    ++sizes[folders_ ? file.substr(0, file.rfind('/') + 1) : expected_of(item)];
  };
  source_.scan(fields, count, stop);
  if (folders_) {
    for (const auto& [folder, size] : sizes) folders_->add(folder);
    folders_->settle([this](const std::string& name) { return classes_.spelled_by(name).has_value(); });
    for (const auto& [folder, size] : std::exchange(sizes, {})) sizes[folders_->class_of(folder)] += size;
    if (const std::vector<std::string> splits = folders_->splits(); !splits.empty()) {
      notes_.push_back(fmt::format("the {} folders {} are no classes; the cases are those of them all", splits.size(),
                                   quoted_list(splits)));
    }
  }
  sizes.erase("");
  if (sizes.empty() && folders_) {
    throw bad_input("{}: has no class folders; sort the files into a folder for each right answer, or give {}",
                    source_.options().location,
                    source_.field_names().empty() ? "a table" : format_as(option::kExpectedColumn));
  }

  std::vector<std::string> names;
  names.reserve(sizes.size());
  for (const auto& [name, size] : sizes) names.push_back(name);
  take_as_choices(names);
  // One from each class in turn.
  for (std::size_t left = options_.limit.value_or(kMaxEvalRuns + 1); left > 0 && !sizes.empty();) {
    for (auto entry = sizes.begin(); entry != sizes.end() && left > 0; --left) {
      entry = ++quotas_[entry->first] == entry->second ? sizes.erase(entry) : std::next(entry);
    }
  }
}

void EvalCases::take_as_choices(const std::vector<std::string>& names) {
  if (classes_.choices().empty() && !options_.request.schema) {
    const bool are_too_many = names.size() > kMaxAnswerChoices && !options_.free_text;
    if (folders_ && (names.size() < 2 || are_too_many)) {
      throw bad_input("{}: the class folders are {}, and the choices must be 2 to {}; give {}{}",
                      source_.options().location, quoted_list(names), kMaxAnswerChoices, option::kChoices,
                      names.size() < 2 ? "" : fmt::format(" or {}", option::kFreeText));
    }
    // A class's number means nothing to a model.
    const auto is_no_name = [](const std::string& name) {
      return read_number(name) || name.size() > kMaxAnswerChoiceBytes;
    };
    if (!folders_ && (names.size() < 2 || are_too_many || std::ranges::all_of(names, is_no_name))) return;
    options_.request.answer_choices = names;
    classes_ = ChoiceReader(names);
  }
  if (!options_.prompt && !classes_.choices().empty()) options_.prompt = default_choice_prompt(classes_.choices());
}

void EvalCases::find_columns() {
  const std::string& location = source_.options().location;
  const std::vector<std::string>& columns = source_.field_names();
  std::vector<std::string> expected = expected_columns_among(columns);
  if (const std::optional<std::string>& wanted = options_.expected_column) {
    const std::vector<std::size_t> found = matching_columns(columns, ascii::trim(*wanted), NameMatch::loose);
    if (found.empty())
      throw bad_input("{}: has no column {}; it has {}", location, in_quotes(*wanted), quoted_list(columns));
    expected = {columns[found.front()]};
  }
  if (expected.size() != 1) {
    throw bad_input("{}: {} of the columns {} is named for the expected answers; name one with {}", location,
                    expected.empty() ? "none" : "more than one", quoted_list(expected.empty() ? columns : expected),
                    option::kExpectedColumn);
  }
  options_.expected_column = expected.front();

  const auto first_named = [&](std::span<const char* const> names) -> std::optional<std::string> {
    std::vector<std::string> found = columns_named(columns, names);
    std::erase(found, expected.front());
    return found.empty() ? std::nullopt : std::optional(found.front());
  };
  name_column_ = first_named(kCaseNameColumns);
  scorer_column_ = first_named(kScorerColumns);
  if (!prompt_ || prompt_->fields().empty()) prompt_column_ = first_named(kPromptColumns);
  if (prompt_ && prompt_column_) {
    notes_.push_back(
        fmt::format("{} is only for cases whose {} is empty", option::kPrompt, in_quotes(*prompt_column_)));
  }
}

ScorerSpec EvalCases::default_scorer(const std::string& expected) const {
  if (options_.scorer) return *options_.scorer;
  if (!classes_.choices().empty()) return {ScorerSpec::Kind::choice};
  if (expected.starts_with('{')) return {ScorerSpec::Kind::json};
  if (!options_.request.schema) return {read_number(expected) ? ScorerSpec::Kind::number : ScorerSpec::Kind::words};
  if (!schema_fields_) return {ScorerSpec::Kind::json};

  const std::optional<std::size_t> field =
      schema_fields_->size() == 1 ? 0 : ChoiceReader(*schema_fields_).spelled_by(options_.expected_column.value_or(""));
  if (!field) {
    throw bad_input("{} could be any of the schema's fields {}; name one with {} json:FIELD", in_quotes(expected),
                    quoted_list(*schema_fields_), option::kScorer);
  }
  return {.kind = ScorerSpec::Kind::json, .field = (*schema_fields_)[*field]};
}

EvalCase EvalCases::read_case(const JobItem& item) const {
  EvalCase read{cell_of(item, name_column_), cell_of(item, prompt_column_), expected_of(item)};
  const bool has_no_path = item.index && item.id == fmt::format("row {}", *item.index);
  if (!read.name.empty() && page_count_of(item) > 1) read.name += fmt::format("/{}", page_of(item).value_or(0));
  if (read.name.empty()) read.name = has_no_path ? case_number_of(item) : item.id;
  if (read.prompt.empty() && prompt_) read.prompt = prompt_->fill(item.fields);
  if (read.prompt.empty())
    throw bad_input("there is no prompt; give {}, or fill a column named prompt", option::kPrompt);
  const std::string scorer = cell_of(item, scorer_column_);
  read.scorer = (scorer.empty() ? default_scorer(read.expected) : ScorerSpec::parse(scorer)).name();
  return read;
}

std::vector<std::string> EvalCases::for_each_case(const ItemVisitor& visit, const std::stop_token& stop) const {
  std::vector<std::string> fields = prompt_ ? prompt_->fields() : std::vector<std::string>();
  for (const auto& column :
       {name_column_, prompt_column_, scorer_column_, options_.expected_column, source_.stored_media_field()}) {
    if (column) fields.push_back(*column);
  }
  std::map<std::string, std::size_t, std::less<>> quotas = quotas_;
  std::size_t whole_quota = options_.limit.value_or(kMaxEvalRuns + 1);
  const bool skips_unanswered = may_lack_answers(source_);
  Occurrences unanswered;
  const auto take = [&](JobItem item) {
    const std::string expected = expected_of(item);
    if (expected.empty() && skips_unanswered) return unanswered.add(item.id);
    std::size_t& quota = quotas.contains(expected) ? quotas[expected] : whole_quota;
    if (quota == 0) return;
    --quota;
    visit(std::move(item));
  };
  std::vector<std::string> skipped = source_.scan(fields, take, stop);
  unanswered.report(folders_ ? "files in no class folder are left out" : "items with no expected answer are left out",
                    skipped);
  return skipped;
}

void EvalCases::check_cases(const std::stop_token& stop) {
  std::size_t count = 0;
  std::size_t text_only = 0;
  std::vector<std::string> found_classes;
  ChoiceReader found;
  DecimalMarkCheck marks;
  const auto check = [&](const EvalCase& read) {
    const ScorerSpec spec = ScorerSpec::parse(read.scorer);
    // Without choices, every expected value is one.
    if (spec.kind == ScorerSpec::Kind::choice && classes_.choices().empty() && !found.spelled_by(read.expected)) {
      if (found_classes.size() == kMaxAnswerChoices) {
        throw bad_input("there are over {} different choices; use the scorer words", kMaxAnswerChoices);
      }
      found_classes.push_back(read.expected);
      found = ChoiceReader(found_classes);
    }
    make_scorer(spec, read.expected, classes_.choices().empty() ? found : classes_);
    if (spec.kind == ScorerSpec::Kind::number || spec.kind == ScorerSpec::Kind::json) marks.see(read.expected);
    if (count++ == 0) common_ = {.prompt = read.prompt, .scorer = read.scorer};
    if (common_.prompt != read.prompt) common_.prompt.clear();
    if (common_.scorer != read.scorer) common_.scorer.clear();
  };

  const std::string& location = source_.options().location;
  const auto check_item = [&](const JobItem& item) {
    if (source_.kind() == Source::Kind::table && item.location.empty()) ++text_only;
    try {
      check(read_case(item));
    } catch (const Error& error) {
      const std::string place = item.index ? case_number_of(item) : in_quotes(item.id);
      throw bad_input("{}, {}: {}", location, place, error.what());
    }
  };
  const std::vector<std::string> skipped = for_each_case(check_item, stop);
  if (count == 0) throw bad_input("{}: has no cases; add a row with its expected answer for each", location);
  if (count * options_.runs > kMaxEvalRuns) {
    throw bad_input("{}: makes more than the limit of {} runs in all; give {}, {} or fewer {}", location,
                    with_commas(kMaxEvalRuns), option::kLimit, option::kEvery, option::kRuns);
  }
  if (classes_.choices().empty()) classes_ = std::move(found);
  if (text_only > 0) {
    notes_.push_back(fmt::format("{} of {} cases name no picture or video, and are asked as text alone",
                                 with_commas(text_only), with_commas(count)));
  }
  notes_.insert(notes_.end(), skipped.begin(), skipped.end());
}

void EvalCases::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  const auto visit_runs = [&](JobItem item) {
    const EvalCase read = read_case(item);
    // A stored picture is the same case in whichever row it lies.
    const std::string stored = cell_of(item, source_.stored_media_field());
    item.fields = {{"prompt", read.prompt}, {"expected", read.expected}, {"scorer", read.scorer}};
    const JobItem versioned{.location = is_data_url(stored) ? stored : item.location, .fields = item.fields};
    item.content_version = case_version(versioned, item.content_version);
    for (std::size_t run = 0; run < options_.runs; ++run) {
      // The run comes first, since the journal appends a suffix to repeated ids.
      item.id = fmt::format("{}/{}", run, read.name);
      visit(item);
    }
  };
  for_each_case(visit_runs, stop);
}

void EvalCases::scan_cases(const std::function<void(const JobItem&, const EvalCase&)>& visit,
                           const std::stop_token& stop) const {
  for_each_case([&](const JobItem& item) { visit(item, read_case(item)); }, stop);
}

Settings EvalCases::settings() const {
  Settings settings = settings_of(options_.request);
  settings.merge(source_.settings());
  settings[option::kPrompt.flag] = options_.prompt.value_or("");
  return settings;
}

}  // namespace ommat
