// Jobs on a local model. No module below this one has both.
#include <gtest/gtest.h>

#include "admission/decode_cache.h"
#include "engine/local_backend.h"
#include "eval/eval.h"
#include "label/labeller.h"
#include "media/picture/png_writer.h"
#include "support/files.h"

namespace ommat {
namespace {

class DecodeOnce : public ::testing::Test {
 protected:
  static constexpr int kPictures = 3;

  DecodeOnce() {
    for (int number = 0; number < kPictures; ++number) {
      Image image({60, 40});
      image.pixels.front() = static_cast<std::uint8_t>(number);
      folder.write(fmt::format("{}.png", number), as_text(encode_png(image)));
    }
  }

  [[nodiscard]] std::uint64_t decoded() const { return decode_cache().stats().decoded - before.decoded; }
  [[nodiscard]] std::uint64_t hits() const { return decode_cache().stats().hits - before.hits; }

  testing::TempFolder folder;
  std::unique_ptr<Backend> backend = open_local_backend(testing::tiny_model("vision"), "tiny", {});
  DecodeCache::Stats before = decode_cache().stats();
  Journal journal;
};

TEST_F(DecodeOnce, ForAllPromptsOfALabelJob) {
  const Labeller labeller({.source = {.location = folder.path()},
                           .prompts = {"What?", "Where?", "When?", "Why?"},
                           .request = {.max_tokens = 1}},
                          {});
  journal.list([&](const ItemVisitor& visit) { labeller.scan(visit, {}); });
  labeller.run(journal, *backend, {}, {});
  EXPECT_EQ(journal.counts().answered, kPictures);
  EXPECT_EQ(decoded(), kPictures);
  EXPECT_EQ(hits(), 4 * kPictures - kPictures);
}

TEST_F(DecodeOnce, ForAllCasesAndRunsOfAnEvaluation) {
  const auto table = folder.write("cases.csv", "image,prompt,expected\n0.png,What?,a\n1.png,What?,b\n0.png,Why?,c\n");
  const std::unique_ptr<Source> source = open_source({.location = table}, {});
  const EvalCases cases(*source, {.request = {.sampling = {.temperature = 1}, .max_tokens = 1}, .runs = 5}, {});
  journal.list([&](const ItemVisitor& visit) { cases.scan(visit, {}); });
  ask_cases(journal, cases, /*seed=*/1, submit_to(*backend), {}, {});
  EXPECT_EQ(journal.counts().answered, 3 * 5);
  EXPECT_EQ(decoded(), 2);
  EXPECT_EQ(hits(), 3 * 5 - 2);
}

}  // namespace
}  // namespace ommat
