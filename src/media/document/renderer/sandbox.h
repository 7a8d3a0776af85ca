#pragma once

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <vector>

// How the renderer gives up what it does not need, before it sees a byte of the document.
namespace ommat::renderer {

// These are newer than the oldest headers that ommat builds with, and have the same numbers on every architecture.
inline constexpr long kCloseRange = 436;
inline constexpr long kLandlockCreateRuleset = 444;
inline constexpr long kLandlockAddRule = 445;
inline constexpr long kLandlockRestrictSelf = 446;

#ifdef __aarch64__
inline constexpr std::uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
inline constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#endif

// The kernel sends its signal whenever the parent's thread ends, so the handler asks whether the whole process has.
inline void end_with_parent(pid_t parent) {
  static pid_t expected = 0;
  expected = parent;
  struct sigaction action{};
  action.sa_handler = [](int) {
    if (getppid() != expected) _exit(0);
  };
  action.sa_flags = SA_RESTART;
  // A service manager tells every process to stop, and the parent may have pages to finish.
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  action.sa_handler(0);
}

inline void close_inherited_files() {
  if (syscall(kCloseRange, 3U, ~0U, 0U) == 0) return;
  constexpr long kMaxClosed = 65'536;
  const long end = std::min(sysconf(_SC_OPEN_MAX), kMaxClosed);
  for (int number = 3; number < end; ++number) close(number);
}

inline bool limit_memory(std::uint64_t bytes) {
  // If the machine runs out all the same, this process is the one to go.
  if (const int score = open("/proc/self/oom_score_adj", O_WRONLY); score >= 0) {
    [[maybe_unused]] const ssize_t written = write(score, "1000", 4);
    close(score);
  }
  prctl(PR_SET_DUMPABLE, 0);  // a core dump would hold the document
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_cur, bytes);
  return setrlimit(RLIMIT_DATA, &limit) == 0;
}

// PDFium looks there for the fonts that a document names without embedding them. False if the kernel lacks Landlock.
inline bool limit_files_to_fonts() {
  struct [[gnu::packed]] PathRule {
    std::uint64_t access;
    std::int32_t folder;
  };
  constexpr std::uint64_t kEveryAccess = (1U << 13) - 1;
  constexpr std::uint64_t kReadFilesAndFolders = 1U << 2 | 1U << 3;
  constexpr int kPathBeneath = 1;
  const auto rules = static_cast<int>(syscall(kLandlockCreateRuleset, &kEveryAccess, sizeof kEveryAccess, 0U));
  if (rules < 0) return false;
  for (const char* folder : {"/usr/share/fonts", "/usr/share/X11/fonts", "/usr/local/share/fonts"}) {
    const PathRule rule{kReadFilesAndFolders, open(folder, O_PATH)};
    if (rule.folder < 0) continue;
    syscall(kLandlockAddRule, rules, kPathBeneath, &rule, 0U);
    close(rule.folder);
  }
  const bool is_limited = syscall(kLandlockRestrictSelf, rules, 0U) == 0;
  close(rules);
  return is_limited;
}

// A seccomp filter under which every call that it was not told of fails.
class CallFilter {
 public:
  CallFilter() {
    load(offsetof(seccomp_data, arch));
    add(BPF_JMP | BPF_JEQ | BPF_K, kArchitecture, 1, 0);
    add(BPF_RET | BPF_K, SECCOMP_RET_KILL);
  }

  // Unless its argument of that place has one of the forbidden bits.
  void allow(std::uint32_t call, std::uint32_t argument = 0, std::uint32_t forbidden = 0) {
    load(offsetof(seccomp_data, nr));
    add(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3);
    load(offsetof(seccomp_data, args) + sizeof(std::uint64_t) * argument);
    add(BPF_JMP | BPF_JSET | BPF_K, forbidden, 1, 0);
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }

  bool install() {
    add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
    const sock_fprog program{static_cast<unsigned short>(steps_.size()), steps_.data()};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  void load(std::size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset)); }
  void add(std::uint16_t code, std::uint32_t value, std::uint8_t skip_if_true = 0, std::uint8_t skip_if_false = 0) {
    steps_.push_back({code, skip_if_true, skip_if_false, value});
  }

  std::vector<sock_filter> steps_;
};

// Leaves the socket to the parent, so much memory, the time, and the system's fonts if they can be singled out.
inline bool enter_sandbox(std::uint64_t memory_bytes) {
  close_inherited_files();
  if (!limit_memory(memory_bytes) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return false;
  CallFilter filter;
  for (const int call : {SYS_read, SYS_write, SYS_close, SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_futex,
                         SYS_getpid, SYS_getppid, SYS_gettid, SYS_clock_gettime, SYS_gettimeofday, SYS_getrandom,
                         SYS_rt_sigreturn, SYS_restart_syscall, SYS_exit_group}) {
    filter.allow(call);
  }
  filter.allow(SYS_mmap, 3, MAP_SHARED | MAP_GROWSDOWN);  // which the limit would not count
  filter.allow(SYS_mprotect, 2, PROT_EXEC);
  if (limit_files_to_fonts()) {
    filter.allow(SYS_openat, 2, O_ACCMODE | O_CREAT | O_TRUNC | O_PATH);
    for (const int call : {SYS_getdents64, SYS_lseek, SYS_fstat, SYS_newfstatat}) filter.allow(call);
#ifdef SYS_stat
    filter.allow(SYS_stat);
#endif
  }
  return filter.install();
}

}  // namespace ommat::renderer
