#include "storage/certificates.h"

#include <vector>

#include "base/own_folder.h"
#include "base/variables.h"

namespace ommat {

std::optional<std::filesystem::path> find_certificates(const char* built_in) {
  std::vector<std::filesystem::path> bundles = {
      built_in == nullptr ? "" : built_in,
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
      "/etc/pki/tls/certs/ca-bundle.crt",                   // Red Hat, Amazon Linux
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
      "/etc/ssl/ca-bundle.pem",                             // SUSE
  };
  std::error_code unreadable;
  for (std::filesystem::path folder = own_folder(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (std::filesystem::is_directory(folder / "conda-meta", unreadable)) {
      bundles.push_back(folder / "ssl/cacert.pem");
      break;
    }
  }
  // A virtual environment inside an active conda environment.
  if (const auto active = first_variable({"CONDA_PREFIX"})) bundles.emplace_back(*active + "/ssl/cacert.pem");
  for (const std::filesystem::path& bundle : bundles) {
    if (std::filesystem::is_regular_file(bundle, unreadable)) return bundle;
  }
  return std::nullopt;
}

}  // namespace ommat
