// report_tool PAGE ROWS TEXT: writes the label report of a made-up job. Item i answers choice i % 3 with a probability
// that falls as i rises, and fails if i % 50 is 7. TEXT goes into every place that holds users' text.

#include <algorithm>
#include <random>
#include <string>

#include "reports/label_report.h"

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const std::size_t rows = std::stoul(arguments[2]);
  const std::string text = arguments[3];
  const std::vector<std::string> choices = {"cat" + text, "dog", "bird"};

  ommat::LabelReport report(
      {"/home/ann/pets" + text, {{"Model", "made-up"}, {"Prompt", "Which pet?" + text}}, {{.choices = choices}}});
  for (std::size_t i = 0; i < rows; ++i) {
    ommat::ReportRow row{.key = i, .id = fmt::format("photos/{:07}.jpg{}", i, text)};
    if (i % 50 == 7) {
      row.error = "is cut short" + text;
    } else {
      const double probability = 1 - 0.6 * static_cast<double>(i) / static_cast<double>(rows);
      ommat::ChoiceScores scores{std::vector(3, (1 - probability) / 2), i % 50 == 8 ? 0.05 : 0.9};
      scores.probabilities[i % 3] = probability;
      row.answers = {{.text = choices[i % 3], .choice_scores = scores}};
    }
    report.add(row);
  }

  const auto thumbnail = [](std::uint64_t key) -> std::optional<ommat::Image> {
    if (key % 50 == 7) throw ommat::bad_input("is cut short");
    if (key >= 109'960) {  // noise, which soon uses up the room for large thumbnails
      ommat::Image noise({640, 640});
      std::ranges::generate(noise.pixels, [random = std::minstd_rand(key)]() mutable { return random() >> 8; });
      return noise;
    }
    ommat::Image image(key == 99 ? ommat::Size{1280, 640} : ommat::Size{40, 20});
    std::ranges::fill(image.pixels, static_cast<std::uint8_t>(key));
    return image;
  };
  report.write(arguments[1], thumbnail, {});
}
