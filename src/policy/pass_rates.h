#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace ommat {

// An error is a run that gave no answer to judge. It says nothing about the model, so no rate counts it.
enum class Outcome : std::uint8_t { passed, failed, error };

// A share with its Wilson 95% interval.
struct Rate {
  double value = 0;
  double low = 0;
  double high = 0;
};

// For at least one trial.
Rate wilson_interval(double share, std::size_t trials);

// How often a fair coin would split `ups + downs` throws at least so unevenly: the exact two-sided sign test.
double sign_test(std::size_t ups, std::size_t downs);

// It rests on the case's name and not on its place, so other cases may come and go.
std::uint64_t run_seed(std::uint64_t seed, std::string_view case_name, std::size_t run);

struct Tally {
  std::size_t passed = 0;
  std::size_t failed = 0;
  std::size_t errors = 0;

  std::size_t& operator[](Outcome outcome);
  [[nodiscard]] std::size_t judged() const { return passed + failed; }
  [[nodiscard]] std::size_t runs() const { return judged() + errors; }
  [[nodiscard]] bool flaky() const { return passed > 0 && failed > 0; }
  [[nodiscard]] std::optional<Rate> rate() const;

  bool operator==(const Tally&) const = default;
};

// The outcomes of an evaluation, keyed by case and run. Nothing here depends on the order in which they arrive.
class PassRates {
 public:
  struct Summary {
    std::size_t cases = 0;
    std::size_t judged_cases = 0;  // with a run that is no error
    Tally runs;
    std::optional<Rate> over_runs;
    std::optional<Rate> over_cases;  // the mean of each case's own rate; a case is one trial, however many its runs
    std::vector<std::size_t> flaky;  // ascending
  };

  // The higher attempt wins. Of two equal attempts, the outcome that is later in the enum does.
  void record(std::size_t case_number, std::size_t run, std::size_t attempt, Outcome outcome);

  [[nodiscard]] Tally of_case(std::size_t case_number) const;
  [[nodiscard]] Summary summary() const;

 private:
  std::map<std::pair<std::size_t, std::size_t>, std::pair<std::size_t, Outcome>> results_;
  std::map<std::size_t, Tally> cases_;
};

}  // namespace ommat
