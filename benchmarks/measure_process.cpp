// Runs a command, then prints its seconds and its peak resident MiB. A child's peak starts at its parent's size, so a
// parent as large as Python would spoil the figure.
#include <fmt/base.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

int main(int argc, char** argv) {
  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  int status = 0;
  rusage usage{};
  if (argc < 2 || posix_spawn(&child, argv[1], nullptr, nullptr, argv + 1, environ) != 0) return 2;
  if (wait4(child, &status, 0, &usage) != child || status != 0) return 1;
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  fmt::println("{} {}", seconds.count(), static_cast<double>(usage.ru_maxrss) / 1024);
}
