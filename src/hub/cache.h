#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "base/descriptor.h"
#include "storage/hub_names.h"

namespace ommat::hub {

// One repository's part of the cache, laid out as huggingface_hub does it.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  [[nodiscard]] bool has(const std::string& commit, const std::string& name) const;

  // Files that the repository is known not to have.
  [[nodiscard]] bool is_marked_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  // Every file of the commit, where huggingface_hub has saved that list.
  [[nodiscard]] std::optional<std::set<std::string>> listing(const std::string& commit) const;

  // Whether a download of ours began to add to this snapshot and has not ended.
  [[nodiscard]] bool is_unfinished(const std::string& commit) const;
  void mark_finished(const std::string& commit) const;

  // Puts `file` in its snapshot. Unless its content is cached, `complete` must write what the open file lacks.
  // Waits while another process adds the same content. Where locks do not work, both write to one file, so `complete`
  // must put each byte at its own offset, and never shorten the file.
  void add(const RemoteFile& file, const std::function<void(const Descriptor&)>& complete,
           const std::stop_token& stop) const;

 private:
  [[nodiscard]] std::filesystem::path absence_mark(const std::string& commit, const std::string& name) const;
  [[nodiscard]] std::filesystem::path unfinished_mark(const std::string& commit) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace ommat::hub
