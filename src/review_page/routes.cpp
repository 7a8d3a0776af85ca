#include "review_page/routes.h"

#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/unicode.h"
#include "review/commands.h"
#include "review_page/item_views.h"
#include "review_page/listing.h"
#include "server/http/http_error.h"

namespace ommat {
namespace {

std::string_view text_in(const Incoming& request, std::string_view name) {
  const auto found = request.query.find(name);
  return found == request.query.end() ? std::string_view() : found->second;
}

std::optional<std::size_t> number_in(const Incoming& request, std::string_view name) {
  if (text_in(request, name).empty()) return std::nullopt;
  const std::optional<std::uint64_t> number = ascii::to_number(text_in(request, name));
  if (!number || *number > INT32_MAX) throw bad_input("'{}' in the address is no count; reload the page", name);
  return number;
}

Json list_in(const Incoming& request) {
  Json list = parse_json(request.body, "the request");
  if (!list.is_array()) throw bad_input("the request is no JSON array; reload the page");
  if (list.size() > kMaxItemsPerAction) {
    throw bad_input("{} items are given at once; select {} at most", list.size(), kMaxItemsPerAction);
  }
  return list;
}

HttpError no_such_route() { return {404, "not_found", "there is nothing at this address; the page is at /"}; }

}  // namespace

ReviewRoutes::ReviewRoutes(Review& review, bool embed)
    : review_(review), session_(random_hex(16)), background_(review) {
  if (embed) background_.start(BackgroundWork::Task::embedding);
}

std::size_t ReviewRoutes::prompt_of(const Incoming& request) const {
  const std::size_t prompt = number_in(request, "prompt").value_or(0);
  require_prompt(review_, prompt);
  return prompt;
}

std::int64_t ReviewRoutes::position_in(const Json& given) const {
  const JobAnswers& items = review_.items();
  if (!given.is_number_unsigned() || given.get<std::uint64_t>() >= static_cast<std::uint64_t>(items.size()) ||
      !items.item(given.get<std::int64_t>()).is_finished) {
    throw HttpError(404, "not_found", "the job has no such item; reload the page");
  }
  return given.get<std::int64_t>();
}

void ReviewRoutes::answer(const Incoming& request, Reply& reply) {
  const auto send = [&reply](const Json& body) { reply.send(200, "application/json", to_text(body)); };
  const std::stop_token stop = reply.client_gone();
  const std::string& path = request.path;
  if (path != kPicturePath && !path.starts_with("/api/")) throw no_such_route();
  const bool is_first_call = path == "/api/summary" && text_in(request, "session").empty();
  if (!is_first_call && text_in(request, "session") != session_) {
    throw HttpError(409, "other_session", "this page belongs to a review that has ended; reload it");
  }
  if (request.method == "POST") return send(answer_post(request));
  if (request.method != "GET") throw no_such_route();
  if (stop.stop_requested()) throw cancelled();

  const std::size_t prompt = prompt_of(request);
  if (path == "/api/summary") return send(summary(prompt));
  if (path == "/api/items") return send(list(request, stop));
  if (path == "/api/timeline") {
    const std::size_t from = number_in(request, "from").value_or(0);
    return send(
        review_.with_sheet(prompt, [&](const Sheet& all) { return timeline_json(review_.items(), all, from); }));
  }
  const std::int64_t position = position_in(number_in(request, "position").value_or(SIZE_MAX));
  if (path == "/api/item") return send(details_of_item(review_.job(), position, prompt, stop));
  if (path != kPicturePath) throw no_such_route();
  const PictureSize size = text_in(request, "size") == "large" ? PictureSize::large : PictureSize::thumbnail;
  const Bytes picture = picture_of_item(review_.job(), position, number_in(request, "view"), size, stop);
  reply.set_headers({{"cache-control", "private, max-age=600"}});
  reply.send(200, "image/jpeg", std::string(as_text(picture)));
}

Json ReviewRoutes::answer_post(const Incoming& request) {
  const std::size_t prompt = prompt_of(request);
  if (request.path == "/api/checks") return check(prompt, list_in(request), text_in(request, "view") == "audit");
  if (request.path == "/api/undo") return undo(prompt);
  if (request.path == "/api/items") {
    std::vector<std::int64_t> positions;
    for (const Json& given : list_in(request)) positions.push_back(position_in(given));
    return items_at(prompt, positions);
  }
  if (request.path == "/api/embed") {
    background_.start(BackgroundWork::Task::embedding);
  } else if (request.path == "/api/duplicates" && review_.embeddings().exist()) {
    background_.start(BackgroundWork::Task::duplicates);
  } else {
    throw no_such_route();
  }
  return summary(prompt);
}

Json ReviewRoutes::summary(std::size_t prompt) const {
  constexpr std::array kTaskNames = {"", "embedding", "duplicates"};
  // Read first, so that the counts are never older than what this says of learning.
  const BackgroundWork::State state = background_.state();
  Json about = review_.with_sheet(prompt, [this](const Sheet& sheet) {
    const SheetTotals totals = sheet.totals();
    Json counts = totals_json(totals);
    counts.update({{"answers", answers_json(sheet)}, {"failed", totals.failed - review_.items().pending()}});
    return counts;
  });
  const StoredLabelJob& job = review_.job();
  const std::string source = job.source().name();
  about.update({{"session", session_},
                {"title", source.substr(source.rfind('/') + 1)},
                {"prompts", job.questions().prompts},
                {"choices", job.questions().choices(prompt)},
                {"notes", review_.items().notes()},
                {"tracks", review_.items().tracks().size()},
                {"can_undo", own_actions_ > 0},
                {"has_embeddings", review_.embeddings().exist()},
                {"lacks_embeddings", !review_.embeddings().are_complete()},
                {"has_duplicates", state.duplicates != nullptr},
                {"revision", state.revision},
                {"is_learning", state.is_learning},
                {"is_written", state.is_written},
                {"task", kTaskNames.at(static_cast<std::size_t>(state.task))},
                {"task_done", state.done},
                {"task_total", state.total},
                {"task_error", state.task_error},
                {"error", state.error}});
  return about;
}

Json ReviewRoutes::list(const Incoming& request, const std::stop_token& stop) {
  const std::size_t prompt = prompt_of(request);
  const std::string_view view = text_in(request, "view");
  const std::size_t from = number_in(request, "from").value_or(0);
  const JobAnswers& items = review_.items();
  if (view == "next" || view == "audit") {
    return review_.with_sheet(prompt, [&](const Sheet& sheet) {
      const ItemOrder batch{view == "next" ? sheet.worth_a_look(kItemsPerBatch) : sheet.audit_sample(kItemsPerBatch)};
      return page_of_items(items, sheet, &batch, {}, 0);
    });
  }

  std::shared_ptr<const ItemOrder> order;
  if (view == "duplicates") {
    order = background_.state().duplicates;
    if (!order) order = std::make_shared<const ItemOrder>();
  } else if (view == "timeline") {
    const std::size_t track = number_in(request, "track").value_or(0);
    if (track >= items.tracks().size()) throw HttpError(404, "not_found", "the job has no such video; choose another");
    order = std::make_shared<const ItemOrder>(ItemOrder{items.tracks()[track].positions});
  } else if (const std::string_view phrase = ascii::trim(text_in(request, "phrase")); !phrase.empty()) {
    order = search(prompt, repair_utf8(phrase), from == 0, stop);
  }
  ItemFilter filter{.status = ItemFilter::status_named(text_in(request, "status"))};
  if (const auto answer = number_in(request, "answer")) filter.answer = static_cast<AnswerNumber>(*answer);
  return review_.with_sheet(prompt,
                            [&](const Sheet& sheet) { return page_of_items(items, sheet, order.get(), filter, from); });
}

// Later pages come from the order that the first one had.
std::shared_ptr<const ItemOrder> ReviewRoutes::search(std::size_t prompt, const std::string& phrase, bool is_new,
                                                      const std::stop_token& stop) {
  if (phrase.size() > kMaxPhraseBytes) throw bad_input("the phrase has over {} bytes; shorten it", kMaxPhraseBytes);
  const std::scoped_lock lock(search_mutex_);
  if (is_new || searched_ != std::pair(prompt, phrase)) {
    found_ = std::make_shared<const ItemOrder>(order_by_phrase(review_, prompt, phrase, stop));
    searched_ = {prompt, phrase};
  }
  return found_;
}

// Each check names its answer, since learning may have changed the one that the page shows. A page that closes
// meanwhile does not cancel it.
Json ReviewRoutes::check(std::size_t prompt, const Json& body, bool is_audit) {
  std::vector<ItemVerdict> verdicts;
  std::vector<std::int64_t> positions;
  for (const Json& pair : body) {
    if (!pair.is_array() || pair.size() != 2 || !(pair[1].is_string() || pair[1].is_null())) {
      throw bad_input("a check is no pair of a position and an answer; reload the page");
    }
    positions.push_back(position_in(pair[0]));
    verdicts.push_back({.position = positions.back(), .prompt = prompt});
    if (pair[1].is_string()) verdicts.back().answer = pair[1].get<std::string>();
  }
  if (verdicts.empty()) throw bad_input("no item is given; select one");
  const std::scoped_lock lock(action_mutex_);
  review_.check(verdicts, is_audit ? CheckKind::audit : CheckKind::look, {});
  ++own_actions_;
  background_.checks_changed();
  return items_at(prompt, positions);
}

Json ReviewRoutes::undo(std::size_t prompt) {
  const std::scoped_lock lock(action_mutex_);
  if (own_actions_ == 0) throw bad_input("there is nothing to undo in this session");
  std::vector<std::int64_t> positions;
  for (const ItemVerdict& undone : review_.undo()) positions.push_back(undone.position);
  --own_actions_;
  background_.checks_changed();
  return items_at(prompt, positions);
}

Json ReviewRoutes::items_at(std::size_t prompt, const std::vector<std::int64_t>& positions) const {
  return review_.with_sheet(prompt, [&](const Sheet& sheet) {
    Json all = Json::array();
    for (const std::int64_t position : positions) all.push_back(item_json(review_.items(), sheet, position));
    return all;
  });
}

}  // namespace ommat
