#include "cli/commands.h"

namespace ommat {

Command add_plan(CLI::App&) { return {}; }

}  // namespace ommat
