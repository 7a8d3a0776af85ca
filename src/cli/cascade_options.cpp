#include "cli/cascade_options.h"

#include <algorithm>
#include <utility>

#include "terminal/terminal.h"

namespace ommat {

void add_cascade_options(CLI::App& command, CascadeOptions& options) {
  command.add_flag("--cascade", options.asks_model,
                   "Embed every item, ask the model about a few, and learn the other answers from those");
  const auto set_limit = [&options](const std::string& given) { options.ask = QuestionLimit::parse(given); };
  command
      .add_option_function<std::string>("--ask", set_limit,
                                        "With --cascade: the most questions (default: 15%, from 30 to 300)")
      ->type_name("N|N%");
  add_number(command, "--agreement", options.agreement, kLeastAgreement, kMostAgreement,
             "With --cascade: ask until an audit shows this agreement with the model, such as 0.95");
  command.add_option("--examples", options.examples, "Learn the choices from these class folders or this table")
      ->type_name("CASES");
  command
      .add_option("--embedder", options.embedder,
                  fmt::format("The embedding model of --cascade and --examples (default: {})", kDefaultEmbedder))
      ->type_name("NAME_OR_FOLDER");
}

std::unique_ptr<Cascade> open_cascade(CascadeOptions options, const ModelOptions& model, const AskOptions& ask,
                                      Request& request, const std::stop_token& stop) {
  options.seed = ask.seed;
  const auto open = [stop](const ModelOptions& embedder) { return open_embedding_model(embedder, stop); };
  std::unique_ptr<Cascade> cascade = Cascade::open(options, model, request, open, stop);
  if (cascade) std::ranges::for_each(cascade->notes(), print_note);
  return cascade;
}

}  // namespace ommat
