#pragma once

#include <functional>
#include <stop_token>

namespace CLI {
class App;
}

namespace ommat {

// A subcommand: its parser, and what runs once that has parsed. `run` returns the exit code, or throws.
struct Command {
  const CLI::App* parser = nullptr;
  std::function<int(const std::stop_token&)> run;
};

Command add_generate(CLI::App& app);
Command add_serve(CLI::App& app);
Command add_label(CLI::App& app);
Command add_eval(CLI::App& app);
Command add_search(CLI::App& app);
Command add_duplicates(CLI::App& app);
Command add_review(CLI::App& app);
Command add_export(CLI::App& app);
Command add_embed(CLI::App& app);
Command add_check(CLI::App& app);
Command add_stream(CLI::App& app);
Command add_plan(CLI::App& app);
Command add_doctor(CLI::App& app);
Command add_completion(CLI::App& app);

}  // namespace ommat
