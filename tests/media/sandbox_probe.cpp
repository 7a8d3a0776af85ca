// sandbox_probe FILE: enters the PDF renderer's sandbox, and prints which of these calls still work.
#include <sys/socket.h>

#include <cstdio>
#include <cstdlib>

#include "media/document/renderer/sandbox.h"

int main(int argc, char** argv) {
  constexpr std::size_t kMemory = std::size_t{64} << 20;
  if (argc != 2) return 2;
  const int inherited = open(argv[1], O_RDONLY);
  if (inherited < 0 || !ommat::renderer::enter_sandbox(kMemory)) return 2;
  const auto report = [](const char* name, bool works) {
    if (works) std::puts(name);
  };
  const auto can_map = [](std::size_t bytes, int sharing) {
    return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  };
  char byte = 0;
  report("inherited", read(inherited, &byte, 1) >= 0);
  report("read", open(argv[1], O_RDONLY) >= 0);
  report("write", open(argv[1], O_WRONLY) >= 0);
  report("remove", unlink(argv[1]) == 0);
  report("socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0);
  report("signal", kill(getpid(), 0) == 0);
  report("fork", fork() >= 0);
  report("some memory", can_map(kMemory / 4, MAP_PRIVATE));
  report("much memory", can_map(kMemory, MAP_PRIVATE) || can_map(kMemory, MAP_SHARED));
  return 0;
}
