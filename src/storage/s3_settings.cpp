#include "storage/s3_settings.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/units.h"
#include "base/variables.h"
#include "storage/url.h"

namespace ommat::s3 {
namespace {

using Profile = std::map<std::string, std::string>;

std::string profile_file(const char* variable, const char* usual_name) {
  std::string path = first_variable({variable}).value_or(fmt::format("~/.aws/{}", usual_name));
  if (path.starts_with("~/")) {
    const std::optional<std::string> home = first_variable({"HOME"});
    if (!home) return "";
    path.replace(0, 1, *home);
  }
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return "";
  return std::string(as_text(read_file(path, kMiB)));
}

// Adds the keys under [NAME] or [profile NAME]. False if there is no such section.
bool read_profile(std::string_view text, const std::string& name, Profile& profile) {
  text = without_bom(text);
  bool found = false;
  bool inside = false;
  bool nested = false;  // under a key without a value, such as "s3 ="
  while (!text.empty()) {
    const std::string_view raw = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(raw.size() + 1, text.size()));
    const std::string_view line = ascii::trim(raw);
    const std::size_t equals = line.find('=');
    if (line.starts_with('[')) {
      std::string_view section = ascii::trim(line.substr(1, line.find(']') - 1));
      if (section.starts_with("profile ")) section = ascii::trim(section.substr(8), " \"");
      inside = section == name;
      found = found || inside;
      nested = false;
    } else if (inside && equals != std::string_view::npos && !line.starts_with('#') && !line.starts_with(';')) {
      if (nested && (raw.starts_with(' ') || raw.starts_with('\t'))) continue;
      const std::string_view value = ascii::trim(line.substr(equals + 1));
      nested = value.empty();
      profile[ascii::lower(ascii::trim(line.substr(0, equals)))] = value;
    }
  }
  return found;
}

std::string trimmed_variable(std::initializer_list<const char*> names, const std::string& otherwise = "") {
  return std::string(ascii::trim(first_variable(names).value_or(otherwise)));
}

}  // namespace

bool is_region(std::string_view text) {
  return !text.empty() && text.size() <= 64 &&
         ascii::lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

Settings Settings::load() {
  const std::string chosen = trimmed_variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string name = chosen.empty() ? "default" : chosen;
  Profile profile;
  const bool configured = read_profile(profile_file("AWS_CONFIG_FILE", "config"), name, profile);
  const bool has_keys = read_profile(profile_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"), name, profile);

  Settings settings;
  S3Signer& signer = settings.signer;
  signer.key_id = trimmed_variable({"AWS_ACCESS_KEY_ID"});
  signer.secret = trimmed_variable({"AWS_SECRET_ACCESS_KEY"});
  signer.session_token = trimmed_variable({"AWS_SESSION_TOKEN"});
  const std::string unsigned_wanted = ascii::lower(trimmed_variable({"AWS_NO_SIGN_REQUEST"}));
  if (unsigned_wanted == "1" || unsigned_wanted == "yes" || unsigned_wanted == "true") {
    signer = {};
  } else if (signer.key_id.empty() && signer.secret.empty()) {
    signer = {"", profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]};
    if (name != "default" && !configured && !has_keys) {
      throw bad_input("AWS_PROFILE is '{}', but ~/.aws/credentials and ~/.aws/config have no such profile", name);
    }
    if (name != "default" && signer.key_id.empty()) {
      throw bad_input(
          "the AWS profile '{}' holds no keys, and single sign-on, roles and credential programs are not used; run "
          "eval \"$(aws configure export-credentials --format env)\", or set AWS_NO_SIGN_REQUEST=1 for a public bucket",
          name);
    }
  }
  if (signer.key_id.empty() != signer.secret.empty()) {
    throw bad_input("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set, here or in the profile; set both");
  }

  signer.region = trimmed_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]);
  if (signer.region.empty()) signer.region = "us-east-1";
  if (!is_region(signer.region)) {
    throw bad_input("'{}' is no AWS region; set AWS_REGION to one such as eu-west-1", ascii::printable(signer.region));
  }
  settings.endpoint = trimmed_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile["endpoint_url"]);
  if (!settings.endpoint.empty() && !is_http_url(settings.endpoint)) {
    throw bad_input("AWS_ENDPOINT_URL is '{}'; start it with https:// or http://", shown_url(settings.endpoint));
  }
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
  return settings;
}

std::string Settings::url_of(std::string_view bucket) const {
  if (!endpoint.empty()) return fmt::format("{}/{}", endpoint, bucket);
  const std::string host =
      fmt::format("s3.{}.amazonaws.com{}", signer.region, signer.region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificate covers no name with a dot in it.
  const bool fits_host = bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
  return fits_host ? fmt::format("https://{}.{}", bucket, host) : fmt::format("https://{}/{}", host, bucket);
}

}  // namespace ommat::s3
