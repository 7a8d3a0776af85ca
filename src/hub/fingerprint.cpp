#include "hub/fingerprint.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <set>
#include <span>

#include "base/units.h"
#include "storage/hub_names.h"

namespace ommat {
namespace {

// Journals store fingerprints, so a name that is added here would make an unchanged model look new.
constexpr std::array kFingerprintedFiles = {"config.json",
                                            "tokenizer.json",
                                            "tokenizer_config.json",
                                            "special_tokens_map.json",
                                            "generation_config.json",
                                            "preprocessor_config.json",
                                            "processor_config.json",
                                            "chat_template.jinja",
                                            "chat_template.json",
                                            "video_preprocessor_config.json"};

// Empty if there are no weights.
std::set<std::filesystem::path> fingerprinted_files(const std::filesystem::path& folder) {
  std::error_code absent;
  std::set<std::filesystem::path> files;
  const auto add = [&](const std::filesystem::path& file) {
    if (std::filesystem::is_regular_file(file, absent)) files.insert(file);
  };
  add(folder / "model.safetensors");
  if (files.empty()) {
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder, absent)) {
      if (entry.path().extension() == ".safetensors") add(entry.path());
    }
    if (files.empty()) return files;
    add(folder / "model.safetensors.index.json");
  }
  for (const char* name : kFingerprintedFiles) add(folder / name);
  return files;
}

std::optional<std::string> sha256_from_cache(const std::filesystem::path& file) {
  std::error_code no_link;
  const std::filesystem::path blob = std::filesystem::read_symlink(file, no_link);
  if (blob.parent_path().filename() != "blobs" || !hub::is_sha256(blob.filename().string())) return std::nullopt;
  return blob.filename().string();
}

}  // namespace

std::string hash_of_file(Hasher hasher, const Descriptor& file, const std::stop_token& stop) {
  Bytes buffer(256 * kKiB);
  for (std::uint64_t offset = 0; const std::size_t count = file.read_at(offset, buffer); offset += count) {
    if (stop.stop_requested()) throw cancelled();
    hasher.add(std::span(buffer).first(count));
  }
  return hasher.hex();
}

std::optional<std::string> model_files_version(const std::filesystem::path& folder) {
  const std::set<std::filesystem::path> files = fingerprinted_files(folder);
  if (files.empty()) return std::nullopt;
  Hasher hasher;
  for (const std::filesystem::path& file : files) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) throw read_error(file, errno);
    // A copy may keep a file's time of modification, but not that of its status.
    hasher.add_field(file.filename().string()).add_number(status.st_size).add_number(status.st_ino);
    for (const timespec& time : {status.st_mtim, status.st_ctim})
      hasher.add_number(time.tv_sec).add_number(time.tv_nsec);
  }
  return hasher.hex();
}

std::string model_fingerprint(const std::filesystem::path& folder, bool trusts_cache, const std::stop_token& stop) {
  Hasher hasher;
  for (const std::filesystem::path& file : fingerprinted_files(folder)) {
    const std::optional<std::string> known = trusts_cache ? sha256_from_cache(file) : std::nullopt;
    hasher.add_field(file.filename().string())
        .add_field(known ? *known : hash_of_file(Hasher(), Descriptor(file, O_RDONLY), stop));
  }
  return hasher.hex();
}

}  // namespace ommat
