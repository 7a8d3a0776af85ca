#pragma once

#include <stop_token>
#include <string>

#include "server/batches/state.h"
#include "server/config.h"
#include "server/gateway.h"

namespace ommat::batches {

// The object of a stored file.
Json file_object(const std::string& id, std::uint64_t bytes, const std::string& filename, const std::string& purpose,
                 std::optional<std::int64_t> lifetime_seconds);

// Gives a batch this status, and notes when.
void set_status(Json& batch, const std::string& status);

// Takes a batch from wherever it stands to its end. If it throws, or is stopped, it can be called again.
void run_batch(State& state, const std::string& id, Gateway& gateway, const ServerConfig& config,
               const std::stop_token& stop);

}  // namespace ommat::batches
