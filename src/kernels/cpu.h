#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// The instruction sets that this CPU has kernels for, best first: some of "avx512-vnni", "avx2" and "portable".
std::vector<std::string> instruction_sets();
std::string instruction_set_in_use();

// Weights are packed for one instruction set, so choose before loading a model.
void use_instruction_set(std::string_view name);

// Whether the instruction set in use multiplies 8-bit integers faster than 16-bit ones.
bool has_byte_dot_product();

// One for each physical core that this process may use, within its container's CPU quota.
int default_threads();

}  // namespace ommat
