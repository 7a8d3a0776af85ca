#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

// The HF_* environment variables, read as huggingface_hub reads them.
namespace ommat::hub {

std::filesystem::path cache_folder();
std::string endpoint();
std::optional<std::string> token();
bool is_offline();
std::chrono::seconds stall_timeout();

}  // namespace ommat::hub
