#include "storage/credential_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <limits>
#include <system_error>
#include <thread>

#include "base/json.h"
#include "base/units.h"
#include "storage/fifo_cache.h"

namespace ommat::s3 {
namespace {

constexpr std::size_t kMaxProgramOutputBytes = 64 * kKiB;
constexpr std::chrono::seconds kProgramTimeout{120};  // it may ask its user for a code
constexpr std::chrono::milliseconds kProgramPoll{20};
constexpr std::time_t kRenewEarlySeconds = 60;

struct ProgramKeys {
  S3Signer signer;
  std::time_t expires = 0;

  [[nodiscard]] bool is_fresh() const { return expires - kRenewEarlySeconds > std::time(nullptr); }
};

// Never destroyed, since threads may still use it while the process exits.
FifoCache<ProgramKeys>& program_keys = *new FifoCache<ProgramKeys>;

// One thread at a time runs a program. This is no mutex, since a forked child would find that locked for good.
class ProgramTurn {
 public:
  explicit ProgramTurn(const std::stop_token& stop) {
    while (holder.exchange(getpid()) == getpid()) {
      if (stop.stop_requested()) throw cancelled();
      std::this_thread::sleep_for(kProgramPoll);
    }
  }
  ProgramTurn(const ProgramTurn&) = delete;
  ProgramTurn& operator=(const ProgramTurn&) = delete;
  ~ProgramTurn() { holder = 0; }

 private:
  static inline std::atomic<pid_t> holder = 0;
};

// A shell command whose standard output is ours to read. It is killed if it is not waited for.
class Program {
 public:
  explicit Program(std::string command) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw cannot_start(errno);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);  // our threads block Ctrl-C
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    const std::array<char*, 4> words = {shell.data(), flag.data(), command.data(), nullptr};
    const int error = posix_spawn(&process_, shell.c_str(), &actions, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    output_ = ends[0];
    if (error == 0) return;
    close(output_);
    throw cannot_start(error);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    close(output_);
    if (process_ == 0) return;
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }

  // Throws unless it ends well, and within the limits.
  std::string output(const std::stop_token& stop) {
    std::string text;
    int status = 0;
    const auto deadline = std::chrono::steady_clock::now() + kProgramTimeout;
    while (process_ != 0) {
      if (stop.stop_requested()) throw cancelled();
      if (std::chrono::steady_clock::now() > deadline) throw failure("ran for over {} s", kProgramTimeout.count());
      std::this_thread::sleep_for(kProgramPoll);
      if (waitpid(process_, &status, WNOHANG) != 0) process_ = 0;
      read_into(text);
    }
    if (WIFSIGNALED(status)) throw failure("was ended by signal {}", WTERMSIG(status));
    constexpr int kNotFound = 127;
    if (WEXITSTATUS(status) == kNotFound) throw failure("is not installed");
    if (WEXITSTATUS(status) != 0) throw failure("failed with exit code {}", WEXITSTATUS(status));
    return text;
  }

 private:
  static Error cannot_start(int code) { return failure("cannot start ({})", std::generic_category().message(code)); }

  // Only what is there, since a program may leave a daemon behind that keeps the pipe open.
  void read_into(std::string& text) const {
    std::array<char, 4 * kKiB> buffer{};
    for (pollfd ready{.fd = output_, .events = POLLIN, .revents = 0}; poll(&ready, 1, 0) > 0;) {
      const ssize_t count = read(output_, buffer.data(), buffer.size());
      if (count <= 0) return;
      text.append(buffer.data(), static_cast<std::size_t>(count));
      if (text.size() > kMaxProgramOutputBytes) throw failure("printed over {}", format_size(kMaxProgramOutputBytes));
    }
  }

  pid_t process_ = 0;
  int output_ = -1;
};

// As in 2026-01-31T12:00:00.5+01:00. Without a zone it is UTC.
std::time_t time_of_expiry(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) throw failure("printed an Expiration that is no ISO 8601 time");
  const std::size_t zone = std::string_view(rest).find_first_of("+-");
  if (zone != std::string_view::npos) strptime(rest + zone, "%z", &parts);
  const std::time_t offset = parts.tm_gmtoff;
  return timegm(&parts) - offset;
}

// No error quotes the output, which may hold a secret.
ProgramKeys keys_in(const std::string& output) {
  const Json json = json_or_discarded(output);
  ProgramKeys keys{{"", text_at(json, "AccessKeyId"), text_at(json, "SecretAccessKey"), text_at(json, "SessionToken")}};
  if (keys.signer.key_id.empty() || keys.signer.secret.empty() || json_at(json, "Version") != 1) {
    throw failure("printed no JSON with Version 1, AccessKeyId and SecretAccessKey");
  }
  const std::string expiry = text_at(json, "Expiration");
  keys.expires = expiry.empty() ? std::numeric_limits<std::time_t>::max() : time_of_expiry(expiry);
  return keys;
}

}  // namespace

S3Signer keys_from_process(const std::string& command, const std::string& what, const std::string& advice,
                           const std::stop_token& stop) {
  if (const ProgramKeys known = program_keys.get(command); known.is_fresh()) return known.signer;
  const ProgramTurn turn(stop);
  if (const ProgramKeys known = program_keys.get(command); known.is_fresh()) return known.signer;
  try {
    const ProgramKeys keys = keys_in(Program(command).output(stop));
    program_keys.put(command, keys);
    return keys.signer;
  } catch (const Error& error) {
    if (error.fault() == Fault::cancelled) throw;
    throw bad_input("{} {}; {}", what, error.what(), advice);
  }
}

}  // namespace ommat::s3
