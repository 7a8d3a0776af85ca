#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/option.h"
#include "base/request.h"

namespace ommat {

// Everything that affects a job's answers, mostly keyed by Option::flag. An empty value was not given.
using Settings = std::map<std::string, std::string>;

// The names of the settings that say which model answers in one role, such as option::kModel. Where two runs both know
// the fingerprint, it alone is compared.
struct ModelSettingNames {
  explicit ModelSettingNames(const std::string& flag)
      : name(flag), fingerprint(flag + " fingerprint"), commit(flag + " commit"), files(flag + " files") {}

  std::string name;
  std::string fingerprint;  // of the content of its files
  std::string commit;       // on the Hub
  std::string files;        // their version on one disk; while it stays the same, they need not be read again
};

// How far to go to learn a model's settings.
enum class ModelLookup {
  at_hand,   // only as far as checking a finished job needs
  name,      // also ask an upstream which model it has
  download,  // also fetch the weights
};

// Gives a model's settings. `stored` is what the job's journal has.
using ModelSettings = std::function<Settings(const Settings& stored, ModelLookup)>;

// What `given` would change in `stored`, in words; empty if nothing. Names that either side lacks are not compared,
// but for options that are newer than `stored`, which count as not given.
std::string describe_changes(const Settings& stored, const Settings& given);

// `stored` with all of `given`, and without what it knew of a model that `given` replaces.
Settings updated_settings(Settings stored, const Settings& given);

// Empty if there is none.
std::string setting_named(const Settings& settings, const std::string& name);

// The system prompt, the limit, the sampling, the schema and the choices of a request; not its seed.
Settings settings_of(const Request& request);
// The reverse.
Request stored_request(const Settings& settings);

// These read an option back. One that was not given, or that an older ommat lacked, is absent.
std::optional<std::string> stored_text(const Settings& settings, Option name);

// Separated by commas, with \, for a comma inside one.
std::vector<std::string> stored_list(const Settings& settings, Option name);

template <typename Number>
std::optional<Number> stored_number(const Settings& settings, Option name) {
  const std::optional<std::string> text = stored_text(settings, name);
  if (!text) return std::nullopt;
  if (const std::optional<Number> number = ascii::to_number<Number>(*text)) return number;
  throw bad_input("the job's journal has '{}' for {}, which is no number; restore it from a copy", *text, name);
}

// The seed of one item's answers, the same in any order and on any machine.
std::uint64_t item_seed(std::uint64_t job_seed, std::string_view id);

}  // namespace ommat
