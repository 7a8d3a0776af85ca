#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/units.h"
#include "storage/fifo_cache.h"
#include "storage/file_sorter.h"
#include "storage/hub_names.h"
#include "storage/hub_settings.h"
#include "storage/remote_server.h"
#include "storage/url.h"

namespace ommat {
namespace {

// Never destroyed, since threads may still use it while the process exits.
FifoCache<std::string>& known_commits = *new FifoCache<std::string>;

struct DatasetLocation {
  bool is_bucket = false;  // which has no revisions
  std::string repository;
  std::string revision;  // may be empty
  std::string folder;
};

DatasetLocation parse_dataset_location(const std::string_view text) {
  std::string_view rest = text;
  const auto take = [&](std::string_view ends) {
    const std::string_view part = rest.substr(0, rest.find_first_of(ends));
    rest.remove_prefix(part.size());
    return std::string(part);
  };
  const auto skip = [&](std::string_view start) {
    const bool found = rest.starts_with(start);
    if (found) rest.remove_prefix(start.size());
    return found;
  };
  DatasetLocation location;
  location.is_bucket = skip("buckets/");
  const bool is_dataset = !location.is_bucket && skip("datasets/");
  location.repository = take("/");
  if (skip("/")) location.repository += '/' + take("/@");
  const bool has_revision = skip("@");
  if (has_revision) {
    // Only the Hub's own refs may keep their slashes; in other names a slash is written %2F.
    for (const char* special : {"refs/convert/", "refs/pr/"}) {
      if (location.revision.empty() && skip(special)) location.revision = special;
    }
    location.revision += percent_decode(take("/"));
  }
  location.folder = ascii::trim(rest, "/");
  const bool is_known = is_dataset || (location.is_bucket && !has_revision);
  if (!is_known || !hub::ModelName::parse(location.repository + (has_revision ? '@' + location.revision : ""))) {
    throw bad_input(
        "{}: is no dataset's address; write hf://datasets/OWNER/NAME[@REVISION][/FOLDER], or "
        "hf://buckets/OWNER/NAME[/FOLDER]",
        shown_location(fmt::format("hf://{}", text)));
  }
  return location;
}

// From Link: <URL>; rel="next"
std::string next_page_of(const HttpResponse& response) {
  const std::string_view links = response.header("link");
  const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  const std::size_t start = links.rfind('<', relation);
  if (relation == std::string_view::npos || start == std::string_view::npos) return "";
  return resolve_url(response.url, std::string(links.substr(start + 1, links.find('>', start) - start - 1)));
}

// One dataset at one commit, or one bucket.
class HubServer final : public RemoteServer {
 public:
  HubServer(const DatasetLocation& location, const StoreOptions& options, bool reuse_commit)
      : RemoteServer(options),
        is_bucket_(location.is_bucket),
        path_((is_bucket_ ? "buckets/" : "datasets/") + location.repository),
        revision_(options.revision.empty() ? location.revision : options.revision) {
    if (hub::is_offline()) {
      throw bad_input("{}: cannot be read while HF_HUB_OFFLINE is set; unset it, or give a downloaded copy", name());
    }
    if (is_bucket_) return;
    std::string key = fmt::format("{} {}", api_url(""), revision_);
    for (const std::string& preferred : options.preferred_revisions) key += ' ' + preferred;
    commit_ = hub::is_sha1(revision_) ? revision_ : reuse_commit ? known_commits.get(key) : "";
    if (!commit_.empty()) return;
    if (revision_.empty()) revision_ = first_existing(options.preferred_revisions);
    commit_ = look_up_commit();
    if (reuse_commit) known_commits.put(key, commit_);
  }

  [[nodiscard]] HttpRequest request_for(const std::string& path) const override {
    return hub_.request_to(
        fmt::format("{}/{}/resolve/{}", hub_.endpoint, path_, join_path(commit_, percent_encode_path(path))));
  }

  // Mirrors send no error code.
  [[nodiscard]] bool is_not_found(const HttpResponse& response) const override {
    const std::string_view code = response.header("x-error-code");
    return response.status == 404 && (code.empty() || code == "EntryNotFound");
  }

  [[nodiscard]] Error error_for(const HttpResponse& response, const std::string& what) const override {
    hub_.check_error_code(response, name(), path_, revision_);
    if (hub::is_denied(response.status) && same_origin(response.url, hub_.endpoint)) {
      return hub_.not_visible(response, name(), is_bucket_ ? "no bucket" : "no dataset");
    }
    return failure("{}: {} answered HTTP {}; try again later", what, shown_url(response.url), response.status);
  }

  [[nodiscard]] bool is_pinned() const override { return !is_bucket_; }
  [[nodiscard]] bool signs_range(const std::string& url) const override { return hub_.is_resolve_url(url); }
  [[nodiscard]] std::string linked_version(const HttpResponse& redirect) const override {
    return redirect.etag(is_bucket_ ? "x-xet-hash" : "x-linked-etag");
  }
  [[nodiscard]] std::string name() const { return "hf://" + path_; }
  [[nodiscard]] const std::string& commit() const { return commit_; }

  // The Hub promises no order.
  void add_files(const std::string& folder, FileSorter& files) const {
    const std::string under = is_bucket_ ? percent_encode(folder) : join_path(commit_, percent_encode_path(folder));
    const std::string first = api_url(join_path("/tree", under) + "?recursive=true");
    for (std::string url = first; !url.empty();) {
      const ApiResponse page = call_api(name(), [&] {
        HttpRequest request = hub_.request_to(first);
        redirect(request, url);
        return request;
      });
      // A bucket lists nothing under an absent folder, so there a 404 is about the bucket.
      if (url == first && is_not_found(page.response) && !(is_bucket_ && folder.empty())) return;
      const Json entries = json_of(page);
      if (!entries.is_array()) throw unusable("list of files");
      for (const Json& entry : entries) {
        if (text_at(entry, "type") != "file") continue;
        if (!json_at(entry, "size").is_number_unsigned()) throw unusable("size");
        const bool large = json_at(entry, "lfs").is_object();
        files.add({text_at(entry, "path"), entry["size"].get<std::uint64_t>(),
                   text_at(large ? entry["lfs"] : entry, is_bucket_ ? "xetHash" : "oid")});
      }
      std::string next = next_page_of(page.response);
      if (next == url) throw unusable("link to the next page");
      url = std::move(next);
    }
  }

 private:
  [[nodiscard]] bool adapt_to(const HttpRequest& request, const HttpResponse& response) const override {
    return hub_.gives_up_token(request, response);
  }

  [[nodiscard]] std::string api_url(const std::string& rest) const {
    return fmt::format("{}/api/{}{}", hub_.endpoint, path_, rest);
  }

  [[nodiscard]] Error unusable(std::string_view what) const {
    return failure("{}: the answer of {} has no valid {}, so it is not the Hub's; check HF_ENDPOINT and any proxy",
                   name(), shown_url(hub_.endpoint), what);
  }

  [[nodiscard]] Json json_of(const ApiResponse& page) const {
    if (!page.response.ok()) throw error_for(page.response, name());
    try {
      return parse_json(page.body, name());
    } catch (const Error&) {
      throw unusable("JSON");
    }
  }

  [[nodiscard]] Json get_json(const std::string& rest) const {
    return json_of(call_api(name(), [&] { return hub_.request_to(api_url(rest)); }));
  }

  [[nodiscard]] std::string first_existing(const std::vector<std::string>& preferred) const {
    if (preferred.empty()) return "main";
    const Json refs = get_json("/refs");
    for (const std::string& wanted : preferred) {
      for (const char* kind : {"tags", "branches"}) {
        for (const Json& ref : json_at(refs, kind)) {
          if (text_at(ref, "name") == wanted) return wanted;
        }
      }
    }
    return "main";
  }

  // Not from the list of refs, where an annotated tag has a hash of its own.
  [[nodiscard]] std::string look_up_commit() const {
    std::string commit = text_at(get_json("/revision/" + percent_encode(revision_) + "?expand=sha"), "sha");
    if (!hub::is_sha1(commit)) throw unusable("commit");
    return commit;
  }

  bool is_bucket_;
  std::string path_;  // datasets/OWNER/NAME
  std::string revision_;
  std::string commit_;
  hub::Settings hub_ = hub::Settings::load();
};

class HubStore final : public Store {
 public:
  HubStore(const DatasetLocation& location, const StoreOptions& options, bool reuse_commit)
      : server_(std::make_shared<HubServer>(location, options, reuse_commit)),
        root_name_(server_->name() + (location.revision.empty() ? "" : '@' + percent_encode(location.revision))) {
    folder_ = inner_path(*this, location.folder);
  }

  [[nodiscard]] SharedSource find(std::string_view path) const override {
    const std::string inner = inner_path(*this, path);
    if (folder_.empty() && inner.empty()) return nullptr;
    if (SharedSource known = opened_.get(inner)) return known;
    std::shared_ptr<const StoredFile> file = find_remote_file(server_, join_path(folder_, inner), name_of(inner));
    if (file && (!file->is_local() || file->size() <= 16 * kKiB)) opened_.put(inner, file);
    return file;
  }

  void list(std::string_view folder, const Visitor& visit) const override {
    const std::string listed = join_path(folder_, inner_path(*this, folder));
    FileSorter files;
    server_->add_files(listed, files);
    files.drain([&](FileInfo file) {
      if (!listed.empty() && !file.path.starts_with(listed + '/')) return true;
      file.path.erase(0, folder_.empty() ? 0 : folder_.size() + 1);
      return visit(file);
    });
  }

  [[nodiscard]] std::string name() const override { return join_path(root_name_, folder_); }
  [[nodiscard]] std::string revision() const override { return server_->commit(); }
  [[nodiscard]] std::string pinned_location() const override {
    if (server_->commit().empty()) return name();
    return join_path(server_->name() + '@' + server_->commit(), folder_);
  }
  [[nodiscard]] Traffic traffic() const override { return server_->counters().traffic(); }

 private:
  std::shared_ptr<const HubServer> server_;
  std::string root_name_;
  std::string folder_;
  mutable FifoCache<SharedSource> opened_;  // The Hub limits how often files are resolved.
};

}  // namespace

SharedStore open_hub_store(std::string_view after_scheme, const StoreOptions& options, bool reuse_commit) {
  return std::make_shared<HubStore>(parse_dataset_location(after_scheme), options, reuse_commit);
}

}  // namespace ommat
