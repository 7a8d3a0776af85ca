#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/file.h"
#include "storage/fetch.h"
#include "storage/hub_names.h"
#include "storage/url.h"
#include "support/errors.h"
#include "support/files.h"

namespace ommat {
namespace {

namespace fs = std::filesystem;
using testing::fails_with;
using testing::TempFolder;

std::string text_of(const Bytes& bytes) { return std::string(as_text(bytes)); }

std::ptrdiff_t count_entries(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

// Of the mapping that starts at `start`.
std::size_t resident_kib(const void* start) {
  std::ifstream maps("/proc/self/smaps");
  const std::string heading = fmt::format("{:x}-", reinterpret_cast<std::uintptr_t>(start));
  std::string word;
  while (maps >> word && !word.starts_with(heading)) {
  }
  while (maps >> word && word != "Rss:") {
  }
  std::size_t size = 0;
  maps >> size;
  return size;
}

TEST(ReadFile, TakesExactlyTheLimit) {
  const TempFolder folder;
  const fs::path file = folder.write("five", "12345");
  EXPECT_EQ(text_of(read_file(file, 5)), "12345");
  EXPECT_THAT([&] { read_file(file, 4); }, fails_with("five", "too large", "5 B", "4 B"));
  EXPECT_TRUE(read_file(folder.write("empty", ""), 0).empty());
}

TEST(ReadFile, NamesWhatIsWrong) {
  const TempFolder folder;
  EXPECT_THAT([&] { read_file(folder.path() / "gone", 9); }, fails_with("gone", "no such file"));
  EXPECT_THAT([&] { read_file(folder.path(), 9); }, fails_with("is a folder"));
  EXPECT_THAT([&] { read_file("/dev/zero", 100000); }, fails_with("too large"));
}

TEST(ReadFile, WaitsForAPipeUntilStopped) {
  const TempFolder folder;
  const fs::path pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const std::string content(300000, 'x');
  std::jthread writer([&] { std::ofstream(pipe) << content; });
  EXPECT_EQ(text_of(read_file(pipe, content.size())), content);
  writer.join();

  std::stop_source stop;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    stop.request_stop();
  });
  EXPECT_THAT([&] { read_file(pipe, 9, stop.get_token()); }, fails_with("interrupted"));
}

TEST(WriteFile, ReplacesAndLeavesNothingElse) {
  const TempFolder folder;
  const fs::path file = folder.write("file", "the old content");
  write_file(file, as_bytes("new"));
  EXPECT_EQ(text_of(read_file(file, 99)), "new");
  EXPECT_EQ(count_entries(folder.path()), 1);
  EXPECT_THAT([&] { write_file(folder.path() / "gone/file", {}); }, fails_with("gone/file", "folder does not exist"));
}

TEST(WriteFile, KeepsTheOldContentWhenWritingFails) {
  const TempFolder folder;
  const fs::path file = folder.write("file", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{.rlim_cur = 4, .rlim_max = before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const auto write_with_little_room = [&] {
    const std::unique_ptr<rlimit, void (*)(rlimit*)> restore(&before,
                                                             [](rlimit* old) { setrlimit(RLIMIT_FSIZE, old); });
    setrlimit(RLIMIT_FSIZE, &small);
    write_file(file, as_bytes("too long"));
  };
  EXPECT_THAT(write_with_little_room, fails_with("cannot write"));
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(text_of(read_file(file, 99)), "old");
  EXPECT_EQ(count_entries(folder.path()), 1);
}

TEST(WriteFile, TakesOverTheDraftOfAWriterThatWasKilled) {
  const TempFolder folder;
  const fs::path file = folder.write(std::string(255, 'n'), "old");
  const auto die_while_writing = [&] {
    const rlimit none{};
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &none);
    std::signal(SIGXFSZ, SIG_DFL);
    write_file(file, as_bytes("lost"));
  };
  EXPECT_EXIT(die_while_writing(), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(count_entries(folder.path()), 2);
  write_file(file, as_bytes("new"));
  EXPECT_EQ(text_of(read_file(file, 99)), "new");
  EXPECT_EQ(count_entries(folder.path()), 1);
}

TEST(WriteFile, NoticesAFullDisk) {
  ASSERT_TRUE(fs::is_character_file("/dev/full"));
  const TempFolder folder;
  fs::create_symlink("/dev/full", folder.path() / "full");
  EXPECT_THAT([&] { write_file(folder.path() / "full", as_bytes("x")); }, fails_with("disk is full"));
}

TEST(MappedFile, ReleasedPagesLeaveMemoryAndComeBack) {
  const TempFolder folder;
  const std::string content(1 << 20, 'm');
  MappedFile first(folder.write("weights", content));
  const MappedFile file(std::move(first));
  ASSERT_EQ(as_text(file.bytes()), content);
  const std::size_t before = resident_kib(file.bytes().data());
  file.release(file.bytes().subspan(100, 600000));
  EXPECT_LE(resident_kib(file.bytes().data()) + 500, before);
  EXPECT_EQ(as_text(file.bytes()), content);

  const std::string foreign = content;  // NOLINT(performance-unnecessary-copy-initialization)
  file.release(as_bytes(foreign));
  EXPECT_EQ(foreign, content);
}

TEST(MappedFile, TakesAnEmptyFileButNoFolder) {
  const TempFolder folder;
  EXPECT_TRUE(MappedFile(folder.write("empty", "")).bytes().empty());
  EXPECT_THAT([&] { return MappedFile(folder.path()); }, fails_with("is a folder"));
}

TEST(Fetch, DecodesDataUrls) {
  for (const char* url : {"data:image/png;base64,aGk/Pg==", "DATA:;BASE64,aGk_Pg", "data:;base64,aG\nk%2FPg%3D%3D"}) {
    EXPECT_EQ(text_of(fetch(url, 4)), "hi?>") << url;
  }
  EXPECT_THAT([] { fetch("data:;base64,aGk/Pg==", 3); }, fails_with("too large"));
  EXPECT_THAT([] { fetch("data:;base64,aG=k", 9); }, fails_with("'='", "not base64"));
  EXPECT_THAT([] { fetch("data:;base64,aGk/P", 9); }, fails_with("cut short"));
  EXPECT_THAT([] { fetch("data:text/plain,hi", 9); }, fails_with("not base64"));
}

TEST(Fetch, RefusesOtherSchemes) {
  const TempFolder folder;
  const std::string file = folder.write("picture", "x");
  EXPECT_EQ(text_of(fetch(file, 9)), "x");
  EXPECT_THAT([&] { fetch("file://" + file, 9); }, fails_with("only http"));
}

TEST(Url, IsShownWithoutSecrets) {
  EXPECT_EQ(source_name("https://me:p@ss@host.test:8/a@b.png?key=1#x"), "https://host.test:8/a@b.png");
  EXPECT_EQ(source_name("data:image/png;base64,AAAA"), "the data: URL");
  EXPECT_EQ(source_name("what?.png"), "what?.png");
}

TEST(Url, OriginIsSchemeHostAndPort) {
  EXPECT_TRUE(same_origin("https://a.test/x", "HTTPS://me@A.test:443/y"));
  for (const char* other :
       {"http://a.test:443/", "https://a.test:444/", "https://b.a.test/", "https://a.test@b.test/", ""}) {
    EXPECT_FALSE(same_origin("https://a.test/", other)) << other;
  }
}

TEST(Url, ARedirectKeepsItsSignedQuery) {
  const std::string signed_url = "https://b.test/x%2Fy?name=a%3B+b%2A&Signature=c~d-_%3D";
  EXPECT_EQ(resolve_url("https://a.test/", signed_url), signed_url);
  EXPECT_EQ(resolve_url("https://a.test/x/y?q", "../a b?%2F=%22"), "https://a.test/a%20b?%2F=%22");
}

TEST(HubNames, StayInsideTheCache) {
  EXPECT_EQ(hub::ModelName::parse("a_1/b-2.5").value().revision, "main");
  EXPECT_EQ(hub::ModelName::parse("a/b@refs/pr/1").value().revision, "refs/pr/1");
  for (const char* name : {"", "a", "a/", "/a", "./a", "../a", "a/..", "a/b/c", "a--b/c", "a/b c", "a/b@", "a/b@../c",
                           "a/b@/c", "a/b@c/./d", "a/b@c\n"}) {
    EXPECT_FALSE(hub::ModelName::parse(name)) << name;
  }
}

}  // namespace
}  // namespace ommat
