#include "cli/doctor_cases.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/random.h"

namespace ommat {
namespace {

using CaseColour = std::array<int, 3>;

constexpr int kCaseSide = 512;
constexpr std::size_t kCaseTokens = 32;

// `colour_at(x, y)`, with up to `grain` levels of noise.
template <typename ColourAt>
Pixels draw_case(const char* name, int grain, const ColourAt& colour_at) {
  Random random(1);
  Image image({kCaseSide, kCaseSide});
  std::uint8_t* to = image.pixels.data();
  for (int y = 0; y < kCaseSide; ++y) {
    for (int x = 0; x < kCaseSide; ++x) {
      const int noise = static_cast<int>(random.below(2 * static_cast<std::uint64_t>(grain) + 1)) - grain;
      for (const int level : colour_at(x, y)) *to++ = static_cast<std::uint8_t>(std::clamp(level + noise, 0, 255));
    }
  }
  return {name, std::make_shared<const Image>(std::move(image)), Detail::low};
}

bool is_in_disc(int x, int y, int radius) { return x * x + y * y < radius * radius; }
bool is_in_box(int x, int y, int width, int height) { return x >= 0 && x < width && y >= 0 && y < height; }
// Its tip is at the origin.
bool is_in_triangle(int x, int y, int height) { return y < height && std::abs(x) < y; }

// Smooth shades and grain, as in a photograph.
CaseColour house_at(int x, int y) {
  if (is_in_box(x - 180, y - 310, 40, 70)) return {90, 50, 25};
  if (is_in_box(x - 130, y - 290, 32, 32) || is_in_box(x - 238, y - 290, 32, 32)) return {150, 200, 235};
  if (is_in_box(x - 110, y - 260, 180, 120)) return {240 - x / 8, 225 - x / 8, 190 - x / 8};
  if (is_in_triangle(x - 200, y - 150, 110)) return {170, 45, 35};
  if (is_in_disc(x - 400, y - 270, 55)) return {30, 190 - y / 3, 40};
  if (is_in_box(x - 390, y - 300, 20, 90)) return {100, 65, 30};
  if (is_in_disc(x - 420, y - 80, 42)) return {255, 225, 70};
  return y < 350 ? CaseColour{80 + y / 3, 150 + y / 5, 240} : CaseColour{70, 250 - y / 4, 55};
}

// Wide, flat areas, in which encoders put their largest activations.
CaseColour shapes_at(int x, int y) {
  if (is_in_disc(x - 130, y - 150, 85)) return {220, 30, 30};
  if (is_in_box(x - 300, y - 70, 160, 160)) return {30, 60, 210};
  if (is_in_triangle(x - 256, y - 310, 150)) return {30, 160, 60};
  return {255, 255, 255};
}

// Thin lines, as on a page.
CaseColour bar_chart_at(int x, int y) {
  constexpr std::array kHeights = {120, 210, 170, 300, 370};
  if (is_in_box(x - 57, y - 50, 3, 403) || is_in_box(x - 57, y - 450, 413, 3)) return {0, 0, 0};
  if (!is_in_box(x - 60, y - 50, 400, 400)) return {255, 255, 255};
  if ((x - 60) % 80 >= 24 && 450 - y < kHeights[static_cast<std::size_t>(x - 60) / 80]) return {50, 110, 180};
  return y % 50 == 0 ? CaseColour{200, 200, 200} : CaseColour{255, 255, 255};
}

}  // namespace

std::vector<Request> doctor_cases(bool with_pictures) {
  std::vector<Request> cases;
  const auto ask = [&](std::vector<Part> parts) {
    cases.push_back({.messages = {{"user", std::move(parts)}}, .max_tokens = kCaseTokens});
  };
  if (with_pictures) {
    const std::string describe = "Describe this picture in detail.";
    ask({draw_case("the house", 6, house_at), describe});
    ask({draw_case("the shapes", 0, shapes_at), describe});
    ask({draw_case("the chart", 0, bar_chart_at), describe});
  }
  ask({"Explain in a few sentences why the sky is blue."});
  ask({"Write this as JSON: invoice 2041 of 3 March, for 12 chairs at 49.50 each, sent to Ana Ruiz in Lisbon."});
  ask({"List the days of the week, and suggest a meal for each."});
  return cases;
}

}  // namespace ommat
