#include "storage/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "base/ascii.h"

namespace ommat {
namespace {

constexpr std::size_t kIpv4Offset = 12;

IpAddress mapped(const void* ipv4) {
  IpAddress address{};
  address[10] = address[11] = 0xFF;
  std::memcpy(&address[kIpv4Offset], ipv4, 4);
  return address;
}

bool is_ipv4(const IpAddress& address) { return address == mapped(&address[kIpv4Offset]); }

std::vector<Subnet> networks(std::initializer_list<std::string_view> texts) {
  std::vector<Subnet> result;
  for (const std::string_view text : texts) result.push_back(parse_network(text).value());
  return result;
}

// An IPv6 network such as ::/0 says nothing about IPv4, though the mapped forms lie in it.
bool in_any(std::span<const Subnet> list, const IpAddress& address) {
  return std::ranges::any_of(list, [&](const Subnet& network) {
    return network.contains(address) && (!is_ipv4(address) || network.prefix_bits >= 96);
  });
}

}  // namespace

std::optional<IpAddress> parse_address(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  IpAddress address{};
  if (inet_pton(AF_INET, terminated.c_str(), address.data()) == 1) return mapped(address.data());
  if (inet_pton(AF_INET6, terminated.c_str(), address.data()) == 1) return address;
  return std::nullopt;
}

std::optional<IpAddress> address_of(const sockaddr& socket_address) {
  if (socket_address.sa_family == AF_INET)
    return mapped(&reinterpret_cast<const sockaddr_in&>(socket_address).sin_addr);
  if (socket_address.sa_family != AF_INET6) return std::nullopt;
  IpAddress address{};
  std::memcpy(address.data(), &reinterpret_cast<const sockaddr_in6&>(socket_address).sin6_addr, address.size());
  return address;
}

bool Subnet::contains(const IpAddress& other) const {
  for (std::size_t i = 0; i < address.size(); ++i) {
    const int bits = std::clamp(prefix_bits - 8 * static_cast<int>(i), 0, 8);
    if ((address[i] ^ other[i]) >> (8 - bits) != 0) return false;
  }
  return true;
}

std::optional<Subnet> parse_network(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::optional<IpAddress> address = parse_address(text.substr(0, slash));
  if (!address) return std::nullopt;
  const std::uint64_t width = text.find(':') == std::string_view::npos ? 32 : 128;
  const auto bits = slash == std::string_view::npos ? width : ascii::to_number(text.substr(slash + 1));
  if (!bits || *bits > width) return std::nullopt;
  return Subnet{*address, static_cast<int>(128 - width + *bits)};
}

bool is_loopback(const IpAddress& address) {
  static const std::vector<Subnet> loopback = networks({"127.0.0.0/8", "::1"});
  return in_any(loopback, address);
}

bool is_permitted(const IpAddress& address, std::span<const Subnet> allowed) {
  static const std::vector<Subnet> global = networks({"0.0.0.0/0", "2000::/3"});
  static const std::vector<Subnet> special = networks({
      "0.0.0.0/8",                                            // this host
      "10.0.0.0/8",     "172.16.0.0/12",   "192.168.0.0/16",  // private
      "100.64.0.0/10",                                        // carrier-grade NAT
      "127.0.0.0/8",                                          // loopback
      "169.254.0.0/16", "168.63.129.16",                      // link-local, and Azure's host agent
      "192.0.0.0/24",   "192.88.99.0/24",  "198.18.0.0/15",   // protocol use, 6to4 relays, benchmarks
      "192.0.2.0/24",   "198.51.100.0/24", "203.0.113.0/24",  // documentation
      "224.0.0.0/3",                                          // multicast, reserved, broadcast
      "2001::/23",      "2002::/16",                          // protocol use with Teredo, 6to4
      "2001:db8::/32",  "3fff::/20",                          // documentation
  });
  static const std::vector<Subnet> nat64 = networks({"64:ff9b::/96"});

  if (in_any(allowed, address)) return true;
  // On an IPv6-only network, this is how the public IPv4 hosts are reached.
  const IpAddress judged = in_any(nat64, address) ? mapped(&address[kIpv4Offset]) : address;
  return in_any(global, judged) && !in_any(special, judged);
}

}  // namespace ommat
