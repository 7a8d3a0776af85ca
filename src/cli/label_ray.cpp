#include "base/json.h"
#include "cli/label.h"

namespace ommat {

void label_on_ray(const LabelCommand& command) {
  Json given = ray_job_arguments(command.job, command.ask.frames, command.model, command.cluster);
  const auto add = [&given](const char* name, const auto& value) {
    if (value) given[name] = *value;
  };
  given["prompt"] = stored_prompts(command.prompts, command.formats);
  for (const LabelExport format : command.exports) given["export"] += format == LabelExport::csv ? "csv" : "jsonl";

  const ModelOptions& model = command.model;
  given["weights"] = model.tuning.weights == WeightBits::four ? "q4" : "q8";
  given["upstream"] = model.upstreams;
  if (!model.upstream_body.empty()) given["upstream_body"] = model.upstream_body;
  add("max_pixels", model.tuning.max_pixels);
  add("kv_memory", model.kv_memory);
  given["no_drafts"] = !model.drafts;

  const AskOptions& ask = command.ask;
  const Request request = ask.make_request();
  given["detail"] = detail_name(ask.detail);
  given["temperature"] = request.sampling.temperature;
  given["top_k"] = request.sampling.top_k;
  given["top_p"] = request.sampling.top_p;
  given["min_p"] = request.sampling.min_p;
  // Through text, since a float's nearest double may lie outside the range.
  given["repetition_penalty"] = from_text(fmt::format("{}", request.sampling.repetition_penalty));
  add("seed", ask.seed);
  if (!request.answer_choices.empty()) given["choices"] = request.answer_choices;
  add("system", ask.system);
  add("schema", request.schema);
  if (command.markdown) given["markdown"] = true;
  add("keep_special_tokens", request.keep_special_tokens);
  add("max_tokens", request.max_tokens);
  add("thinking", request.thinking.enabled);
  add("max_thinking_tokens", request.thinking.max_tokens);
  run_on_ray("label", given);
}

}  // namespace ommat
