#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "backends/open_embedder.h"
#include "base/notice.h"
#include "python/media_input.h"

namespace ommat {
namespace {

class OpenEmbedder {
 public:
  explicit OpenEmbedder(const ModelOptions& model) {
    run_in_python([&](const std::stop_token& stop) { embedder_.reset(open_embedder(model, stop)); });
  }

  [[nodiscard]] Embedder& embedder() const {
    if (Embedder* embedder = embedder_.get()) return *embedder;
    throw bad_input("this Embedder was opened before a fork, which its threads did not survive; open it in the worker");
  }

  // The vectors' bytes, row after row, and the notices.
  [[nodiscard]] nb::tuple embed(const std::vector<GivenPart>& given) const {
    const std::vector<PartInput> inputs = inputs_of(given);
    std::vector<float> values;
    Notices notices;
    run_in_python([&](const std::stop_token& stop) {
      NoticeCollector collector;
      for (const Embedding& vector : embedder().embed(open_parts(inputs, {}, stop), Lane::interactive, stop)) {
        values.insert(values.end(), vector.begin(), vector.end());
      }
      notices = collector.take();
    });
    return nb::make_tuple(nb::bytes(values.data(), values.size() * sizeof(float)),
                          std::vector<std::string>(notices.begin(), notices.end()));
  }

 private:
  ProcessOwned<Embedder> embedder_;
};

}  // namespace

void bind_embed(nb::module_& module) {
  module.attr("MAX_EMBEDDING_INPUTS") = kMaxEmbeddingInputs;
  nb::class_<OpenEmbedder>(module, "OpenEmbedder")
      .def(nb::init<const ModelOptions&>())
      .def("name", [](const OpenEmbedder& open) { return python_text(open.embedder().model_name()); })
      .def("dimension", [](const OpenEmbedder& open) { return open.embedder().dimension(); })
      .def("embed", &OpenEmbedder::embed);
}

}  // namespace ommat
