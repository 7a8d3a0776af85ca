#include "tables/row_writer.h"

#include <utility>

#include "base/ascii.h"
#include "base/draft_file.h"
#include "base/json.h"
#include "base/units.h"

namespace ommat {
namespace {

class TextRowWriter : public RowWriter {
 public:
  TextRowWriter(const std::filesystem::path& file, std::vector<OutputColumn> columns)
      : columns_(std::move(columns)), file_(file) {}

  void finish() final {
    file_.draft().write(as_bytes(buffer_));
    file_.publish();
  }

 protected:
  void write(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() >= kMiB) file_.draft().write(as_bytes(std::exchange(buffer_, {})));
  }

  std::vector<OutputColumn> columns_;

 private:
  DraftFile file_;
  std::string buffer_;
};

// A spreadsheet runs a cell that starts like a formula even if it is quoted, but not after an apostrophe.
std::string csv_text_cell(std::string_view text) {
  const bool is_formula = text.find_first_of("\t\r") == 0 || ascii::trim(text).find_first_of("=+-@") == 0;
  return fmt::format(R"("{}{}")", is_formula ? "'" : "", ascii::replace_all(text, "\"", "\"\""));
}

class CsvRowWriter final : public TextRowWriter {
 public:
  CsvRowWriter(const std::filesystem::path& file, std::vector<OutputColumn> columns)
      : TextRowWriter(file, std::move(columns)) {
    std::string line;
    for (const OutputColumn& column : columns_) {
      if (column.members.empty()) line += csv_text_cell(column.name) + ",";
      for (const std::string& member : column.members) line += csv_text_cell(column.name + "." + member) + ",";
    }
    write("\xEF\xBB\xBF");  // without it, Excel does not read UTF-8
    write_line(line);
  }

  void add(const OutputRow& row) override {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const OutputCell& cell = row[i];
      if (const auto* reals = std::get_if<std::vector<double>>(&cell)) {
        for (const double real : *reals) line += fmt::format("{},", real);
        continue;
      }
      if (const auto* text = std::get_if<std::string>(&cell)) line += csv_text_cell(*text);
      if (const auto* integer = std::get_if<std::int64_t>(&cell)) line += std::to_string(*integer);
      if (const auto* real = std::get_if<double>(&cell)) line += fmt::format("{}", *real);
      if (const auto* flag = std::get_if<bool>(&cell)) line += *flag ? "true" : "false";
      line.append(std::max<std::size_t>(columns_[i].members.size(), 1), ',');
    }
    write_line(line);
  }

 private:
  // Each cell comes with a comma after it.
  void write_line(std::string_view cells) {
    write(cells.substr(0, cells.size() - 1));
    write("\r\n");
  }
};

class JsonLinesRowWriter final : public TextRowWriter {
 public:
  using TextRowWriter::TextRowWriter;

  void add(const OutputRow& row) override {
    Json object = Json::object();
    for (std::size_t i = 0; i < row.size(); ++i) {
      const OutputColumn& column = columns_[i];
      const auto* nested = column.type == OutputColumn::Type::json ? std::get_if<std::string>(&row[i]) : nullptr;
      object[column.name] = nested != nullptr ? from_text(*nested) : json_of(column, row[i]);
    }
    write(to_text(object) + "\n");
  }
};

}  // namespace

Json json_of(const OutputColumn& column, const OutputCell& cell) {
  const auto convert = [&column]<typename Value>(const Value& value) {
    Json json;
    if constexpr (std::is_same_v<Value, std::vector<double>>) {
      for (std::size_t i = 0; i < value.size(); ++i) json[column.members[i]] = value[i];
    } else if constexpr (!std::is_same_v<Value, std::monostate>) {
      json = value;
    }
    return json;
  };
  return std::visit(convert, cell);
}

std::unique_ptr<RowWriter> open_csv_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns) {
  return std::make_unique<CsvRowWriter>(file, std::move(columns));
}

std::unique_ptr<RowWriter> open_json_lines_writer(const std::filesystem::path& file,
                                                  std::vector<OutputColumn> columns) {
  return std::make_unique<JsonLinesRowWriter>(file, std::move(columns));
}

}  // namespace ommat
