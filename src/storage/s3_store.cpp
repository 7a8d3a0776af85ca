#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/ascii.h"
#include "base/units.h"
#include "storage/fifo_cache.h"
#include "storage/file_sorter.h"
#include "storage/remote_server.h"
#include "storage/s3_settings.h"
#include "storage/s3_xml.h"
#include "storage/url.h"

namespace ommat {
namespace {

constexpr std::uint64_t kUploadPartBytes = 16 * kMiB;
constexpr std::uint64_t kMaxUploadParts = 10000;  // S3's own limit

// Never destroyed, since threads may still use it while the process exits.
FifoCache<std::string>& bucket_regions = *new FifoCache<std::string>;
FifoCache<bool>& virtual_hosted_endpoints = *new FifoCache<bool>;

std::string region_named_in(const HttpResponse& response) {
  std::string region(response.header("x-amz-bucket-region"));
  if (region.empty()) region = s3::text_of(response.error_body, "Region");
  return s3::is_region(region) ? region : "";
}

// How Alibaba's, Tencent's, Huawei's and CoreWeave's stores refuse a bucket in the path.
bool asks_for_virtual_host(const HttpResponse& response) {
  const std::string code = s3::text_of(response.error_body, "Code");
  return code == "SecondLevelDomainForbidden" || code.starts_with("PathStyle") || code.starts_with("VirtualHost");
}

class S3Server final : public RemoteServer {
 public:
  S3Server(std::string bucket, const StoreOptions& options)
      : RemoteServer(options), bucket_(std::move(bucket)), settings_(s3::Settings::load(options.stop)) {
    region_key_ = settings_.endpoint + ' ' + bucket_;
    if (std::string region = bucket_regions.get(region_key_); !region.empty()) {
      settings_.signer.region = std::move(region);
    }
    if (virtual_hosted_endpoints.get(settings_.endpoint)) settings_.is_virtual_hosted = true;
  }

  [[nodiscard]] HttpRequest request_for(const std::string& key) const override {
    const s3::Settings now = settings();
    HttpRequest request{.url = now.url_of(bucket_) + '/' + percent_encode_path(key), .ca_bundle = now.ca_bundle};
    if (!now.signer.key_id.empty()) request.signer = now.signer;
    request.should_follow = [](const HttpResponse& moved) { return region_named_in(moved).empty(); };
    return request;
  }

  [[nodiscard]] bool is_not_found(const HttpResponse& response) const override {
    return response.status == 404 && s3::text_of(response.error_body, "Code") != "NoSuchBucket";
  }

  // The server's own message is left out, since it may quote the key or the token.
  [[nodiscard]] Error error_for(const HttpResponse& response, const std::string& name) const override {
    const std::string code = ascii::printable(s3::text_of(response.error_body, "Code"));
    const auto error = [&](Fault fault, std::string_view next_step) {
      return Error(fault, fmt::format("{}: S3 answered HTTP {}{}; {}", name, response.status,
                                      code.empty() ? "" : " (" + code + ')', next_step));
    };
    if (code == "NoSuchBucket") return error(Fault::bad_input, "check the bucket's name and AWS_ENDPOINT_URL");
    if (code == "RequestTimeTooSkewed") return error(Fault::failure, "set this machine's clock");
    if (code == "ExpiredToken" || code == "InvalidToken") {
      return error(Fault::failure, "renew the session's credentials");
    }
    if (response.status != 401 && response.status != 403) {
      return error(Fault::failure, "check AWS_REGION and AWS_ENDPOINT_URL");
    }
    if (settings().signer.key_id.empty()) {
      return error(Fault::bad_input,
                   "no credentials were used; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
    }
    return error(Fault::bad_input, "check the path, the credentials, and that they allow this");
  }

  [[nodiscard]] bool is_amazon() const { return settings().endpoint.empty(); }

 private:
  [[nodiscard]] s3::Settings settings() const {
    const ForkSafeLock lock(mutex_);
    return settings_;
  }

  // The bucket may lie in another region or need a host name of its own, and the profile file may hold newer keys.
  [[nodiscard]] bool adapt_to(const HttpRequest& request, const HttpResponse& response) const override {
    if (response.status > 403 || !same_origin(request.url, response.url)) return false;
    s3::Settings updated = settings();
    if (request.signer && response.status >= 400) {
      const std::string region = updated.signer.region;
      updated.signer = s3::Settings::load(stop()).signer;
      updated.signer.region = region;
    }
    if (const std::string region = region_named_in(response); !region.empty()) {
      updated.signer.region = region;
      bucket_regions.put(region_key_, region);
    }
    const bool needs_host = asks_for_virtual_host(response);
    if (needs_host) {
      updated.is_virtual_hosted = true;
      virtual_hosted_endpoints.put(updated.endpoint, true);
    }
    const bool signer_changed = request.signer && (updated.signer.region != request.signer->region ||
                                                   updated.signer.key_id != request.signer->key_id ||
                                                   updated.signer.session_token != request.signer->session_token);
    const bool moved = (response.status < 400 || needs_host) && !same_origin(updated.url_of(bucket_), request.url);
    const ForkSafeLock lock(mutex_);
    settings_ = std::move(updated);
    return signer_changed || moved;
  }

  std::string bucket_;
  std::string region_key_;
  mutable std::mutex mutex_;
  mutable s3::Settings settings_;
};

class S3Store final : public Store {
 public:
  S3Store(const std::string& bucket, std::string_view prefix, const StoreOptions& options)
      : server_(std::make_shared<S3Server>(bucket, options)), root_name_("s3://" + bucket) {
    prefix_ = inner_path(*this, prefix);
  }

  [[nodiscard]] SharedSource find(std::string_view path) const override {
    const std::string key = key_of(path);
    if (key.empty()) return nullptr;
    std::shared_ptr<const StoredFile> file = find_remote_file(server_, key, name_of_key(key));
    // Stores that have real folders show one as an empty object.
    return file && file->size() == 0 && has_files_under(key) ? nullptr : file;
  }

  void list(std::string_view folder, const Visitor& visit) const override {
    if (server_->is_amazon()) return list_unsorted(key_of(folder), visit);
    FileSorter files;  // Other stores do not all keep Amazon's order.
    list_unsorted(key_of(folder), [&](const FileInfo& file) {
      files.add(file);
      return true;
    });
    files.drain(visit);
  }

  void write(std::string_view path, ByteView content) const override {
    upload(file_key_of(path), content.size(),
           [&](ByteRange part) { return std::string(as_text(content).substr(part.offset, part.size)); });
  }

  void write_from(std::string_view path, const std::filesystem::path& local_file) const override {
    const SharedSource file = open_source(std::filesystem::absolute(local_file).string());
    upload(file_key_of(path), file->size(), [&](ByteRange part) { return std::string(as_text(file->read(part))); });
  }

  void remove(std::string_view path) const override {
    const std::string key = file_key_of(path);
    const RemoteServer::ApiResponse page = call(HttpMethod::remove, key, "", "");
    if (!server_->is_not_found(page.response)) check_success(page, key);
  }

  [[nodiscard]] std::string name() const override { return name_of_key(prefix_); }
  [[nodiscard]] Traffic traffic() const override { return server_->counters().traffic(); }

 private:
  [[nodiscard]] std::string key_of(std::string_view path) const { return join_path(prefix_, inner_path(*this, path)); }
  [[nodiscard]] std::string name_of_key(const std::string& key) const { return join_path(root_name_, key); }

  // Without a key, a PUT or a DELETE would be about the bucket itself.
  [[nodiscard]] std::string file_key_of(std::string_view path) const {
    std::string key = key_of(path);
    if (key.empty()) throw bad_input("{}: is a bucket; name a file in it", name());
    return key;
  }

  RemoteServer::ApiResponse call(HttpMethod method, const std::string& key, const std::string& query,
                                 const std::string& body) const {
    return server_->call_api(name_of_key(key.empty() ? prefix_ : key), [&] {
      HttpRequest request = server_->request_for(key);
      request.method = method;
      if (!query.empty()) request.url += '?' + query;
      request.body = body;
      if (method == HttpMethod::put || method == HttpMethod::post) {
        request.headers["content-type"] = "application/octet-stream";
      }
      return request;
    });
  }

  // The end of an upload can fail after its status was sent.
  void check_success(const RemoteServer::ApiResponse& page, const std::string& key) const {
    if (!page.response.ok()) throw server_->error_for(page.response, name_of_key(key));
    if (page.body.find("<Error>") == std::string::npos) return;
    throw failure("{}: S3 could not store it ({}); try again", name_of_key(key),
                  ascii::printable(s3::text_of(page.body, "Code")));
  }

  [[nodiscard]] bool has_files_under(const std::string& key) const {
    const RemoteServer::ApiResponse page =
        call(HttpMethod::get, "", "list-type=2&max-keys=1&prefix=" + percent_encode(key + '/'), "");
    return page.body.find("<Contents>") != std::string::npos;
  }

  void list_unsorted(const std::string& folder, const Visitor& visit) const {
    const std::string start = folder.empty() ? "" : folder + '/';
    const auto unusable = [&] {
      return failure("{}: the server's list of files is not S3's; check AWS_ENDPOINT_URL", name_of_key(folder));
    };
    for (std::string token;;) {
      const std::string resume = token.empty() ? "" : "continuation-token=" + percent_encode(token) + '&';
      const std::string query = resume + "list-type=2&max-keys=1000&prefix=" + percent_encode(start);
      const RemoteServer::ApiResponse page = call(HttpMethod::get, "", query, "");
      check_success(page, folder);
      pugi::xml_document document;
      const bool is_whole = s3::parse_xml(document, page.body);
      const pugi::xml_node listing = document.child("ListBucketResult");
      if (!is_whole || listing.empty()) throw unusable();
      for (const pugi::xml_node entry : listing.children("Contents")) {
        const std::string key = entry.child_value("Key");
        const std::optional<std::uint64_t> size = ascii::to_number(entry.child_value("Size"));
        if (!size || !key.starts_with(start)) throw unusable();
        if (key.ends_with('/')) continue;  // It stands for a folder.
        const std::string etag(ascii::trim(entry.child_value("ETag"), "\""));
        if (!visit({key.substr(prefix_.empty() ? 0 : prefix_.size() + 1), *size, etag})) return;
      }
      if (std::string_view(listing.child_value("IsTruncated")) != "true") return;
      std::string next = listing.child_value("NextContinuationToken");
      if (next.empty() || next == token) throw unusable();
      token = std::move(next);
    }
  }

  void upload(const std::string& key, std::uint64_t size, const std::function<std::string(ByteRange)>& read) const {
    if (size <= kUploadPartBytes) return check_success(call(HttpMethod::put, key, "", read({0, size})), key);

    const RemoteServer::ApiResponse begun = call(HttpMethod::post, key, "uploads=", "");
    check_success(begun, key);
    const std::string id = "uploadId=" + percent_encode(s3::text_of(begun.body, "UploadId"));
    try {
      const std::uint64_t step = std::max(kUploadPartBytes, divide_up(size, kMaxUploadParts));
      std::string parts = "<CompleteMultipartUpload>";
      for (std::uint64_t offset = 0, number = 1; offset < size; offset += step, ++number) {
        const RemoteServer::ApiResponse part = call(HttpMethod::put, key, fmt::format("partNumber={}&{}", number, id),
                                                    read({offset, std::min(step, size - offset)}));
        check_success(part, key);
        parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                             part.response.header("etag"));
      }
      check_success(call(HttpMethod::post, key, id, parts + "</CompleteMultipartUpload>"), key);
    } catch (const Error&) {
      abort_upload(key, id);
      throw;
    }
  }

  // Parts that are left behind cost money. One try, since the first failure is the one to report.
  bool abort_upload(const std::string& key, const std::string& id) const {
    HttpRequest request = server_->request_for(key);
    request.method = HttpMethod::remove;
    request.url += '?' + id;
    request.deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    try {
      return HttpClient().send(request).ok();
    } catch (const Error&) {
      return false;
    }
  }

  std::shared_ptr<const S3Server> server_;
  std::string root_name_;
  std::string prefix_;
};

}  // namespace

SharedStore open_s3_store(std::string_view bucket_and_prefix, const StoreOptions& options) {
  const std::string bucket(bucket_and_prefix.substr(0, bucket_and_prefix.find('/')));
  if (bucket.empty() || bucket.starts_with('.') || percent_encode(bucket) != bucket) {
    // What was typed is not shown, since it may hold a key.
    throw bad_input("an s3:// address has no valid bucket; write s3://BUCKET/PATH, with any keys in the environment");
  }
  return std::make_shared<S3Store>(bucket, ascii::trim(bucket_and_prefix.substr(bucket.size()), "/"), options);
}

}  // namespace ommat
