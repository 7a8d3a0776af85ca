#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "admission/decode_cache.h"
#include "admission/memory_budget.h"
#include "server/openai/routing.h"

namespace ommat {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr std::array kLanes = {"interactive", "bulk"};
constexpr std::array kOutcomes = {"completed", "cancelled", "failed"};

const char* route_of(std::string_view path) {
  for (const char* route : {"/", "/health", "/metrics", "/v1/models", "/v1/chat/completions", "/v1/responses",
                            "/v1/messages/count_tokens", "/v1/messages", "/v1/embeddings"}) {
    if (path.starts_with("/v1") ? openai::is_under(path, route) : path == route) return route;
  }
  return "other";
}

std::uint64_t resident_bytes() {
  std::uint64_t size = 0;
  std::uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

class Latency {
 public:
  Latency(prometheus::Registry& registry, const char* name, const char* help) {
    const Histogram::BucketBoundaries seconds = {.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 25, 60, 150, 600};
    Family<Histogram>& family = prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
    for (std::size_t i = 0; i < kLanes.size(); ++i) lanes_[i] = &family.Add({{"lane", kLanes[i]}}, seconds);
  }

  void observe(Lane lane, Duration duration) { lanes_[static_cast<std::size_t>(lane)]->Observe(seconds_in(duration)); }

 private:
  std::array<Histogram*, kLanes.size()> lanes_{};
};

prometheus::ClientMetric sample(std::uint64_t value, std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric metric;
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  return metric;
}

void add_snapshot(std::vector<MetricFamily>& all, const Metrics::Snapshot& now) {
  const auto add = [&](std::string_view name, const char* help, std::uint64_t value) {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    all.push_back({std::string(name), help, type, {sample(value)}});
  };
  const auto add_lanes = [&](const char* name, const char* help, const BackendStats::Lanes& lanes) {
    all.push_back({name,
                   help,
                   MetricType::Gauge,
                   {sample(lanes.interactive, {{"lane", kLanes[0]}}), sample(lanes.bulk, {{"lane", kLanes[1]}})}});
  };
  add_lanes("ommat_queue_depth", "Requests waiting for the engine or an upstream", now.backend.waiting);
  add_lanes("ommat_running_requests", "Requests being answered", now.backend.running);
  add("ommat_requests_in_flight", "Generations at any stage, from download to last token", now.in_flight);
  add("ommat_open_connections", "Clients' connections", now.open_connections);
  add("ommat_body_memory_bytes", "Request bodies and downloads that count against body_memory", now.body_bytes);

  const MemoryBudget::Stats media = media_budget().stats();
  add("ommat_media_memory_bytes", "Reserved for media that are being decoded or wait for the model", media.held);
  add("ommat_media_memory_peak_bytes", "The most that was reserved at once", media.peak);
  add("ommat_media_memory_budget_bytes", "The most that may be reserved", media.budget);
  add("ommat_media_memory_waiting_requests", "Requests on a decoding thread that wait for memory", media.waiting);

  const DecodeCache::Stats decoded = decode_cache().stats();
  add("ommat_decode_cache_hits_total", "Pictures and videos found decoded already", decoded.hits);
  add("ommat_decode_cache_decoded_total", "Pictures and videos decoded", decoded.decoded);
  add("ommat_decode_cache_bytes", "Decoded media held for later requests", decoded.bytes);

  const BackendStats::Prefixes& prefixes = now.backend.prefixes;
  add("ommat_prefix_cache_lookups_total", "Lookups in the prefix cache", prefixes.lookups);
  add("ommat_prefix_cache_asked_tokens_total", "Tokens looked up", prefixes.asked);
  add("ommat_prefix_cache_hit_tokens_total", "Tokens found", prefixes.hit);
  add("ommat_prefix_cache_evicted_tokens_total", "Tokens evicted", prefixes.evicted);
  add("ommat_prefix_cache_resident_tokens", "Tokens held", prefixes.resident);
  add("ommat_prefix_cache_pinned_tokens", "Tokens held by pins and running requests", prefixes.pinned);

  const BackendStats::Embeddings& embeddings = now.backend.embeddings;
  add("ommat_embedding_cache_hits_total", "Tiles found in the embedding cache", embeddings.hits);
  add("ommat_embedding_cache_computed_total", "Tiles encoded", embeddings.computed);
  add("ommat_embedding_cache_evicted_total", "Tiles evicted", embeddings.evicted);
  add("ommat_embedding_cache_bytes", "Embeddings held", embeddings.bytes);
  add("process_resident_memory_bytes", "Resident memory", resident_bytes());
}

}  // namespace

struct Metrics::Families {
  Family<Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Family<Counter>& served = counters("ommat_http_requests_total", "HTTP requests; status 499 is a client that left");
  Family<Counter>& refusals = counters("ommat_refusals_total", "Error answers, by their code");
  Family<Counter>& generations = counters("ommat_generations_total", "Admitted requests that have ended");
  Counter& prompt = counters("ommat_prompt_tokens_total", "Prompt tokens, media and cached ones too").Add({});
  Counter& cached = counters("ommat_cached_tokens_total", "Prompt tokens that the prefix cache had").Add({});
  Counter& media = counters("ommat_media_tokens_total", "Prompt tokens that stand for media").Add({});
  Counter& completion = counters("ommat_completion_tokens_total", "Tokens generated").Add({});
  Latency queue{registry, "ommat_queue_seconds", "The wait for the engine or an upstream"};
  Latency first_token{registry, "ommat_first_token_seconds", "From a request's arrival to its first token"};
  Latency whole{registry, "ommat_request_seconds", "From a request's arrival to its completion"};
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  // A series that first appears at 1 hides its first step from rate().
  for (const char* reason : {"invalid_api_key", "rate_limit_exceeded", "queue_full", "context_length_exceeded"}) {
    families_->refusals.Add({{"reason", reason}});
  }
  for (const char* lane : kLanes) {
    for (const char* outcome : kOutcomes) families_->generations.Add({{"lane", lane}, {"outcome", outcome}});
  }
}

Metrics::~Metrics() = default;

void Metrics::count_served(const RequestRecord& served) {
  families_->served.Add({{"route", route_of(served.path)}, {"status", std::to_string(served.status)}}).Increment();
  if (!served.refusal.empty()) families_->refusals.Add({{"reason", served.refusal}}).Increment();
}

void Metrics::count_first_token(Lane lane, Duration waited) { families_->first_token.observe(lane, waited); }

void Metrics::count_completion_tokens(std::size_t tokens) {
  families_->completion.Increment(static_cast<double>(tokens));
}

void Metrics::count_prompt(const Usage& usage) {
  families_->prompt.Increment(static_cast<double>(usage.prompt_tokens));
  families_->cached.Increment(static_cast<double>(usage.cached_tokens));
  families_->media.Increment(static_cast<double>(usage.media_tokens));
}

void Metrics::count_queue_time(Lane lane, Duration waited) { families_->queue.observe(lane, waited); }

void Metrics::count_end(Lane lane, Outcome outcome, Duration took) {
  families_->generations
      .Add(
          {{"lane", kLanes[static_cast<std::size_t>(lane)]}, {"outcome", kOutcomes[static_cast<std::size_t>(outcome)]}})
      .Increment();
  if (outcome == Outcome::completed) families_->whole.observe(lane, took);
}

std::string Metrics::text(const Snapshot& snapshot) const {
  std::vector<MetricFamily> all = families_->registry.Collect();
  add_snapshot(all, snapshot);
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace ommat
