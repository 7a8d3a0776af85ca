#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "lerobot/meta_json.h"
#include "lerobot/metadata.h"
#include "lerobot/parquet_file.h"
#include "storage/store.h"

namespace ommat {
namespace {

using Statistics = std::map<std::string, StoredNumbers, std::less<>>;  // of one feature: "mean", "q99"

void flatten_statistic(const Json& json, std::size_t depth, StoredNumbers& into) {
  if (!json.is_array()) {
    const bool is_known = json.is_number() || json.is_boolean();
    into.values.push_back(!is_known          ? std::numeric_limits<double>::quiet_NaN()
                          : json.is_number() ? json.get<double>()
                                             : static_cast<double>(json.get<bool>()));
    return;
  }
  if (depth == into.shape.size()) into.shape.push_back(std::ssize(json));
  for (const Json& item : json) flatten_statistic(item, depth + 1, into);
}

Json nest_statistic(const StoredNumbers& numbers, std::size_t depth, std::size_t& next) {
  if (depth == numbers.shape.size()) return numbers.values[next++];
  Json list = Json::array();
  for (std::int64_t i = 0; i < numbers.shape[depth] && next < numbers.values.size(); ++i) {
    list.push_back(nest_statistic(numbers, depth + 1, next));
  }
  return list;
}

// Joins the statistics of episodes as LeRobot does: moments exactly, and quantiles to their outer bounds.
class StatisticsSum {
 public:
  void add(const std::string& feature, Statistics episode, std::string_view where) {
    const auto count = episode.find("count");
    if (count == episode.end() || count->second.values.size() != 1 || !(count->second.values[0] > 0)) return;
    Statistics& sum = sums_[feature];
    if (sum.empty()) {
      sum = std::move(episode);
      return;
    }
    std::erase_if(sum, [&](const auto& entry) { return !episode.contains(entry.first); });
    for (const auto& [name, numbers] : sum) {
      if (numbers.values.size() == episode[name].values.size()) continue;
      throw Damage(flaw::kMetadata,
                   "{}: the {} of '{}' changes its shape between episodes; compute the statistics anew", where, name,
                   feature);
    }
    join(sum, episode);
  }

  [[nodiscard]] Json result() const {
    Json json;
    for (const auto& [feature, statistics] : sums_) {
      for (const auto& [name, numbers] : statistics) {
        std::size_t next = 0;
        json[feature][name] = nest_statistic(numbers, 0, next);
      }
    }
    if (json.is_object()) {
      for (Json& feature : json) feature["count"] = {as_count(feature["count"].front().get<double>()).value_or(0)};
    }
    return json;
  }

 private:
  static void join(Statistics& sum, Statistics& episode) {
    double& count = sum["count"].values[0];
    const double added = episode["count"].values[0];
    const double share = added / (count + added);
    count += added;

    const auto mean = sum.find("mean"), deviation = sum.find("std");
    if (mean != sum.end()) {
      const std::vector<double>& other_mean = episode["mean"].values;
      const bool has_deviation = deviation != sum.end() && deviation->second.values.size() == other_mean.size();
      for (std::size_t i = 0; i < other_mean.size(); ++i) {
        const double step = other_mean[i] - mean->second.values[i];
        mean->second.values[i] += share * step;
        if (!has_deviation) continue;
        double& own = deviation->second.values[i];
        const double other = episode["std"].values[i];
        own = std::sqrt((1 - share) * own * own + share * other * other + share * (1 - share) * step * step);
      }
    }

    for (auto& [name, numbers] : sum) {
      const auto percent = name.starts_with('q') ? ascii::to_number(std::string_view(name).substr(1)) : std::nullopt;
      if (name != "min" && name != "max" && !percent) continue;
      const bool is_lower = percent ? *percent <= 50 : name == "min";
      std::ranges::transform(numbers.values, episode[name].values, numbers.values.begin(),
                             [&](double a, double b) { return std::isnan(b) || (is_lower ? b < a : b > a) ? b : a; });
    }
  }

  std::map<std::string, Statistics> sums_;
};

Json sum_statistics_lines(const Store& store) {
  StatisticsSum sum;
  read_meta_lines(store, "meta/episodes_stats.jsonl", [&](const Json& line, const std::string& where) {
    const Json& features = json_at(line, "stats");
    if (!features.is_object()) return;
    for (const auto& [feature, entry] : features.items()) {
      Statistics episode;
      for (const auto& [name, value] : entry.items()) flatten_statistic(value, 0, episode[name]);
      sum.add(feature, std::move(episode), where);
    }
  });
  return sum.result();
}

Json sum_statistics_columns(const Store& store) {
  constexpr std::string_view kPrefix = "stats/";
  StatisticsSum sum;
  for (const std::string& path : episode_table_files(store)) {
    const ParquetFile file(store.open(path), store.name_of(path), [&](std::string_view column) {
      return column.starts_with(kPrefix) || column == "episode_index";
    });
    file.read_all([&](const RowBlock& block) {
      const std::vector<std::string> columns = block.names();
      for (std::int64_t row = 0; row < block.rows(); ++row) {
        const RowBlock one = block.slice(row, 1);
        std::map<std::string, Statistics> episode;
        for (const std::string& column : columns) {
          const std::size_t slash = column.rfind('/');
          std::optional<StoredNumbers> numbers = one.numbers(column);
          if (!numbers || !column.starts_with(kPrefix) || slash < kPrefix.size()) continue;
          episode[column.substr(kPrefix.size(), slash - kPrefix.size())][column.substr(slash + 1)] =
              std::move(*numbers);
        }
        for (auto& [feature, statistics] : episode) sum.add(feature, std::move(statistics), file.name());
      }
    });
  }
  return sum.result();
}

void multiply_numbers(Json& json, double factor) {
  if (json.is_number()) json = json.get<double>() * factor;
  if (!json.is_array()) return;
  for (Json& item : json) multiply_numbers(item, factor);
}

// A video's frames are always millimetres. Where no unit is stated, a mean within its range of metres is in metres.
void convert_to_millimetres(Json& statistics, const DepthScale& scale) {
  StoredNumbers mean;
  if (statistics.contains("mean")) flatten_statistic(statistics["mean"], 0, mean);
  const bool seems_metres = scale.is_video && mean.values.size() == 1 && mean.values[0] <= scale.most;
  const double factor = scale.millimetres_per_unit.value_or(seems_metres ? 1000 : 1);
  for (const auto& entry : statistics.items()) {
    if (entry.key() != "count") multiply_numbers(entry.value(), factor);
  }
}

}  // namespace

std::string read_statistics(const Store& store, const Metadata& meta, DepthUnit unit) {
  Json statistics;
  if (meta.version == "v2.1") statistics = sum_statistics_lines(store);
  if (statistics.is_null()) read_meta_json(store, "meta/stats.json", statistics);
  if (statistics.is_null() && meta.is_v3) statistics = sum_statistics_columns(store);
  if (!statistics.is_null() && !statistics.is_object()) {
    throw Damage(flaw::kMetadata, "{}: holds no object of features; get a new copy", store.name_of("meta/stats.json"));
  }
  if (unit == DepthUnit::as_recorded) return to_text(statistics);
  for (const auto& [key, scale] : meta.depth_scales) {
    if (statistics.contains(key) && statistics[key].is_object()) convert_to_millimetres(statistics[key], scale);
  }
  return to_text(statistics);
}

}  // namespace ommat
