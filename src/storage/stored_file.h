#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "storage/store.h"

// What the kinds of store have in common.
namespace ommat {

struct TrafficCounters {
  std::atomic<std::uint64_t> bytes;
  std::atomic<std::uint64_t> requests;
  std::atomic<std::uint64_t> retries;

  [[nodiscard]] Traffic traffic() const { return {bytes, requests, retries}; }
};

class StoredFile : public ByteSource {
 public:
  StoredFile(std::string name, std::uint64_t size, std::string version)
      : name_(std::move(name)), size_(size), version_(std::move(version)) {}

  using ByteSource::read;
  void read(std::uint64_t offset, std::span<std::uint8_t> into) const final { read_until(offset, into, {}); }
  // A read that `stop` ends, as the store's own token does.
  void read_until(std::uint64_t offset, std::span<std::uint8_t> into, const std::stop_token& stop) const;

  [[nodiscard]] std::uint64_t size() const final { return size_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& version() const { return version_; }
  // Whether it is read without the network.
  [[nodiscard]] virtual bool is_local() const = 0;
  [[nodiscard]] bool has_quick_seeks() const final { return is_local(); }

 protected:
  // The part lies within the file, and is not empty.
  virtual void fill(std::uint64_t offset, std::span<std::uint8_t> into, const std::stop_token& stop) const = 0;
  [[nodiscard]] Error changed() const;

 private:
  std::string name_;
  std::uint64_t size_;
  std::string version_;
};

// `path` without its "." parts and closing slashes. Throws if it leads out of `store`.
std::string inner_path(const Store& store, std::string_view path);

// Either may be empty.
std::string join_path(std::string_view folder, std::string_view path);

// In these, the path "" names the location itself, which may be a file.
SharedStore open_disk_store(const std::filesystem::path& folder, const StoreOptions& options);
SharedStore open_http_store(const std::string& url, const StoreOptions& options);
SharedStore open_s3_store(std::string_view bucket_and_prefix, const StoreOptions& options);

// With `reuse_commit`, a revision that this process has looked up before keeps the commit that it had then.
SharedStore open_hub_store(std::string_view after_scheme, const StoreOptions& options, bool reuse_commit);

}  // namespace ommat
