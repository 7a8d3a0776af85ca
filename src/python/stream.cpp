#include "stream/stream.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "base/json.h"
#include "python/binding.h"
#include "storage/store.h"

namespace ommat {
namespace {

nb::dlpack::dtype array_type(Dtype dtype) {
  switch (dtype) {
    case Dtype::boolean:
      return nb::dtype<bool>();
    case Dtype::uint8:
      return nb::dtype<std::uint8_t>();
    case Dtype::int64:
      return nb::dtype<std::int64_t>();
    default:
      return nb::dtype<float>();
  }
}

// The array takes the field's memory over.
nb::object python_array(ItemField& field) {
  const std::vector<std::size_t> shape(field.shape.begin(), field.shape.end());
  const nb::capsule owner(field.numbers.get(), [](void* data) noexcept { delete[] static_cast<std::uint8_t*>(data); });
  return nb::ndarray<nb::numpy>(field.numbers.release(), shape.size(), shape.data(), owner, nullptr,
                                array_type(field.dtype))
      .cast();
}

nb::object python_string(Dtype dtype, const std::string& value) {
  if (dtype == Dtype::binary) return nb::bytes(value.data(), value.size());
  if (dtype == Dtype::json) return nb::module_::import_("json").attr("loads")(python_text(value));
  return python_text(value);
}

nb::dict python_item(Item item) {
  nb::dict values;
  for (ItemField& field : item.fields) {
    const nb::str name = python_text(field.name);
    if (!is_string(field.dtype)) {
      values[name] = python_array(field);
    } else if (field.shape.empty()) {
      values[name] = python_string(field.dtype, field.strings.at(0));
    } else {
      nb::list steps;
      for (const std::string& value : field.strings) steps.append(python_string(field.dtype, value));
      values[name] = steps;
    }
  }
  return values;
}

StreamShare given_share(const nb::kwargs& given) {
  StreamShare share;
  take(given, "rank", share.rank);
  take(given, "world_size", share.layout.ranks);
  take(given, "worker", share.worker);
  take(given, "workers", share.layout.workers);
  if (is_given_as(given, "even", "pad")) share.layout.even = Even::pad;
  if (is_given_as(given, "even", "drop")) share.layout.even = Even::drop;
  return share;
}

std::unique_ptr<FrameStream> open_frame_stream(const nb::bytes& source, const nb::kwargs& given) {
  StreamOptions options;
  take(given, "cameras", options.selection.cameras);
  take(given, "episodes", options.selection.episodes);
  take(given, "delta_timestamps", options.item.delta_timestamps);
  if (given.contains("resize")) {
    const auto [height, width] = nb::cast<std::pair<int, int>>(given["resize"]);
    options.item.resize = Size{width, height};
  }
  if (is_given_as(given, "coverage", "sampled")) options.coverage = Coverage::sampled;
  take(given, "shuffle", options.order.shuffle);
  take(given, "seed", options.order.seed);
  take(given, "pool_size", options.pool_size);
  options.share = given_share(given);
  take(given, "prefetch_episodes", options.prefetch_episodes);
  take(given, "range_subranges", options.subranges);
  take(given, "fetch_workers", options.fetch_workers);
  take(given, "threads", options.threads);
  take(given, "cache_memory", options.cache_bytes);
  take(given, "decode_memory", options.decode_bytes);

  const std::string location = string_of(source);
  std::unique_ptr<FrameStream> stream;
  run_in_python([&](const std::stop_token& stop) { stream = std::make_unique<FrameStream>(location, options, stop); });
  return stream;
}

std::optional<nb::dict> next_in_stream(FrameStream& stream) {
  std::optional<Item> item;
  wait_in_python([&] {
    item = stream.next(kSignalInterval);
    return item || stream.is_finished();
  });
  if (!item) return std::nullopt;
  return python_item(std::move(*item));
}

nb::dict read_from_stream(FrameStream& stream, std::int64_t index) {
  Item item;
  if (is_remote(stream.location())) {
    run_in_python([&](const std::stop_token& stop) { item = stream.read(index, stop); });
  } else {
    // A local read is quick, and on this thread the decoder stays open from one read to the next.
    without_gil([&] { item = stream.read(index); });
  }
  return python_item(std::move(item));
}

nb::str stats_of_stream(FrameStream& stream) {
  std::string text;
  run_in_python([&](const std::stop_token& stop) { text = stream.stats_json(stop); });
  return python_text(text);
}

nb::dict describe_stream(const FrameStream& stream) {
  const Dataset& dataset = stream.dataset();
  nb::list cameras;
  for (const Camera& camera : dataset.cameras()) cameras.append(python_text(camera.key));
  nb::dict about;
  about["location"] = nb::bytes(stream.location().data(), stream.location().size());
  about["fps"] = dataset.fps();
  about["features"] = python_text(dataset.features_json());
  about["cameras"] = cameras;
  about["frames"] = dataset.frames();
  about["episodes"] = dataset.episodes().size();
  return about;
}

}  // namespace

void bind_stream(nb::module_& module) {
  module.attr("MAX_POOL_SIZE") = kMaxPoolSize;
  module.attr("MAX_SPANS") = kMaxSpans;
  module.attr("MAX_STREAM_THREADS") = kMaxStreamThreads;
  module.attr("MAX_SUBRANGES") = kMaxSubranges;
  module.attr("MAX_RESIZE_SIDE") = kMaxResizeSide;
  module.def("parse_episode_list", [](const std::string& text) { return parse_episode_list(text); });
  module.def("open_stream", open_frame_stream);
  nb::class_<FrameStream>(module, "Stream")
      .def("describe", describe_stream)
      .def("stats", stats_of_stream)
      .def("epoch", &FrameStream::epoch)
      .def("rank_size", &FrameStream::rank_size)
      .def("start", [](FrameStream& stream, std::uint64_t epoch) { without_gil([&] { stream.start(epoch); }); })
      .def("set_share", [](FrameStream& stream, const nb::kwargs& given) { stream.set_share(given_share(given)); })
      .def("next", next_in_stream)
      .def("pause", [](FrameStream& stream) { without_gil([&] { stream.pause(); }); })
      .def("read", read_from_stream)
      .def("checkpoint", [](const FrameStream& stream) { return python_text(stream.checkpoint()); })
      .def("resume",
           [](FrameStream& stream, const std::vector<std::string>& checkpoints) {
             run_in_python([&](const std::stop_token& stop) { stream.resume(checkpoints, stop); });
           })
      .def("report", [](const FrameStream& stream) { return to_text(report_json(stream.report())); });
}

}  // namespace ommat
