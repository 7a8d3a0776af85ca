#pragma once

#include <deque>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/answer.h"
#include "base/backend.h"
#include "base/notice.h"

namespace ommat {

// Turns the pictures and documents of a request into Markdown. Each page is a request of its own, and a few run at
// once. One thread at a time may use it, and dropping it cancels them.
class MarkdownConverter {
 public:
  struct Page {
    std::string name;
    std::string text;  // what it adds to the whole, with the empty line before it
    FinishReason reason = FinishReason::stop;
    Notices notices;
  };

  // The pages are those of the last message, and its text is asked about each. Throws if a document cannot be opened.
  MarkdownConverter(Request request, const std::stop_token& stop);
  MarkdownConverter(const MarkdownConverter&) = delete;
  MarkdownConverter& operator=(const MarkdownConverter&) = delete;
  ~MarkdownConverter() { cancel(); }

  [[nodiscard]] std::size_t page_count() const { return pages_.size(); }

  // Submits pages until enough are running. The backend must be the same in every call, and outlive this.
  void submit(Backend& backend, const std::stop_token& stop);

  // Waits for the next page, or gives nothing after the last. A page that failed is thrown in its turn, and
  // from then on.
  std::optional<Page> next(Backend& backend, const std::stop_token& stop);

  // The pages so far as one answer, with the sums of their tokens and times, and the reason of the first that was cut.
  [[nodiscard]] const Answer& whole() const { return whole_; }

  // Any thread may call it.
  void cancel() { cancelled_.request_stop(); }

 private:
  struct Running {
    std::string name;
    AnswerReader reader;
    Notices notices;
  };

  void add_pages(const Part& media, const std::stop_token& stop);
  void add_totals(const Answer& answer);

  Request request_;  // without the pages
  std::vector<Part> pages_;
  std::vector<std::string> names_;
  std::size_t submitted_ = 0;
  std::deque<Running> running_;
  Answer whole_;
  std::optional<Error> failure_;
  std::stop_source cancelled_;
};

}  // namespace ommat
