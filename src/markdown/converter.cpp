#include "markdown/converter.h"

#include <algorithm>
#include <utility>

#include "base/answer.h"
#include "base/option.h"
#include "markdown/page_request.h"
#include "media/document/document.h"
#include "media/document/page_ranges.h"

namespace ommat {
namespace {

// Enough to batch their decoding, and few enough that the first page comes soon.
constexpr std::size_t kPagesAtOnce = 4;

}  // namespace

MarkdownConverter::MarkdownConverter(Request request, const std::stop_token& stop)
    : request_(for_markdown(std::move(request))) {
  std::vector<Part>& texts = request_.messages.back().parts;
  for (Part& part : std::exchange(texts, {})) {
    if (std::holds_alternative<std::string>(part)) {
      texts.push_back(std::move(part));
    } else {
      add_pages(part, stop);
    }
  }
  if (pages_.empty())
    throw bad_input("{} has nothing to convert; give a PDF or a picture of a page", option::kMarkdown);
  if (texts.empty()) texts.emplace_back(kPagePrompt);
}

void MarkdownConverter::add_pages(const Part& media, const std::stop_token& stop) {
  if (const auto* pixels = std::get_if<Pixels>(&media)) {
    names_.push_back(pixels->name);
    return pages_.push_back(media);
  }
  const auto* picture = std::get_if<Picture>(&media);
  if (picture == nullptr) {
    const auto* video = std::get_if<Video>(&media);
    throw bad_input("{}: has no pages for {}; give a PDF or a picture",
                    video != nullptr ? video->name : std::get<Audio>(media).name, option::kMarkdown);
  }
  const SharedDocument document = document_of(*picture);
  if (!document) {
    names_.push_back(picture->name);
    return pages_.push_back(media);
  }
  const std::size_t count = document->pages({.stop = stop});
  require_pages(picture->pages, count, picture->name);
  for (const std::size_t page : pages_among(picture->pages, count)) {
    names_.push_back(document->name_of(page));
    pages_.emplace_back(
        Picture{.name = picture->name, .detail = picture->detail, .pages = {{page, page}}, .document = document});
  }
}

void MarkdownConverter::submit(Backend& backend, const std::stop_token& stop) {
  const std::stop_callback link(stop, [this] { cancel(); });
  for (; running_.size() < kPagesAtOnce && submitted_ < pages_.size(); ++submitted_) {
    Running& page = running_.emplace_back(Running{.name = names_[submitted_]});
    NoticeCollector notices;
    try {
      Request request = request_;
      std::vector<Part>& parts = request.messages.back().parts;
      parts.insert(parts.begin(), std::move(pages_[submitted_]));
      const std::unique_ptr<Ticket> ticket = backend.validate(std::move(request));
      ticket->load(cancelled_.get_token());
      ticket->start(std::min(ticket->max_tokens(), request_.max_tokens.value_or(kDefaultPageTokens)),
                    page.reader.sink(), cancelled_.get_token());
    } catch (const Error& error) {
      page.reader.sink()(error);
    }
    page.notices = notices.take();
  }
}

std::optional<MarkdownConverter::Page> MarkdownConverter::next(Backend& backend, const std::stop_token& stop) {
  if (failure_) throw Error(*failure_);
  submit(backend, stop);
  if (running_.empty()) return std::nullopt;
  const std::stop_callback link(stop, [this] { cancel(); });
  Running running = std::move(running_.front());
  running_.pop_front();

  Page page{.name = std::move(running.name)};
  Answer answer;
  NoticeCollector notices;
  raise_notices(running.notices);
  try {
    answer = running.reader.read();
    page.reason = answer.choices.front().reason;
    check_content_filter(answer);
    page.text = markdown_of(answer.choices.front());
  } catch (const Error& error) {
    const bool is_named = error.fault() == Fault::cancelled || std::string_view(error.what()).starts_with(page.name);
    failure_ = is_named ? error : Error(error.fault(), fmt::format("{}: {}", page.name, error.what()));
    cancel();
    throw Error(*failure_);
  }
  page.notices = notices.take();

  Answer::Choice& all = whole_.choices.front();
  if (!all.text.empty() && !page.text.empty()) page.text.insert(0, "\n\n");
  all.text += page.text;
  if (all.reason == FinishReason::stop) all.reason = page.reason;
  add_totals(answer);
  return page;
}

void MarkdownConverter::add_totals(const Answer& answer) {
  for (std::size_t Usage::* const count :
       {&Usage::prompt_tokens, &Usage::cached_tokens, &Usage::completion_tokens, &Usage::media_tokens,
        &Usage::media_tokens_encoded, &Usage::reasoning_tokens, &Usage::drafted_tokens, &Usage::accepted_tokens}) {
    whole_.end.usage.*count += answer.end.usage.*count;
  }
  for (Duration Timings::* const time : {&Timings::queue, &Timings::encode, &Timings::prefill, &Timings::decode}) {
    whole_.end.timings.*time += answer.end.timings.*time;
  }
}

}  // namespace ommat
