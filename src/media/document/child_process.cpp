#include "media/document/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/error.h"
#include "base/fork.h"
#include "base/variables.h"

namespace ommat {
namespace {

std::vector<char*> as_c_list(std::vector<std::string>& texts) {
  std::vector<char*> list;
  list.reserve(texts.size() + 1);
  for (std::string& text : texts) list.push_back(text.data());
  list.push_back(nullptr);
  return list;
}

// Returns an errno, or 0.
int spawn_with_input(pid_t& id, char* const* arguments, char* const* environment, int input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  const int code = posix_spawn(&id, arguments[0], &actions, &attributes, arguments, environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return code;
}

std::optional<std::size_t> bytes_moved(ssize_t count) {
  if (count > 0) return static_cast<std::size_t>(count);
  return count < 0 && (errno == EINTR || errno == EAGAIN) ? std::optional<std::size_t>(0) : std::nullopt;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> arguments) {
  std::vector<std::string> environment;
  if (const auto folders = first_variable({"LD_LIBRARY_PATH"})) environment.push_back("LD_LIBRARY_PATH=" + *folders);
  const std::vector<char*> c_arguments = as_c_list(arguments);
  const std::vector<char*> c_environment = as_c_list(environment);

  const ForkDelay delay(ForkDelay::MayBlock{});  // a fork's copy of the child's end would hide the child's death
  std::array<int, 2> ends{};
  int code = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (code == 0) {
    socket_ = ends[0];
    code = spawn_with_input(id_, c_arguments.data(), c_environment.data(), ends[1]);
    close(ends[1]);
    if (code != 0) close(socket_);
  }
  if (code != 0) throw failure("{}: cannot be started: {}", arguments[0], std::generic_category().message(code));
}

ChildProcess::~ChildProcess() {
  // If the host program has collected the child itself, the id may be another process's by now.
  if (waitpid(id_, nullptr, WNOHANG) == 0) {
    kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  close(socket_);
}

bool ChildProcess::is_ready(short event, std::chrono::milliseconds wait) const {
  pollfd wanted{.fd = socket_, .events = event};
  return poll(&wanted, 1, static_cast<int>(wait.count())) > 0;
}

std::optional<std::size_t> ChildProcess::send(ByteView bytes, std::chrono::milliseconds wait) const {
  if (!is_ready(POLLOUT, wait)) return 0;
  return bytes_moved(::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

std::optional<std::size_t> ChildProcess::receive(std::span<std::uint8_t> into, std::chrono::milliseconds wait) const {
  if (!is_ready(POLLIN, wait)) return 0;
  return bytes_moved(recv(socket_, into.data(), into.size(), MSG_DONTWAIT));
}

}  // namespace ommat
