#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "journal/shards.h"

// A job that an earlier run left in a folder, finished or not.
namespace ommat {

// Its journal, with the results of ended shards, for the caller alone. Throws Fault::bad_input if the folder holds no
// job of that kind, or if a run is using it.
std::unique_ptr<SharedJournal> open_stored_journal(const std::filesystem::path& folder, const std::string& kind,
                                                   const std::stop_token& stop);

}  // namespace ommat
