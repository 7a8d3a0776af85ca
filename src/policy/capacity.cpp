#include "policy/capacity.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"

namespace ommat {
namespace {

constexpr std::uint64_t kSecondsInDay = 86'400;
constexpr std::uint64_t kMaxCapacityFigure = std::numeric_limits<std::int64_t>::max();
constexpr int kMaxDecimalDigits = 18;

constexpr std::uint64_t power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

// A whole number of any size, with the two operations that a product of fractions needs.
class LongNumber {
 public:
  void multiply(std::uint64_t factor) {
    Double carry = 0;
    for (std::uint64_t& limb : limbs_) {
      carry += Double{limb} * factor;
      limb = static_cast<std::uint64_t>(carry);
      carry >>= 64;
    }
    limbs_.push_back(static_cast<std::uint64_t>(carry));
  }

  void divide_rounding_up(std::uint64_t divisor) {
    Double rest = 0;
    for (std::size_t i = limbs_.size(); i-- > 0;) {
      rest = rest << 64 | limbs_[i];
      limbs_[i] = static_cast<std::uint64_t>(rest / divisor);
      rest %= divisor;
    }
    if (rest == 0) return;
    for (std::uint64_t& limb : limbs_) {
      if (++limb != 0) break;
    }
  }

  [[nodiscard]] std::optional<std::uint64_t> narrowed() const {
    const bool wide = std::any_of(limbs_.begin() + 1, limbs_.end(), [](std::uint64_t limb) { return limb != 0; });
    return wide ? std::nullopt : std::optional(limbs_.front());
  }

 private:
  __extension__ using Double = unsigned __int128;

  std::vector<std::uint64_t> limbs_ = {1};  // the lowest first
};

// Dividing last, in steps, is still one rounding: for whole numbers, ceil(ceil(x / a) / b) is ceil(x / ab).
std::uint64_t ceiling_of(std::initializer_list<Decimal> factors, std::initializer_list<Decimal> divisors,
                         std::string_view figure) {
  LongNumber number;
  for (const Decimal& factor : factors) number.multiply(factor.digits);
  for (const Decimal& divisor : divisors) number.multiply(power_of_ten(divisor.places));
  for (const Decimal& factor : factors) number.divide_rounding_up(power_of_ten(factor.places));
  for (const Decimal& divisor : divisors) number.divide_rounding_up(divisor.digits);
  const std::optional<std::uint64_t> result = number.narrowed();
  if (!result || *result > kMaxCapacityFigure) {
    throw bad_input("{} would be over {}; check the inputs and their units", figure, kMaxCapacityFigure);
  }
  return *result;
}

}  // namespace

std::optional<Decimal> parse_decimal(std::string_view text) {
  const std::size_t exponent_at = text.find_first_of("eE");
  std::int64_t places = 0;
  if (exponent_at != std::string_view::npos) {
    std::string_view power = text.substr(exponent_at + 1);
    if (power.starts_with('+') && !power.starts_with("+-")) power.remove_prefix(1);
    const std::optional<std::int8_t> exponent = ascii::to_number<std::int8_t>(power);
    if (!exponent) return std::nullopt;
    places = -*exponent;
  }

  std::string digits(text.substr(0, exponent_at));
  if (const std::size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    places += static_cast<std::int64_t>(digits.size() - point);
  }
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return Decimal{};
  for (; places < 0; ++places) digits += '0';
  for (; places > 0 && digits.back() == '0'; --places) digits.pop_back();
  if (digits.size() > kMaxDecimalDigits || places > kMaxDecimalPlaces) return std::nullopt;
  return Decimal{std::stoull(digits), static_cast<int>(places)};
}

std::string format_decimal(Decimal number) {
  if (number.places == 0) return std::to_string(number.digits);
  const std::uint64_t one = power_of_ten(number.places);
  return fmt::format("{}.{:0{}}", number.digits / one, number.digits % one, number.places);
}

std::uint64_t peak_requests_per_second(const Workload& load) {
  return ceiling_of({Decimal{load.daily_requests}, load.peak_factor}, {Decimal{kSecondsInDay}},
                    "the peak in requests a second");
}

std::uint64_t machines_needed(const Workload& load) {
  if (load.tokens_per_second.digits == 0) throw bad_input("a machine's tokens a second must be above 0");
  const Decimal& headroom = load.headroom_percent;
  const Decimal margin{100 * power_of_ten(headroom.places) + headroom.digits, headroom.places + 2};
  return ceiling_of({Decimal{load.daily_requests}, load.peak_factor, load.tokens_per_request, margin},
                    {Decimal{kSecondsInDay}, load.tokens_per_second}, "the number of machines");
}

std::uint64_t storage_bytes_needed(const Workload& load) {
  return ceiling_of(
      {Decimal{load.daily_requests}, Decimal{load.bytes_per_request}, load.retention_days, Decimal{load.copies}}, {},
      "the storage in bytes");
}

}  // namespace ommat
