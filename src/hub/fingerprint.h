#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "base/descriptor.h"
#include "base/hash.h"

namespace ommat {

// Adds all of `file` to what `hasher` has, and gives the digest in hexadecimal.
std::string hash_of_file(Hasher hasher, const Descriptor& file, const std::stop_token& stop);

// A digest of the sizes, times and inodes of a model's files. It reads none of them, and changes whenever one does.
// Nothing if the folder has no weights.
std::optional<std::string> model_files_version(const std::filesystem::path& folder);

// A SHA-256 of a model's weights, tokenizer and configuration, the same for every copy. With `trusts_cache`, a file in
// the Hub's cache that is named by its SHA-256 is not read.
std::string model_fingerprint(const std::filesystem::path& folder, bool trusts_cache, const std::stop_token& stop);

}  // namespace ommat
