#include "reports/writer.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "base/ascii.h"
#include "base/base64.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"
#include "media/picture/jpeg_writer.h"
#include "reports/low_mass.h"
#include "reports/text.h"
#include "reports_files.h"
#include "resize/fit.h"
#include "resize/resize.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxThumbnails = 600;
constexpr std::size_t kMaxThumbnailTries = 5'000;  // failed items come first, and often have no picture
constexpr std::size_t kMaxThumbnailBytes = 12 * kMiB;
constexpr std::chrono::seconds kMaxThumbnailTime{20};
// The first thumbnails are large enough to be enlarged. Smaller ones after them keep the page small enough to email.
constexpr std::size_t kLargeThumbnailBytes = 6 * kMiB;
constexpr int kSmallThumbnailSide = 192;
constexpr int kThumbnailQuality = 70;
constexpr std::size_t kLikeliestShown = 3;

// Escapes every '<', so that no text can close the script element that holds the JSON.
std::string script_safe_json(const Json& json) { return ascii::replace_all(to_text(json), "<", "\\u003c"); }

double four_places(double share) { return std::round(share * 1e4) / 1e4; }

void set_page_text(Json& object, const char* name, std::string_view text) {
  if (!text.empty()) object[name] = clip_text(text, kMaxReportTextBytes);
}

Json page_reply_json(const PageReply& reply, const ReportQuestion& question) {
  Json json = {{"answers", Json::array()}};
  for (const PageAnswer& answer : reply.answers) {
    Json& entry = json["answers"].emplace_back(Json::object());
    set_page_text(entry, "text", answer.text);
    if (answer.group && answer.group != answer.text) set_page_text(entry, "group", *answer.group);
    if (answer.outcome) entry["outcome"] = kOutcomeNames.at(static_cast<std::size_t>(*answer.outcome));
    if (answer.count > 1) entry["count"] = answer.count;
  }
  if (reply.choice_scores && reply.choice_scores->probabilities.size() == question.choices.size()) {
    const std::vector<double>& probabilities = reply.choice_scores->probabilities;
    std::vector<std::size_t> order = likeliest_first(probabilities);
    order.resize(std::min(order.size(), kLikeliestShown));
    for (const std::size_t choice : order) json["likeliest"].push_back({choice, four_places(probabilities[choice])});
    if (reply.choice_scores->mass < kLowChoicesMass) json["lowMass"] = four_places(reply.choice_scores->mass);
  }
  return json;
}

Json page_row_json(const PageRow& row, std::size_t number, const std::vector<ReportQuestion>& questions) {
  Json json = {{"n", number}, {"replies", Json::array()}};
  set_page_text(json, "id", row.id);
  if (!row.tags.empty()) json["tags"] = row.tags;
  set_page_text(json, "prompt", row.prompt);
  set_page_text(json, "expected", row.expected);
  set_page_text(json, "scorer", row.scorer);
  for (std::size_t i = 0; i < row.replies.size(); ++i) {
    json["replies"].push_back(page_reply_json(row.replies[i], questions.at(i)));
  }
  return json;
}

// The rest of a path would tell of the author's machine, and a URL's query may hold a signature.
std::string_view page_title(std::string_view source) {
  if (source.find("://") != std::string_view::npos) source = source.substr(0, source.find('?'));
  source = ascii::trim(source, "/");
  return source.substr(source.rfind('/') + 1);
}

// Among rows of one urgency, the lowest comes first.
double rank_by_certainty(const PageRow& row) {
  double least = 1;
  for (const PageReply& reply : row.replies) {
    if (reply.choice_scores) least = std::min(least, certainty_of(*reply.choice_scores));
  }
  return row.is_mistake ? -least : least;
}

Json page_overview_json(const ReportHeading& heading, const PageOverview& overview) {
  Json json = {{"kind", overview.kind}, {"noun", overview.noun}, {"notes", overview.notes}};
  json["title"] = page_title(heading.source);
  json["assumed"] = overview.assumed;
  for (const auto& [prompt, choices] : heading.questions) {
    json["questions"].push_back({{"prompt", clip_text(prompt, kMaxReportTextBytes)}, {"choices", choices}});
  }
  json["settings"] = json["figures"] = json["charts"] = Json::array();
  for (const auto& [name, value] : heading.settings) {
    if (!value.empty()) json["settings"].push_back({{"name", name}, {"value", clip_text(value, kMaxReportTextBytes)}});
  }
  for (const PageFigure& figure : overview.figures) {
    json["figures"].push_back({{"name", figure.name}, {"value", figure.value}, {"detail", figure.detail}});
  }
  for (const PageChart& chart : overview.charts) {
    Json bars = Json::array();
    for (const PageBar& bar : chart.bars) {
      bars.push_back({{"name", bar.name},
                      {"value", bar.rate.value},
                      {"low", bar.rate.low},
                      {"high", bar.rate.high},
                      {"count", bar.count},
                      {"facet", bar.filters ? chart.facet : ""}});
    }
    if (bars.empty()) continue;
    json["charts"].push_back({{"title", chart.title}, {"caption", chart.caption}, {"bars", bars}});
    set_page_text(json["charts"].back(), "prompt", chart.prompt);
  }
  const PageMatrix& matrix = overview.matrix;
  json["matrix"] = {{"expected", matrix.expected}, {"answered", matrix.answered}, {"counts", matrix.counts}};
  return json;
}

// In base64. Empty for an item without a picture, or with a broken one.
std::string page_thumbnail(const ThumbnailSource& source, std::uint64_t key, int side) {
  try {
    std::optional<Image> image = source(key);
    if (!image || image->pixels.empty()) return {};
    const Size size = fit_within(image->size, side);
    const Image small = resize(std::move(*image), size, Filter::bilinear);
    return to_base64(encode_jpeg(small, kThumbnailQuality));
  } catch (const Error&) {
    return {};
  }
}

std::string page_policy() {
  const auto hash_of = [](std::string_view text) { return to_base64(Hasher().add(as_bytes(text)).fingerprint()); };
  return fmt::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; "
      "form-action 'none'; require-trusted-types-for 'script'",
      hash_of(kReportJs), hash_of(kReportCss));
}

// Copies `rest` up to the placeholder, and advances `rest` past it.
void copy_until(std::string_view& rest, std::string_view placeholder, std::string& page) {
  const std::size_t at = rest.find(placeholder);
  page += rest.substr(0, at);
  rest.remove_prefix(at + placeholder.size());
}

}  // namespace

void ReportWriter::add(const PageRow& row) {
  const std::size_t number = rows_++;
  const Rank rank{-row.urgency, rank_by_certainty(row), number};
  if (first_dropped_ && rank > *first_dropped_) return;

  kept_.push_back({rank, row.key, script_safe_json(page_row_json(row, number, heading_.questions))});
  bytes_ += kept_.back().json.size();
  std::ranges::push_heap(kept_, {}, &Kept::rank);
  while (kept_.size() > kMaxReportRows || bytes_ > kMaxReportRowBytes) {
    std::ranges::pop_heap(kept_, {}, &Kept::rank);
    first_dropped_ = kept_.back().rank;
    bytes_ -= kept_.back().json.size();
    kept_.pop_back();
  }
}

void ReportWriter::write(const std::filesystem::path& path, const PageOverview& overview,
                         const ThumbnailSource& thumbnails, const std::stop_token& stop) {
  std::ranges::sort(kept_, {}, &Kept::rank);
  Json head = page_overview_json(heading_, overview);
  head["total"] = rows_;

  std::vector<std::string> pictures;
  std::size_t picture_bytes = 0;
  std::size_t made = 0;
  const auto deadline = std::chrono::steady_clock::now() + kMaxThumbnailTime;
  while (thumbnails && made < kMaxThumbnails && pictures.size() < std::min(kept_.size(), kMaxThumbnailTries) &&
         !stop.stop_requested() && std::chrono::steady_clock::now() < deadline) {
    const int side = picture_bytes < kLargeThumbnailBytes ? kMaxThumbnailSide : kSmallThumbnailSide;
    std::string picture = page_thumbnail(thumbnails, kept_[pictures.size()].key, side);
    picture_bytes += picture.size();
    if (picture_bytes > kMaxThumbnailBytes) break;
    if (!picture.empty()) ++made;
    pictures.push_back(std::move(picture));
  }
  head["thumbnails"] = std::move(pictures);

  std::string page;
  page.reserve(bytes_ + kept_.size() + picture_bytes + kMiB);
  std::string_view rest = kReportHtml;
  copy_until(rest, "{{policy}}", page);
  page += page_policy();
  copy_until(rest, "{{style}}", page);
  page += kReportCss;
  copy_until(rest, "{{overview}}", page);
  page += script_safe_json(head);
  copy_until(rest, "{{rows}}", page);
  for (const Kept& row : std::exchange(kept_, {})) page.append(page.back() == '[' ? "" : ",").append(row.json);
  copy_until(rest, "{{script}}", page);
  page.append(kReportJs).append(rest);
  write_file(path, as_bytes(page));
}

double certainty_of(const ChoiceScores& choice_scores) {
  double most = 0;
  for (const double probability : choice_scores.probabilities) most = std::max(most, probability);
  return most;
}

std::vector<std::size_t> likeliest_first(const std::vector<double>& probabilities) {
  std::vector<std::size_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t choice) { return probabilities[choice]; });
  return order;
}

std::size_t certainty_band(const ChoiceScores& choice_scores) {
  return std::min(kCertaintyBands - 1, static_cast<std::size_t>(certainty_of(choice_scores) * kCertaintyBands));
}

std::string certainty_band_name(std::size_t band) {
  return fmt::format("{}% to {}%", 100 * band / kCertaintyBands, 100 * (band + 1) / kCertaintyBands);
}

std::string low_mass_note(std::size_t answers, bool are_choices_named) {
  return fmt::format("For {} of the answers, the choices hold under {:.0f}% of the probability mass; {}.",
                     with_commas(answers), 100 * kLowChoicesMass, low_mass_advice(are_choices_named));
}

}  // namespace ommat
