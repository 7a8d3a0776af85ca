#include "server/log.h"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace ommat {

void log_line(std::string_view text) {
  constexpr std::size_t kMaxWaitingLines = 4096;
  static const auto writer = std::make_shared<spdlog::details::thread_pool>(kMaxWaitingLines, 1);
  static const auto logger = [] {
    auto made = std::make_shared<spdlog::async_logger>("server", std::make_shared<spdlog::sinks::stderr_sink_mt>(),
                                                       writer, spdlog::async_overflow_policy::overrun_oldest);
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  logger->log(spdlog::level::info, spdlog::string_view_t(text.data(), text.size()));
}

}  // namespace ommat
