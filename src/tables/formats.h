#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "tables/lines.h"
#include "tables/table.h"

namespace ommat {

inline constexpr std::size_t kMaxTableColumns = 16384;

// Without spaces, tabs and no-break spaces at its ends.
std::string_view trim_whitespace(std::string_view text);

// Equal for two names that differ only in letter case, whitespace, '_' and '-'.
std::string column_key(std::string_view name);

std::unique_ptr<Table> open_csv_table(TableLines lines, std::string name, const TableOptions& options);
// Its lines have quoted cells with tabs between them.
std::unique_ptr<Table> open_sheet_table(std::unique_ptr<LineReader> lines, std::string name,
                                        const TableOptions& options);
std::unique_ptr<Table> open_xlsx_table(SharedSource source, const std::string& name, const TableOptions& options);
std::unique_ptr<Table> open_json_table(TableLines lines, std::string name);
std::unique_ptr<Table> open_parquet_table(SharedSource source, std::string name, const TableOptions& options);

}  // namespace ommat
