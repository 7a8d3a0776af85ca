#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// The instruction sets that this CPU has kernels for, best first: "avx512-vnni", "avx512", "avx2", "portable".
std::vector<std::string> instruction_sets();
std::string instruction_set_in_use();

// Weights are packed for one instruction set, so choose before loading a model.
void use_instruction_set(std::string_view name);

// Uses the one that OMMAT_KERNELS names, if any. Once that has succeeded, later calls do nothing.
void use_instruction_set_of_environment();

// Whether the instruction set in use multiplies 8-bit integers faster than 16-bit ones.
bool has_byte_dot_product();

// One for each physical core that this process may use, within its container's CPU quota.
int default_threads();

}  // namespace ommat
