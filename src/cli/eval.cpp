#include "cli/commands.h"

namespace ommat {

Command add_eval(CLI::App&) { return {}; }

}  // namespace ommat
