#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

struct sockaddr;

namespace ommat {

// An IPv4 address is held in its mapped form, ::ffff:a.b.c.d, so both spellings are one address.
using IpAddress = std::array<std::uint8_t, 16>;

std::optional<IpAddress> parse_address(std::string_view text);
std::optional<IpAddress> address_of(const sockaddr& socket_address);

struct Subnet {
  IpAddress address{};
  int prefix_bits = 0;  // of the 128

  [[nodiscard]] bool contains(const IpAddress& other) const;
};

// "10.0.0.0/8", "fd00::/8", or one address.
std::optional<Subnet> parse_network(std::string_view text);

bool is_loopback(const IpAddress& address);

// Whether a remote client's URL may lead there: to the public internet, or into one of the `allowed` networks.
bool is_permitted(const IpAddress& address, std::span<const Subnet> allowed);

}  // namespace ommat
