#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace ommat {

namespace nb = nanobind;

void bind_embed(nb::module_& module);
void bind_errors();
void bind_job(nb::module_& module);
void bind_export(nb::module_& module);
void bind_model(nb::module_& module);
void bind_review(nb::module_& module);
void bind_similar(nb::module_& module);
void bind_stream(nb::module_& module);

// The longest that Ctrl-C goes unnoticed.
inline constexpr std::chrono::milliseconds kSignalInterval(50);

void without_gil(const std::function<void()>& work);

// Calls `is_done` without the GIL until it gives true; it should wait for about kSignalInterval. In between, Python's
// signal handlers run, and what they raise is thrown.
void wait_in_python(const std::function<bool()>& is_done);

// Runs `work` on a thread of its own, without the GIL. If a signal handler raises, `work` is stopped and waited for.
void run_in_python(const std::function<void(const std::stop_token&)>& work);

// For the thread that exits. Libraries are about to be unloaded, so other threads' waits in those two end with
// SystemExit, now and from now on. Returns once their work has stopped.
void end_other_calls();

// Bytes that are not UTF-8 become U+FFFD.
nb::str python_text(std::string_view text);
nb::list python_texts(const std::vector<std::string>& texts);

// Python has checked the options, and left out those that are None.
template <typename Value>
void take(const nb::kwargs& given, const char* key, Value& value) {
  if (given.contains(key)) value = nb::cast<Value>(given[key]);
}

inline bool is_given_as(const nb::kwargs& given, const char* key, const char* word) {
  return given.contains(key) && given[key].equal(nb::str(word));
}

inline std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline ByteView view_of(const nb::bytes& bytes) { return as_bytes({bytes.c_str(), bytes.size()}); }

// A path, a URL or a model's name comes as bytes, since it need not be UTF-8.
template <typename Value>
void take_location(const nb::kwargs& given, const char* key, Value& value) {
  if (given.contains(key)) value = string_of(nb::cast<nb::bytes>(given[key]));
}

inline bool shows_progress(const nb::kwargs& given) {
  return !given.contains("progress") || nb::cast<bool>(given["progress"]);
}

}  // namespace ommat
