#include "cli/commands.h"

namespace ommat {

Command add_label(CLI::App&) { return {}; }

}  // namespace ommat
