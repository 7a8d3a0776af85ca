#include "kernels/cpu.h"

#include <csignal>

#include "kernels/amx_startup.h"
#include "support/errors.h"

namespace ommat::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

constexpr CpuFeatures kSapphireRapids = {Vectors::avx512, true, true, true};

std::string names_of(const KernelSupport& support) {
  std::string names;
  for (const KernelSet& set : support.usable) names += std::string(set.name) + " ";
  return names;
}

TEST(Cpu, EachGetsTheKernelsOfItsFeatures) {
  const auto names = [](const CpuFeatures& cpu) {
    return names_of(kernel_support(cpu, [&](const KernelSet&) {
      EXPECT_TRUE(cpu.amx);
      return std::nullopt;
    }));
  };
  EXPECT_EQ(names(kSapphireRapids), "amx avx512-vnni avx512 avx-vnni avx2 portable ");
  EXPECT_EQ(names({.vectors = Vectors::avx512, .avx512_vnni = true}), "avx512-vnni avx512 avx2 portable ");
  EXPECT_EQ(names({.vectors = Vectors::avx512}), "avx512 avx2 portable ");
  EXPECT_EQ(names({.vectors = Vectors::avx2, .avx_vnni = true}), "avx-vnni avx2 portable ");
  EXPECT_EQ(names({.vectors = Vectors::avx2}), "avx2 portable ");
  EXPECT_EQ(names({.neon = Neon::i8mm}), "neon-i8mm neon-dot portable ");
  EXPECT_EQ(names({.neon = Neon::dot}), "neon-dot portable ");
  EXPECT_EQ(names({}), "portable ");
  // A hypervisor may hide AVX-512 and leave AMX.
  EXPECT_EQ(names({.vectors = Vectors::avx2, .avx_vnni = true, .amx = true}), "avx-vnni avx2 portable ");
}

TEST(Cpu, FallsBackFromAmxAndSaysWhy) {
  const KernelSupport support = kernel_support(kSapphireRapids, [](const KernelSet&) { return "it is unwell"; });
  EXPECT_EQ(support.usable.front().name, "avx512-vnni");
  EXPECT_EQ(support.amx_problem, "it is unwell");
  EXPECT_THAT([&] { return support.named("amx"); }, fails_with("it is unwell", "avx512-vnni"));
}

TEST(Cpu, NamesTheKernelsThatItHas) {
  EXPECT_EQ(instruction_sets().back(), "portable");
  EXPECT_THAT([] { use_instruction_set("mmx"); }, fails_with("'mmx'", "portable"));
}

TEST(AmxCheck, PassesTheEmulationAndNoticesOneWrongValue) {
  KernelSet kernels = kernels_in_use();
  kernels.amx = Amx::none;
  kernels.neon = Neon::none;
  const std::vector<KernelSample> vectors = sample_kernels(kernels);
  kernels.amx = Amx::emulated;
  const std::vector<KernelSample> amx = sample_kernels(kernels);
  EXPECT_EQ(first_mismatch(amx, vectors), std::nullopt);
  ASSERT_EQ(amx.size(), 3);
  for (std::size_t i = 0; i < amx.size(); ++i) {
    for (const float error : {0.03F, std::nanf("")}) {
      std::vector<KernelSample> wrong = amx;
      wrong[i].values.back() += error;
      EXPECT_THAT(first_mismatch(wrong, vectors), Optional(HasSubstr(amx[i].kernel)));
    }
  }
}

// Else a fault in the AMX kernels would only turn them off, and their tests would be skipped.
TEST(AmxCheck, PassesOnTheHardware) {
  const KernelSupport& support = kernel_support();
  if (support.usable.front().amx == Amx::none && !support.amx_problem) GTEST_SKIP() << "this CPU lacks amx";
  EXPECT_THAT(support.amx_problem.value_or(""), ::testing::Not(HasSubstr("disagreed")));
}

// In a new process, since Linux's answer lasts. It refuses if a signal handler's stack could not hold the tiles.
TEST(AmxCheck, ReportsTheOperatingSystemsRefusal) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto start_with_a_small_stack = [] {
    static char memory[8192];
    const stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    sigaltstack(&stack, nullptr);
    std::fputs(start_amx(kKernelSets.front()).value_or("").c_str(), stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(start_with_a_small_stack(), ::testing::ExitedWithCode(0), "the operating system refused it");
}

}  // namespace
}  // namespace ommat::testing
