#include <cmath>
#include <limits>

#include "cli/options.h"
#include "cli/plan.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

struct PlanCapacityOptions {
  Workload load;
  RateTrial trial;
  bool measure = false;
  bool json = false;
};

struct CapacityFigures {
  std::uint64_t peak = 0;
  std::optional<std::uint64_t> machines;
  std::optional<std::uint64_t> storage;
  std::optional<std::string> method;  // by which the rate was measured
};

// What an option takes.
struct DecimalKind {
  std::string_view wanted;
  bool (*allows)(Decimal);
  std::string_view unit = {};  // may follow the number
};

// Inexact, so no result is computed from it.
long double to_real(Decimal number) { return static_cast<long double>(number.digits) / std::pow(10.0L, number.places); }

constexpr DecimalKind kFromZero{"a number from 0", [](Decimal) { return true; }};
constexpr DecimalKind kPercent{"a percentage from 0", kFromZero.allows, "%"};
constexpr DecimalKind kAboveZero{"a number above 0", [](Decimal number) { return number.digits > 0; }};
constexpr DecimalKind kFromOne{"a number from 1", [](Decimal number) { return to_real(number) >= 1; }};
constexpr DecimalKind kWholeFromZero{"a whole number from 0", [](Decimal number) { return number.places == 0; }};

template <typename Target>
CLI::Option* add_decimal(CLI::App& command, const std::string& flag, Target& value, const DecimalKind& kind,
                         const std::string& help) {
  const auto set = [&value, flag, kind](const std::string& given) {
    const std::size_t length = given.size() - (given.ends_with(kind.unit) ? kind.unit.size() : 0);
    const std::optional<Decimal> number = parse_decimal(std::string_view(given).substr(0, length));
    if (!number || !kind.allows(*number)) {
      throw bad_input("{} is '{}'; give {}, without commas, of at most 18 digits and {} decimal places", flag, given,
                      kind.wanted, kMaxDecimalPlaces);
    }
    if constexpr (std::is_integral_v<Target>) {
      value = number->digits;
    } else {
      value = *number;
    }
  };
  return add_parsed(command, flag, set, std::is_integral_v<Target> ? "N" : "X", help);
}

std::string capacity_text(const Workload& load, const CapacityFigures& figures) {
  const long double peak = static_cast<long double>(load.daily_requests) * to_real(load.peak_factor) / 86'400;
  std::string text = fmt::format("Peak: {} requests/s\n  {} requests/day x {} / 86400 s/day\n  = {:.8g} requests/s\n",
                                 figures.peak, load.daily_requests, format_decimal(load.peak_factor), peak);
  if (figures.method) {
    text += fmt::format("Measured: {} tokens/s\n  {}\n", format_decimal(load.tokens_per_second), *figures.method);
  }
  if (figures.machines) {
    const long double machines = peak * to_real(load.tokens_per_request) * (100 + to_real(load.headroom_percent)) /
                                 100 / to_real(load.tokens_per_second);
    text += fmt::format(
        "Machines: {}\n  {:.8g} requests/s x {} tokens/request x (100 + {})% / {} tokens/s a machine\n"
        "  = {:.8g} machines\n",
        *figures.machines, peak, format_decimal(load.tokens_per_request), format_decimal(load.headroom_percent),
        format_decimal(load.tokens_per_second), machines);
  }
  if (figures.storage) {
    text += fmt::format("Storage: {}\n  {} requests/day x {} bytes/request x {} days x {} {}\n  = {} bytes\n",
                        format_size(*figures.storage), load.daily_requests, load.bytes_per_request,
                        format_decimal(load.retention_days), load.copies, load.copies == 1 ? "copy" : "copies",
                        *figures.storage);
  }
  return text + "Each figure is worked exactly, and rounded up once.\n";
}

// Formatted directly, so that a measured rate keeps the exact digits that the results were computed from.
std::string capacity_json(const Workload& load, const CapacityFigures& figures) {
  const auto or_null = [](std::optional<std::uint64_t> figure) { return figure ? std::to_string(*figure) : "null"; };
  std::string json = fmt::format(R"({{"peak_rps":{},"machines":{},"storage_bytes":{})", figures.peak,
                                 or_null(figures.machines), or_null(figures.storage));
  if (figures.method) {
    json += fmt::format(R"(,"tokens_per_second":{},"tokens_per_request":{})", format_decimal(load.tokens_per_second),
                        format_decimal(load.tokens_per_request));
  }
  return json + "}\n";
}

int print_capacity(const PlanCapacityOptions& options, bool wants_storage, const std::stop_token& stop) {
  Workload load = options.load;
  const bool has_tokens = load.tokens_per_request.digits > 0;
  if (has_tokens && load.tokens_per_second.digits == 0 && !options.measure) {
    throw bad_input("--tokens-per-request needs the rate of one machine; give --tokens-per-second, or --measure");
  }
  CapacityFigures figures{.peak = peak_requests_per_second(load)};
  if (wants_storage) figures.storage = storage_bytes_needed(load);
  if (options.measure) {
    const MeasuredRate rate = measure_rate(options.trial, stop);
    load.tokens_per_second = rate.tokens_per_second;
    if (!has_tokens) load.tokens_per_request = rate.tokens_per_request;
    figures.method = rate.method;
    if (options.json) print_note(fmt::format("measured with {}", rate.method));
  }
  if (has_tokens || options.measure) figures.machines = machines_needed(load);
  print_result(options.json ? capacity_json(load, figures) : capacity_text(load, figures));
  return 0;
}

void add_trial_options(CLI::App& command, RateTrial& trial, CLI::Option* measure) {
  const std::size_t before = command.get_options().size();
  add_model_options(command, trial.model);
  add_repeated(command, "--image", trial.images, "FILE_OR_URL",
               "A typical picture; repeat it for several (default: one of noise)");
  command.add_option("--prompt", trial.prompt, "A typical question");
  add_detail(command, trial.detail, "As for generate");
  add_number(command, "--max-tokens", trial.answer_tokens, 1, std::numeric_limits<int>::max(),
             fmt::format("The length of each answer (default: {})", trial.answer_tokens));
  add_number(command, "--measure-seconds", trial.seconds, 0.0, 3600.0,
             fmt::format("Measure for at least this long (default: {})", trial.seconds));
  const std::vector<CLI::Option*> all = command.get_options();
  for (std::size_t i = before; i < all.size(); ++i) all[i]->needs(measure)->group("What to measure");
}

}  // namespace

Command add_plan_capacity(CLI::App& plan) {
  const auto owner = std::make_shared<PlanCapacityOptions>();
  Workload& load = owner->load;
  CLI::App& command = *plan.add_subcommand("capacity", "Work out the peak rate, machines and storage for a daily load");
  add_decimal(command, "--daily-requests", load.daily_requests, kWholeFromZero, "Requests in a day")->required();
  add_decimal(command, "--peak-factor", load.peak_factor, kFromOne, "The peak rate over the mean rate (default: 1)");
  CLI::Option* tokens = add_decimal(command, "--tokens-per-request", load.tokens_per_request, kAboveZero,
                                    "Prompt, media and answer together (with --measure, default: as measured)");
  add_decimal(command, "--headroom", load.headroom_percent, kPercent, "Spare capacity, in percent (default: 0)");
  CLI::Option* rate =
      add_decimal(command, "--tokens-per-second", load.tokens_per_second, kAboveZero, "The rate of one machine or GPU");
  CLI::Option* measure = command.add_flag("--measure", owner->measure, "Take that rate from a short run of the model");
  rate->needs(tokens)->excludes(measure);
  CLI::Option* bytes = add_size(command, "--bytes-per-request", load.bytes_per_request, "What is kept of a request");
  bytes->needs(
      add_decimal(command, "--retention-days", load.retention_days, kFromZero, "How long it is kept")->needs(bytes));
  add_number(command, "--copies", load.copies, 1, std::numeric_limits<int>::max(), "How many times over (default: 1)")
      ->needs(bytes);
  command.add_flag("--json", owner->json, "Print the figures alone, as JSON");
  add_trial_options(command, owner->trial, measure);
  command.footer("Example:\n  ommat plan capacity --daily-requests 1000000 --peak-factor 3 --headroom 30 --measure");
  return {&command,
          [owner, bytes](const std::stop_token& stop) { return print_capacity(*owner, bytes->count() > 0, stop); }};
}

}  // namespace ommat
