// Lets the Python tests, which own the servers, drive stores. Each line of standard input is a command, with tabs
// between its words, and gets one line of JSON. The argument is the number of retries.
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "storage/prefetch.h"
#include "storage/store.h"

namespace ommat {
namespace {

using Words = std::vector<std::string>;

class Session {
 public:
  explicit Session(int retries) : options_{.stop = stop_.get_token(), .max_retries = retries} {}

  Json run(const Words& words) {
    try {
      return {{"result", obey(words)}};
    } catch (const Error& error) {
      const char* fault = error.fault() == Fault::failure ? "failure" : "bad_input";
      return {{"error", error.what()}, {"fault", error.fault() == Fault::cancelled ? "cancelled" : fault}};
    }
  }

 private:
  Json obey(const Words& words) {
    const std::string& command = words.at(0);
    const auto range = [&] { return ByteRange{std::stoull(words.at(2)), std::stoull(words.at(3))}; };
    if (command == "open") return open(words);
    if (command == "find") return keep(words.at(1), store_->find(words.at(1)));
    if (command == "source") return keep(words.at(1), find_source(words.at(1), options_));
    if (command == "read") return Hasher().add(files_.at(words.at(1))->read(range())).hex();
    if (command == "list") return list(words.at(1));
    if (command == "fork") return in_child({words.begin() + 1, words.end()});
    if (command == "traffic") return {{"bytes", store_->traffic().bytes}, {"requests", store_->traffic().requests}};
    if (command == "write") store_->write(words.at(1), as_bytes(words.at(2)));
    if (command == "write_from") store_->write_from(words.at(1), words.at(2));
    if (command == "remove") store_->remove(words.at(1));
    if (command == "drop") files_.erase(words.at(1));
    if (command == "prefetch") files_[words.at(1)] = prefetcher_.fetch(store_->open(words.at(1)), {range()});
    if (command == "stop_soon") {
      stopper_ = std::jthread([this] {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        stop_.request_stop();
      });
    }
    return nullptr;
  }

  // open LOCATION [PREFERRED_REVISION...]
  Json open(const Words& words) {
    StoreOptions options = options_;
    options.preferred_revisions.assign(words.begin() + 2, words.end());
    store_ = open_store(words.at(1), options);
    return {{"name", store_->name()}, {"pinned", store_->pinned_location()}, {"revision", store_->revision()}};
  }

  Json keep(const std::string& name, const SharedSource& file) {
    if (!file) return nullptr;
    files_[name] = file;
    return {{"size", file->size()}, {"version", version_of(*file)}};
  }

  [[nodiscard]] Json list(const std::string& folder) const {
    Json files = Json::array();
    store_->list(folder, [&](const FileInfo& file) {
      files.push_back({{"path", file.path}, {"size", file.size}, {"version", file.version}});
      return true;
    });
    return files;
  }

  // The child answers, and then destroys all that it inherited.
  Json in_child(const Words& words) {
    const pid_t child = fork();
    if (child == 0) {
      std::cout << run(words) << '\n' << std::flush;
      files_.clear();
      store_.reset();
      prefetcher_.~Prefetcher();
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return {{"child_status", status}};
  }

  std::stop_source stop_;
  StoreOptions options_;
  SharedStore store_;
  Prefetcher prefetcher_;
  std::map<std::string, SharedSource> files_;
  std::jthread stopper_;
};

}  // namespace
}  // namespace ommat

int main(int /*count*/, char** arguments) {  // NOLINT(bugprone-exception-escape): that should crash the test.
  ommat::Session session(std::stoi(arguments[1]));
  for (std::string line; std::getline(std::cin, line);) {
    ommat::Words words;
    std::istringstream stream(line + '\t');
    for (std::string word; std::getline(stream, word, '\t');) words.push_back(word);
    const ommat::Json answer = session.run(words);
    std::cout << ommat::to_text(answer) << '\n' << std::flush;
  }
}
