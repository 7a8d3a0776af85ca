#include "cli/commands.h"

namespace ommat {

Command add_check(CLI::App&) { return {}; }

}  // namespace ommat
