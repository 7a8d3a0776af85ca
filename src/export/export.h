#pragma once

#include <stop_token>

#include "export/options.h"
#include "export/outcome.h"

namespace ommat {

// Makes `options.to` whole, or throws and leaves nothing. Having nothing to export is an error too.
ExportOutcome run_export(const ExportOptions& options, const std::stop_token& stop);

}  // namespace ommat
