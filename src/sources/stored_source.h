#pragma once

#include <memory>
#include <stop_token>

#include "journal/settings.h"
#include "sources/source.h"

// The source of a job that an earlier run left in a folder. It opens from any working folder.
namespace ommat {

// The reverse of Source::settings(). They have no limit: the journal says which items the job has.
SourceOptions stored_source_options(const Settings& settings);

// Throws Fault::bad_input unless `source` is read as it was when these settings were stored.
void require_stored_settings(const Source& source, const Settings& settings);

// Both of those.
std::unique_ptr<Source> open_stored_source(const Settings& settings, const std::stop_token& stop);

}  // namespace ommat
