#pragma once

#include <string>
#include <string_view>

#include "backends/open_backend.h"
#include "backends/open_embedder.h"

namespace ommat {

// Writes to standard output at once, and throws if that fails.
void print_result(std::string_view text);

// One line on standard error.
void print_note(std::string_view text);

// A line on standard error that is rewritten in place, and only on a terminal.
class StatusLine {
 public:
  StatusLine();
  ~StatusLine() { clear(); }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  void show(std::string_view text);
  void clear();

 private:
  bool on_terminal_;
  bool shown_ = false;
};

// "[##      ]  25%  ".
std::string progress_bar(std::size_t cells, std::uint64_t done, std::uint64_t total);

// open_backend(), with a bar while the model downloads.
std::unique_ptr<Backend> open_with_progress(const ModelOptions& model, BackendOptions options,
                                            const std::stop_token& stop);

// open_embedder(), likewise.
std::unique_ptr<Embedder> open_embedder_with_progress(const ModelOptions& model, const std::stop_token& stop,
                                                      FirstTower first = FirstTower::vision);

}  // namespace ommat
