#include "embeddings/job.h"

#include "base/json.h"
#include "base/option.h"
#include "embeddings/stored_vector.h"
#include "reports/notices.h"
#include "sources/id_columns.h"

namespace ommat {

Job::Layout EmbeddingJob::layout() const {
  return {.kind = kEmbedJournalKind,
          .subfolder = kEmbeddingsFolder,
          .outputs = {kEmbeddingsFile},
          .source_name = source_.name(),
          .reads_runs = source_.kind() == Source::Kind::frames};
}

void EmbeddingJob::check_output(const std::filesystem::path& out) const {
  for (const std::filesystem::path& target : {out, out / kEmbeddingsFolder, out / kEmbeddingsFile}) {
    source_.check_output(target);
  }
}

std::vector<std::string> EmbeddingJob::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  if (!options_.scan) return source_.scan({}, visit, stop);
  options_.scan(visit);
  return {};
}

void EmbeddingJob::agree(Journal& journal, bool is_shared) const {
  Settings settings = model_;
  settings.merge(source_.settings());
  settings.erase(option::kDetail.flag);  // an embedder sees every picture at one size
  journal.agree(settings, is_shared);
}

// The runner sees an item as one request, whose answer is the vector's bytes.
void EmbeddingJob::run(Journal& journal, const JobPlan& plan, const std::stop_token& stop) {
  Embedder& embedder = options_.embedder();
  const auto ask = [this](const JobItem& item, const std::stop_token& item_stop) {
    std::vector<Part> media = source_.media(item, item_stop);
    if (media.empty()) throw bad_input("{}: has no picture or video to embed", item.id);
    return std::vector<Request>{{.messages = {{"user", std::move(media)}}}};
  };
  const auto submit = [&embedder](const Request& request, const EventSink& sink, const std::stop_token& item_stop) {
    const Embedding vector = mean_embedding(embedder.embed(request.messages.front().parts, request.lane, item_stop));
    sink(Delta{.text = vector_as_result(vector)});
    sink(Finished{});
  };
  const auto conclude = [](const JobItem&, const std::vector<Answer>& answers) {
    return answers.front().choices.front().text;
  };
  run_job(journal, reading_from(source_, {.ask = ask, .conclude = conclude}), submit, plan.run, stop);
}

void EmbeddingJob::write_outputs(const Journal& journal, const std::filesystem::path& out, const std::stop_token&) {
  const std::size_t dimension = stored_dimension(journal);
  const IdColumns ids(source_);
  std::vector<OutputColumn> columns = ids.columns();
  columns.push_back({.name = "embedding", .type = OutputColumn::Type::vector, .size = dimension});
  columns.push_back({"error"});
  const std::unique_ptr<RowWriter> writer =
      open_parquet_writer(out / kEmbeddingsFile, std::move(columns), journal.counts().pending(),
                          {{"ommat.settings", to_text(Json(journal.settings()))}});
  journal.for_each_result([&](const JobItem& item, const ItemResult& result) {
    OutputRow row = ids.row(item);
    row.push_back(result.error ? OutputCell() : OutputCell(stored_vector(result, dimension)));
    row.push_back(cell_or_null(result.error));
    writer->add(row);
    if (!first_error_) first_error_ = result.error;
  });
  writer->finish();
  notices_ = notice_lines(journal);
}

}  // namespace ommat
