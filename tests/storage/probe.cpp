// Lets the Python tests, which own the servers, drive src/storage:
//   storage_probe model NAME | fetch SOURCE MAX_BYTES | post URL BODY | cache | bucket NAME | mount MOUNTINFO DEVICE
// The result goes to standard output and events to standard error. SIGINT requests a stop.
#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/lock_claim.h"
#include "hub/hub.h"
#include "storage/fetch.h"
#include "storage/http.h"
#include "storage/hub_settings.h"
#include "storage/s3_settings.h"

namespace ommat {
namespace {

void resolve(const std::string& name, const std::stop_token& stop) {
  HubOptions options{.stop = stop};
  options.on_progress = [](const DownloadProgress& progress) {
    std::cerr << fmt::format("progress {} {} {}\n", progress.file, progress.done, progress.total);
  };
  options.on_config = [](const std::filesystem::path& folder) {
    const Bytes config = read_file(folder / "config.json", 1 << 20);
    if (as_text(config).find("unknown") != std::string_view::npos) throw bad_input("unknown architecture");
  };
  std::cout << resolve_model(name, options).string();
}

void post(const std::string& url, const std::string& body, const std::stop_token& stop) {
  const HttpResponse response = HttpClient().send({.method = HttpMethod::post,
                                                   .url = url,
                                                   .headers = {{"Authorization", "Bearer secret"}},
                                                   .body = body,
                                                   .stall_timeout = std::chrono::seconds(1),
                                                   .stop = stop,
                                                   .on_body = [](ByteView piece) { std::cout << as_text(piece); }});
  std::cout << response.error_body;
  std::cerr << "status " << response.status << '\n';
}

int run(const std::vector<std::string>& words, const std::stop_token& stop) {
  try {
    const std::string& command = words.at(0);
    if (command == "model") resolve(words.at(1), stop);
    if (command == "fetch") std::cout << as_text(fetch(words.at(1), std::stoull(words.at(2)), stop));
    if (command == "post") post(words.at(1), words.at(2), stop);
    if (command == "cache") std::cout << hub::cache_folder().string();
    if (command == "bucket") std::cout << s3::Settings::load(stop).url_of(words.at(1));  // connects to nothing
    if (command == "mount") std::cout << (locks_only_locally(words.at(1), words.at(2)) ? "local" : "shared");
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    if (error.fault() == Fault::cancelled) return 130;
    return error.fault() == Fault::failure ? 1 : 2;
  }
}

}  // namespace
}  // namespace ommat

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): anything but an Error should crash the test.
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_BLOCK, &interrupt, nullptr);
  std::stop_source stop;
  std::jthread watcher([&] {
    int number = 0;
    sigwait(&interrupt, &number);
    stop.request_stop();
  });
  const int code = ommat::run({words + 1, words + count}, stop.get_token());
  pthread_kill(watcher.native_handle(), SIGINT);
  return code;
}
