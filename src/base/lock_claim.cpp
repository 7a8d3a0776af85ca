#include "base/lock_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <ctime>
#include <fstream>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/descriptor.h"

namespace ommat {
namespace {

constexpr std::chrono::seconds kClaimTouchedEvery{5};
constexpr std::time_t kClaimStaleSeconds = 60;

std::string text_of_small_file(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

// Process ids mean something only within one boot and one namespace.
std::string process_scope() {
  std::error_code unknown;
  const std::string boot(ascii::trim(text_of_small_file("/proc/sys/kernel/random/boot_id")));
  return boot.empty() ? "" : boot + ' ' + std::filesystem::read_symlink("/proc/self/ns/pid", unknown).string();
}

bool is_flock_enough(const std::filesystem::path& locked) {
  const Descriptor again(locked, O_RDONLY);
  if (flock(again.number(), LOCK_SH | LOCK_NB) == 0) return false;
  struct stat status{};
  if (fstat(again.number(), &status) != 0) return true;
  return !locks_only_locally(text_of_small_file("/proc/self/mountinfo"),
                             fmt::format("{}:{}", major(status.st_dev), minor(status.st_dev)));
}

bool is_untouched(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && std::time(nullptr) - status.st_mtime > kClaimStaleSeconds;
}

// A claim holds "PID SCOPE". Opening it first also makes NFS fetch its time anew.
bool is_abandoned(const std::filesystem::path& claim) {
  const std::string holder = text_of_small_file(claim);
  const std::size_t space = holder.find(' ');
  const std::optional<std::uint64_t> process = ascii::to_number(std::string_view(holder).substr(0, space));
  const std::string scope = process_scope();
  if (process && !scope.empty() && holder.substr(space + 1) == scope && kill(static_cast<pid_t>(*process), 0) != 0 &&
      errno == ESRCH) {
    return true;
  }
  return is_untouched(claim);
}

// One process at a time, or the second would remove the claim that the first has made since.
void remove_if_abandoned(const std::filesystem::path& claim) {
  if (!is_abandoned(claim)) return;
  const std::string turn = claim.string() + "-turn";
  if (is_untouched(turn)) rmdir(turn.c_str());
  if (mkdir(turn.c_str(), 0777) != 0) return;
  if (is_abandoned(claim)) unlink(claim.c_str());
  rmdir(turn.c_str());
}

}  // namespace

bool locks_only_locally(std::string_view mountinfo, std::string_view device) {
  std::istringstream lines{std::string(mountinfo)};
  for (std::string line; std::getline(lines, line);) {
    // ID PARENT DEVICE ... - TYPE SOURCE OPTIONS
    std::istringstream words(line);
    std::string word;
    if (!(words >> word >> word >> word) || word != device) continue;
    while (word != "-" && words >> word) continue;
    std::string type;
    std::string options;
    words >> type >> word >> options;
    const auto has = [all = ',' + options + ','](const std::string& option) {
      return all.find(',' + option + ',') != std::string::npos;
    };
    if (type == "lustre") return !has("flock");
    if (type.starts_with("nfs")) return has("nolock") || has("local_lock=flock") || has("local_lock=all");
    if (type == "cifs" || type == "smb3") return has("nobrl");
    if (type == "fuse.fuse-overlayfs") return false;  // a container's own disk
    return type == "gpfs" || type == "beegfs" || type == "fuse" || type.starts_with("fuse.");
  }
  return false;
}

class LockClaim::Held {
 public:
  // Takes an open descriptor of the new claim.
  Held(std::filesystem::path claim, int number) : claim_(std::move(claim)), number_(number) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    toucher_ = {};
    struct stat ours{};
    struct stat named{};
    const bool is_ours = fstat(number_, &ours) == 0 && stat(claim_.c_str(), &named) == 0 && ours.st_ino == named.st_ino;
    close(number_);
    if (is_ours) unlink(claim_.c_str());
  }

  void start() {
    const std::string holder = fmt::format("{} {}", getpid(), process_scope());
    if (write(number_, holder.data(), holder.size()) < 0 || fsync(number_) != 0) throw write_error(claim_, errno);
    toucher_ = std::jthread([number = number_](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any never;
      while (!never.wait_for(lock, stop, kClaimTouchedEvery, [&] { return stop.stop_requested(); })) {
        futimens(number, nullptr);
      }
    });
  }

 private:
  std::filesystem::path claim_;
  int number_;
  std::jthread toucher_;
};

LockClaim::LockClaim() = default;

LockClaim::~LockClaim() = default;

bool LockClaim::try_take(const std::filesystem::path& locked) {
  if (held_.get() != nullptr || is_flock_enough(locked)) return true;
  const std::filesystem::path claim = locked.string() + ".claim";
  remove_if_abandoned(claim);
  const int number = open(claim.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (number < 0 && errno == EEXIST) return false;
  if (number < 0) throw write_error(claim, errno);
  held_.reset(std::make_unique<Held>(claim, number))->start();
  return true;
}

}  // namespace ommat
