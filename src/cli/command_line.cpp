#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <array>
#include <csignal>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/interrupt.h"
#include "cli/usage_error.h"
#include "kernels/cpu.h"
#include "media/video/video.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

int parse_and_run(int argc, char** argv) {
  const std::stop_token stop = stop_on_interrupt();
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes is then a failed write, like a full disk
  claim_ffmpeg_for_process();
  CLI::App app("Runs vision-language models on ordinary CPUs.", "ommat");
  app.get_formatter()->enable_footer_formatting(false);  // wrapping would break the examples
  app.set_version_flag("--version", "ommat " OMMAT_VERSION);
  app.require_subcommand(0, 1);
  const std::array commands = {add_generate(app), add_serve(app),     add_label(app),      add_eval(app),
                               add_embed(app),    add_search(app),    add_duplicates(app), add_review(app),
                               add_export(app),   add_check(app),     add_stream(app),     add_plan(app),
                               add_doctor(app),   add_completion(app)};
  app.footer(
      "Examples:\n  ommat generate --image photo.jpg \"What is this?\"\n"
      "  ommat label photos/ --prompt \"Which garment is this?\" --choices dress,pants,shirt --out labels/\n"
      "  ommat serve\n\nEach command has its own --help.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw usage_error(app, error);
  }

  // A wrong name stops every command before its work. With none, AMX is tested only once a model needs it.
  if (std::getenv("OMMAT_KERNELS") != nullptr) kernels_in_use();
  for (const Command& command : commands) {
    if (command.parser->parsed()) return command.run(stop);
  }
  throw bad_input("no command given\n\n{}", app.help());
}

}  // namespace

int run_command_line(int argc, char** argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const std::exception& thrown) {
    const Error error = as_error(thrown);
    print_note(error.what());
    return exit_code(error.fault());
  }
}

}  // namespace ommat
