#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/units.h"
#include "storage/file_sorter.h"
#include "storage/hub_names.h"
#include "storage/hub_settings.h"
#include "storage/remembered.h"
#include "storage/site.h"
#include "storage/url.h"

namespace ommat {
namespace {

// Never destroyed, since threads may still use it while the process exits.
Remembered<std::string>& known_commits = *new Remembered<std::string>;

struct DatasetLocation {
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
  const bool is_dataset = skip("datasets/");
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
  if (!is_dataset || !hub::ModelName::parse(location.repository + (has_revision ? '@' + location.revision : ""))) {
    throw bad_input("{}: is no dataset's address; write hf://datasets/OWNER/NAME[@REVISION][/FOLDER]",
                    shown_location(fmt::format("hf://{}", text)));
  }
  return location;
}

std::string text_field(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

// From Link: <URL>; rel="next"
std::string next_page_of(const HttpResponse& response) {
  const std::string_view links = response.header("link");
  const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  const std::size_t start = links.rfind('<', relation);
  if (relation == std::string_view::npos || start == std::string_view::npos) return "";
  return resolve_url(response.url, std::string(links.substr(start + 1, links.find('>', start) - start - 1)));
}

// One dataset at one commit.
class HubSite final : public Site {
 public:
  HubSite(const DatasetLocation& location, const StoreOptions& options, bool reuse_commit)
      : Site(options),
        repository_(location.repository),
        revision_(options.revision.empty() ? location.revision : options.revision) {
    if (hub::is_offline()) {
      throw bad_input("{}: cannot be read while HF_HUB_OFFLINE is set; unset it, or give a downloaded copy", name());
    }
    std::string key = fmt::format("{} {}", api_url(""), revision_);
    for (const std::string& preferred : options.preferred_revisions) key += ' ' + preferred;
    commit_ = hub::is_sha1(revision_) ? revision_ : reuse_commit ? known_commits.get(key) : "";
    if (!commit_.empty()) return;
    if (revision_.empty()) revision_ = first_existing(options.preferred_revisions);
    commit_ = look_up_commit();
    if (reuse_commit) known_commits.put(key, commit_);
  }

  [[nodiscard]] HttpRequest request_for(const std::string& path) const override {
    return request_to(
        fmt::format("{}/datasets/{}/resolve/{}/{}", endpoint_, repository_, commit_, percent_encode(path, "/")));
  }

  // Mirrors send no error code.
  [[nodiscard]] bool says_absent(const HttpResponse& response) const override {
    const std::string_view code = response.header("x-error-code");
    return response.status == 404 && (code.empty() || code == "EntryNotFound");
  }

  [[nodiscard]] Error refusal(const HttpResponse& response, const std::string& what) const override {
    const std::string_view code = response.header("x-error-code");
    const std::string page = shown_url(fmt::format("{}/datasets/{}", endpoint_, repository_));
    const std::string_view sign_in = token_ ? "check that your token (HF_TOKEN or the saved one) may read it"
                                            : "set HF_TOKEN to a token that may read it";
    if (code == "GatedRepo") return bad_input("{}: is gated; accept its terms at {}, and {}", name(), page, sign_in);
    if (code == "RevisionNotFound") {
      return bad_input("{}: has no revision '{}'; see its branches and tags at {}", name(), revision_, page);
    }
    // The Hub does not tell a private repository from a missing one.
    const bool denied = response.status == 401 || response.status == 403 || response.status == 404;
    if (denied && same_origin(response.url, endpoint_)) {
      return bad_input("{}: is no dataset that {} shows (HTTP {}); check the name, or if it is private, {}", name(),
                       shown_url(endpoint_), response.status, sign_in);
    }
    return failure("{}: {} answered HTTP {}; try again later", what, shown_url(response.url), response.status);
  }

  [[nodiscard]] bool is_pinned() const override { return true; }
  [[nodiscard]] std::string name() const { return "hf://datasets/" + repository_; }
  [[nodiscard]] const std::string& commit() const { return commit_; }

  // The Hub promises no order.
  void add_files(const std::string& folder, FileSorter& files) const {
    const std::string first = api_url(join_path("/tree/" + commit_, percent_encode(folder, "/")) + "?recursive=true");
    for (std::string url = first; !url.empty();) {
      const Page page = ask(name(), [&] {
        HttpRequest request = request_to(first);
        redirect(request, url);
        return request;
      });
      if (url == first && says_absent(page.response)) return;
      const Json entries = json_of(page);
      if (!entries.is_array()) throw unusable("list of files");
      for (const Json& entry : entries) {
        if (text_field(entry, "type") != "file") continue;
        if (!entry.contains("size") || !entry["size"].is_number_unsigned()) throw unusable("size");
        const bool large = entry.contains("lfs") && entry["lfs"].is_object();
        files.add({text_field(entry, "path"), entry["size"].get<std::uint64_t>(),
                   text_field(large ? entry["lfs"] : entry, "oid")});
      }
      std::string next = next_page_of(page.response);
      if (next == url) throw unusable("link to the next page");
      url = std::move(next);
    }
  }

 private:
  [[nodiscard]] std::string api_url(const std::string& rest) const {
    return fmt::format("{}/api/datasets/{}{}", endpoint_, repository_, rest);
  }

  [[nodiscard]] HttpRequest request_to(std::string url) const {
    HttpRequest request{.url = std::move(url), .stall_timeout = stall_timeout_};
    if (token_) request.headers["authorization"] = "Bearer " + *token_;
    return request;
  }

  [[nodiscard]] Error unusable(std::string_view what) const {
    return failure("{}: the answer of {} has no valid {}, so it is not the Hub's; check HF_ENDPOINT and any proxy",
                   name(), shown_url(endpoint_), what);
  }

  [[nodiscard]] Json json_of(const Page& page) const {
    if (!page.response.ok()) throw refusal(page.response, name());
    try {
      return parse_json(page.body, name());
    } catch (const Error&) {
      throw unusable("JSON");
    }
  }

  [[nodiscard]] Json ask_api(const std::string& rest) const {
    return json_of(ask(name(), [&] { return request_to(api_url(rest)); }));
  }

  [[nodiscard]] std::string first_existing(const std::vector<std::string>& preferred) const {
    if (preferred.empty()) return "main";
    const Json refs = ask_api("/refs");
    for (const std::string& wanted : preferred) {
      for (const char* kind : {"tags", "branches"}) {
        if (!refs.contains(kind)) continue;
        for (const Json& ref : refs[kind]) {
          if (text_field(ref, "name") == wanted) return wanted;
        }
      }
    }
    return "main";
  }

  // Not from the list of refs, where an annotated tag has a hash of its own.
  [[nodiscard]] std::string look_up_commit() const {
    std::string commit = text_field(ask_api("/revision/" + percent_encode(revision_) + "?expand=sha"), "sha");
    if (!hub::is_sha1(commit)) throw unusable("commit");
    return commit;
  }

  std::string repository_;
  std::string revision_;
  std::string commit_;
  std::string endpoint_ = hub::endpoint();
  std::optional<std::string> token_ = hub::token();
  std::chrono::seconds stall_timeout_ = hub::stall_timeout();
};

class HubStore final : public Store {
 public:
  HubStore(const DatasetLocation& location, const StoreOptions& options, bool reuse_commit)
      : site_(std::make_shared<HubSite>(location, options, reuse_commit)),
        root_name_(site_->name() + (location.revision.empty() ? "" : '@' + percent_encode(location.revision))) {
    folder_ = inner_path(*this, location.folder);
  }

  [[nodiscard]] SharedSource find(std::string_view path) const override {
    const std::string inner = inner_path(*this, path);
    if (folder_.empty() && inner.empty()) return nullptr;
    if (SharedSource known = opened_.get(inner)) return known;
    std::shared_ptr<const StoredFile> file = find_remote_file(site_, join_path(folder_, inner), name_of(inner));
    if (file && (!file->is_at_hand() || file->size() <= 16 * kKiB)) opened_.put(inner, file);
    return file;
  }

  void list(std::string_view folder, const Visitor& visit) const override {
    const std::string listed = join_path(folder_, inner_path(*this, folder));
    FileSorter files;
    site_->add_files(listed, files);
    files.drain([&](FileInfo file) {
      if (!listed.empty() && !file.path.starts_with(listed + '/')) return true;
      file.path.erase(0, folder_.empty() ? 0 : folder_.size() + 1);
      return visit(file);
    });
  }

  [[nodiscard]] std::string name() const override { return join_path(root_name_, folder_); }
  [[nodiscard]] std::string revision() const override { return site_->commit(); }
  [[nodiscard]] std::string pinned_location() const override {
    return join_path(site_->name() + '@' + site_->commit(), folder_);
  }
  [[nodiscard]] Traffic traffic() const override { return site_->meter().traffic(); }

 private:
  std::shared_ptr<const HubSite> site_;
  std::string root_name_;
  std::string folder_;
  mutable Remembered<SharedSource> opened_;  // The Hub limits how often files are resolved.
};

}  // namespace

SharedStore open_hub_store(std::string_view after_scheme, const StoreOptions& options, bool reuse_commit) {
  return std::make_shared<HubStore>(parse_dataset_location(after_scheme), options, reuse_commit);
}

}  // namespace ommat
