#include "cli/commands.h"

namespace ommat {

Command add_stream(CLI::App&) { return {}; }

}  // namespace ommat
