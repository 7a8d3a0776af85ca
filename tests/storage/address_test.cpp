#include "storage/address.h"

#include <gtest/gtest.h>

#include <vector>

namespace ommat {
namespace {

bool permitted(std::string_view address, std::initializer_list<std::string_view> allowed = {}) {
  std::vector<Subnet> networks;
  for (const std::string_view text : allowed) networks.push_back(parse_network(text).value());
  return is_permitted(parse_address(address).value(), networks);
}

TEST(Address, RefusesWhatIsNotThePublicInternet) {
  // clang-format off
  for (const char* address : {
           "0.0.0.0", "0.1.2.3", "10.0.0.0", "10.255.255.255", "100.64.0.0", "100.127.255.255", "127.0.0.1",
           "127.255.255.255", "168.63.129.16", "169.254.0.1", "172.16.0.0", "172.31.255.255", "192.0.0.192",
           "192.0.2.1", "192.88.99.1", "192.168.1.1", "198.19.255.255", "198.51.100.1", "203.0.113.1", "224.0.0.1",
           "240.0.0.1", "255.255.255.255", "::", "::1", "::127.0.0.1", "::ffff:127.0.0.1", "::ffff:a00:1",
           "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b::7f00:1", "64:ff9b:1::1", "100::1", "2001::1",
           "2001:db8::1", "2002:7f00:1::", "3fff::1", "fc00::1", "fd00::1", "fe80::1", "fec0::1", "ff02::1"}) {
    EXPECT_FALSE(permitted(address)) << address;
  }
  // clang-format on
}

TEST(Address, PermitsTheNeighboursOfThoseRanges) {
  for (const char* address : {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "128.0.0.0",
                              "169.255.0.0", "172.15.255.255", "172.32.0.0", "192.169.0.0", "223.255.255.255",
                              "::ffff:11.0.0.0", "64:ff9b::11.0.0.0", "2001:200::", "2003::", "2600::1"}) {
    EXPECT_TRUE(permitted(address)) << address;
  }
}

TEST(Address, TheOperatorAllowsExactlyTheNetworksGiven) {
  EXPECT_TRUE(permitted("127.0.0.1", {"127.0.0.1"}));
  EXPECT_TRUE(permitted("::ffff:127.0.0.1", {"127.0.0.1/32"}));
  EXPECT_FALSE(permitted("127.0.0.2", {"127.0.0.1/32"}));
  EXPECT_TRUE(permitted("10.1.31.255", {"fd00::/8", "10.1.16.0/20"}));
  EXPECT_FALSE(permitted("10.1.32.0", {"10.1.16.0/20"}));
  EXPECT_TRUE(permitted("fd12::1", {"fd00::/8"}));
  EXPECT_FALSE(permitted("10.0.0.1", {"::/0"}));
  EXPECT_FALSE(permitted("::1", {"0.0.0.0/0"}));
}

TEST(Address, RejectsMalformedNetworks) {
  for (const char* text :
       {"", "localhost", "10.0.0/8", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "::/129", "010.0.0.1"}) {
    EXPECT_FALSE(parse_network(text)) << text;
  }
}

}  // namespace
}  // namespace ommat
