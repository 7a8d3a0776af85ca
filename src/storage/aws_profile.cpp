#include "storage/aws_profile.h"

#include <filesystem>
#include <string_view>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/units.h"
#include "base/variables.h"

namespace ommat::s3 {
namespace {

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

// [KIND NAME], or for a profile also [NAME].
bool is_heading_of(std::string_view line, const std::string& kind, const std::string& name) {
  const std::string_view title = ascii::trim(line.substr(1, line.find(']') - 1));
  if (title.starts_with(kind + ' ')) return ascii::trim(title.substr(kind.size()), " \"'") == name;
  return kind == "profile" && title == name;
}

void add_section(std::string_view text, const std::string& kind, const std::string& name,
                 std::optional<Section>& section) {
  bool inside = false;
  std::string parent;  // the last setting, if it had no value
  std::size_t parent_indent = 0;
  for (const std::string_view raw : ascii::split(without_bom(text), '\n')) {
    const std::string_view line = ascii::trim(raw);
    const std::size_t equals = line.find_first_of("=:");
    if (line.starts_with('[')) {
      inside = is_heading_of(line, kind, name);
      if (inside && !section) section.emplace();
      parent.clear();
    } else if (inside && equals != std::string_view::npos && !line.starts_with('#') && !line.starts_with(';')) {
      const std::string key = ascii::lower(ascii::trim(line.substr(0, equals)));
      const std::string_view value = ascii::trim(line.substr(equals + 1));
      const std::size_t indent = raw.find_first_not_of(" \t");
      if (!parent.empty() && indent > parent_indent) {
        (*section)[fmt::format("{}.{}", parent, key)] = value;
        continue;
      }
      (*section)[key] = value;
      parent = value.empty() ? key : "";
      parent_indent = indent;
    }
  }
}

}  // namespace

std::optional<Section> read_profile(const std::string& name) {
  std::optional<Section> profile;
  add_section(profile_file("AWS_CONFIG_FILE", "config"), "profile", name, profile);
  add_section(profile_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"), "profile", name, profile);
  return profile;
}

std::optional<Section> read_services(const std::string& name) {
  std::optional<Section> services;
  add_section(profile_file("AWS_CONFIG_FILE", "config"), "services", name, services);
  return services;
}

}  // namespace ommat::s3
