#include "storage/s3_settings.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/variables.h"
#include "storage/aws_profile.h"
#include "storage/credential_process.h"
#include "storage/url.h"

namespace ommat::s3 {
namespace {

// Profiles whose keys only the AWS command line can get.
constexpr std::array kSignInSettings = {"sso_session", "sso_start_url", "login_session", "role_arn"};

std::string trimmed_variable(std::initializer_list<const char*> names, const std::string& otherwise = "") {
  return std::string(ascii::trim(first_variable(names).value_or(otherwise)));
}

std::string quoted_for_shell(std::string_view word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + "'";
}

S3Signer keys_of_profile(const std::string& name, Section& profile, const std::stop_token& stop) {
  const std::string shown = ascii::printable(name);
  S3Signer own{"", profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]};
  if (!own.key_id.empty() || !own.secret.empty()) return own;
  if (const std::string& command = profile["credential_process"]; !command.empty()) {
    return keys_from_process(command, fmt::format("the credential_process of the AWS profile '{}'", shown),
                             "run it yourself to see why", stop);
  }
  if (std::ranges::any_of(kSignInSettings, [&](const char* setting) { return !profile[setting].empty(); })) {
    return keys_from_process(
        "aws configure export-credentials --format process --profile " + quoted_for_shell(name),
        fmt::format("the AWS profile '{}' uses single sign-on or a role, and 'aws configure export-credentials'",
                    shown),
        "sign in with the AWS command line (aws sso login), or set AWS_NO_SIGN_REQUEST=1 for a public bucket", stop);
  }
  if (name == "default") return {};
  throw bad_input("the AWS profile '{}' holds no keys; add them, or set AWS_NO_SIGN_REQUEST=1 for a public bucket",
                  shown);
}

S3Signer find_keys(const std::string& name, Section& profile, const std::stop_token& stop) {
  const std::string unsigned_wanted = ascii::lower(trimmed_variable({"AWS_NO_SIGN_REQUEST"}));
  if (unsigned_wanted == "1" || unsigned_wanted == "yes" || unsigned_wanted == "true") return {};
  S3Signer signer{"", trimmed_variable({"AWS_ACCESS_KEY_ID"}), trimmed_variable({"AWS_SECRET_ACCESS_KEY"}),
                  trimmed_variable({"AWS_SESSION_TOKEN"})};
  if (signer.key_id.empty() && signer.secret.empty()) signer = keys_of_profile(name, profile, stop);
  if (signer.key_id.empty() != signer.secret.empty()) {
    throw bad_input("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set, here or in the profile; set both");
  }
  return signer;
}

// What cannot be read here is an error, since the request would otherwise go to Amazon.
std::string endpoint_of_profile(const std::string& name, Section& profile) {
  if (const std::string& wanted = profile["services"]; !wanted.empty()) {
    std::optional<Section> services = read_services(wanted);
    if (!services) {
      throw bad_input("the AWS profile '{}' names [services {}], but ~/.aws/config has no such section; add it",
                      ascii::printable(name), ascii::printable(wanted));
    }
    if (!(*services)["s3.endpoint_url"].empty()) return (*services)["s3.endpoint_url"];
    if (services->contains("endpoint_url")) {
      throw bad_input("[services {}] in ~/.aws/config has an endpoint_url of no service; indent it under 's3 ='",
                      ascii::printable(wanted));
    }
  }
  // The nested ones are from the older plug-in for endpoints, which many stores' guides still show.
  for (const char* setting : {"s3.endpoint_url", "s3api.endpoint_url", "endpoint_url"}) {
    if (!profile[setting].empty()) return profile[setting];
  }
  return "";
}

std::optional<bool> is_virtual_style(const std::string& style) {
  if (style.empty() || style == "auto") return std::nullopt;
  if (style == "virtual" || style == "path") return style == "virtual";
  throw bad_input("the AWS profile's addressing_style is '{}'; give virtual, path or auto", ascii::printable(style));
}

}  // namespace

bool is_region(std::string_view text) {
  return !text.empty() && text.size() <= 64 &&
         ascii::lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

Settings Settings::load(const std::stop_token& stop) {
  const std::string chosen = trimmed_variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string name = chosen.empty() ? "default" : chosen;
  Settings settings;
  settings.endpoint = trimmed_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  const std::optional<Section> found = read_profile(name);
  // Even with keys from elsewhere, the profile that was meant may name another store.
  if (!found && name != "default" && (settings.endpoint.empty() || !first_variable({"AWS_ACCESS_KEY_ID"}))) {
    throw bad_input("AWS_PROFILE is '{}', but ~/.aws/credentials and ~/.aws/config have no such profile", name);
  }
  Section profile = found.value_or(Section());
  if (settings.endpoint.empty()) settings.endpoint = endpoint_of_profile(name, profile);
  settings.is_virtual_hosted = is_virtual_style(profile["s3.addressing_style"]);
  settings.ca_bundle = trimmed_variable({"AWS_CA_BUNDLE"}, profile["ca_bundle"]);

  S3Signer& signer = settings.signer;
  signer = find_keys(name, profile, stop);
  signer.region = trimmed_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]);
  if (signer.region.empty()) signer.region = "us-east-1";
  if (!is_region(signer.region)) {
    throw bad_input("'{}' is no AWS region; set AWS_REGION to one such as eu-west-1", ascii::printable(signer.region));
  }
  if (!settings.endpoint.empty() && !is_http_url(settings.endpoint)) {
    throw bad_input("AWS_ENDPOINT_URL or the profile's endpoint_url is '{}'; start it with https:// or http://",
                    shown_url(settings.endpoint));
  }
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
  return settings;
}

std::string Settings::url_of(std::string_view bucket) const {
  const std::string_view country = signer.region.starts_with("cn-") ? ".cn" : "";
  std::string base = endpoint.empty() ? fmt::format("https://s3.{}.amazonaws.com{}", signer.region, country) : endpoint;
  const std::size_t host = base.find("://") + 3;
  // No certificate covers a name with a dot in it, and an IP address has no names under it.
  const bool fits_host = bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos &&
                         base[host] != '[' && !parse_address(base.substr(host, base.find_first_of(":/", host) - host));
  if (!fits_host || !is_virtual_hosted.value_or(endpoint.empty())) return fmt::format("{}/{}", base, bucket);
  return base.insert(host, fmt::format("{}.", bucket));
}

}  // namespace ommat::s3
