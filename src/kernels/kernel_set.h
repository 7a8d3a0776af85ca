#pragma once

#include <array>
#include <string_view>

namespace ommat {

enum class Vectors { portable, avx2, avx512 };

// Arm's products of bytes. Each level has those before it.
enum class Neon { none, dot, i8mm };

enum class Amx {
  none,
  hardware,
  emulated,  // slow, so that any CPU can test the AMX kernels
};

// The instructions that one choice of kernels uses. Whatever depends on the CPU asks this, and never a name.
struct KernelSet {
  std::string_view name;
  Vectors vectors = Vectors::portable;
  bool vnni = false;  // dot products of integers that accumulate in one instruction
  Amx amx = Amx::none;
  Neon neon = Neon::none;

  // Whether the vectors can add four products of bytes to a 32-bit sum at once.
  [[nodiscard]] constexpr bool has_byte_dots() const { return vnni || neon != Neon::none; }
};

// Best first.
inline constexpr std::array<KernelSet, 8> kKernelSets = {{
    {"amx", Vectors::avx512, true, Amx::hardware},
    {"avx512-vnni", Vectors::avx512, true},
    {"avx512", Vectors::avx512},
    {"avx-vnni", Vectors::avx2, true},
    {"avx2", Vectors::avx2},
    {.name = "neon-i8mm", .neon = Neon::i8mm},
    {.name = "neon-dot", .neon = Neon::dot},
    {"portable"},
}};

// Runs beside the best vectors that the CPU has, and only when it is asked for.
inline constexpr std::string_view kEmulatedAmx = "amx-emulated";

}  // namespace ommat
