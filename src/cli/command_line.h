#pragma once

namespace ommat {

// The whole of the `ommat` command. Returns its exit code.
int run_command_line(int argc, char** argv);

}  // namespace ommat
