#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "base/embedder.h"
#include "kernels/precision.h"

namespace ommat {

// The most inputs that an embedder takes through its model at once: enough rows to keep every thread's block full.
constexpr std::size_t embedding_batch(int threads) { return std::max<std::size_t>(4, divide_up(threads, 2)); }

// The half of the model that is loaded at once. The other waits for its first input.
enum class FirstTower { vision, text };

// Loads the checkpoint in `folder`, to answer under `name`. `stop` interrupts the loading.
std::unique_ptr<Embedder> open_local_embedder(const std::filesystem::path& folder, std::string name,
                                              Precision precision, int threads, FirstTower first,
                                              const std::stop_token& stop);

}  // namespace ommat
