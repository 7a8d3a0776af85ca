// What tidy.py precompiles: the libraries' headers that most units include.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#if defined(WITH_INTRINSICS) && defined(__x86_64__)
#include <x86intrin.h>
#endif

#ifdef GTEST_LINKED_AS_SHARED_LIBRARY
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#endif
