#include "storage/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "storage/file_sorter.h"
#include "storage/s3_settings.h"
#include "storage/s3_xml.h"
#include "support/errors.h"
#include "support/files.h"

namespace ommat {
namespace {

std::vector<std::string> paths_listed(const Store& store, std::string_view folder = "") {
  std::vector<std::string> paths;
  store.list(folder, [&](const FileInfo& file) {
    paths.push_back(file.path);
    return true;
  });
  return paths;
}

std::string whole_text(const SharedSource& source) { return std::string(as_text(source->read({0, source->size()}))); }

TEST(DiskStore, WritesReadsAndRemoves) {
  const testing::TempFolder folder;
  const SharedStore store = open_store((folder.path() / "new").string());
  EXPECT_EQ(store->find("a/b.txt"), nullptr);
  store->write("a/b.txt", as_bytes("0123456789"));
  store->write_from("./c.txt", folder.path() / "new/a/b.txt");
  EXPECT_EQ(as_text(store->open("c.txt")->read({3, 4})), "3456");
  EXPECT_EQ(store->traffic().bytes, 4);
  EXPECT_THAT([&] { return store->open("c.txt")->read({8, 3}); }, testing::fails_with("c.txt", "ends after 10 bytes"));
  EXPECT_EQ(store->find("a"), nullptr);
  EXPECT_EQ(store->find("c.txt/d"), nullptr);
  store->remove("c.txt");
  store->remove("c.txt");
  EXPECT_THAT([&] { return store->open("c.txt"); }, testing::fails_with("new/c.txt", "no such file"));
  EXPECT_THAT(paths_listed(*store), ::testing::ElementsAre("a/b.txt"));
}

TEST(DiskStore, RefusesPathsThatLeaveIt) {
  const testing::TempFolder folder;
  const std::string outside = folder.write("outside", "kept").string();
  const SharedStore store = open_store((folder.path() / "inner").string());
  for (const std::string& path :
       std::vector<std::string>{"../outside", "a/../../outside", "..", outside, {"a\0b", 3}}) {
    const auto refused = testing::fails_with("stay inside");
    EXPECT_THAT([&] { return store->find(path); }, refused);
    EXPECT_THAT([&] { return paths_listed(*store, path); }, refused);
    EXPECT_THAT([&] { store->write(path, {}); }, refused);
    EXPECT_THAT([&] { store->remove(path); }, refused);
  }
  EXPECT_EQ(store->find(".//" + outside), nullptr);
  EXPECT_EQ(whole_text(open_source(outside)), "kept");
}

TEST(DiskStore, ListsInByteOrderThroughLinks) {
  const testing::TempFolder folder;
  const SharedStore store = open_store(folder.path().string() + '/');
  for (const char* path : {"é", "a0", "a/z", "a.b", "a/b/c", "B", ".ommat-1.tmp"}) store->write(path, as_bytes("x"));
  std::filesystem::create_directory_symlink("a/b", folder.path() / "link");
  std::filesystem::create_directory_symlink("..", folder.path() / "a/up");
  std::filesystem::create_symlink("nowhere", folder.path() / "broken");
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);

  EXPECT_THAT(paths_listed(*store), ::testing::ElementsAre("B", "a.b", "a/b/c", "a/z", "a0", "broken", "link/c", "é"));
  EXPECT_THAT(paths_listed(*store, "a/b/"), ::testing::ElementsAre("a/b/c"));
  EXPECT_THAT(paths_listed(*store, "absent"), ::testing::IsEmpty());
  int seen = 0;
  store->list("", [&](const FileInfo& file) {
    EXPECT_EQ(file.version, version_of(*store->open(file.path)));
    return ++seen < 3;
  });
  EXPECT_EQ(seen, 3);
  EXPECT_THAT([&] { return store->find("pipe"); }, testing::fails_with("pipe or a device"));
}

TEST(DiskStore, NoticesAFileThatChanged) {
  const testing::TempFolder folder;
  const std::filesystem::path path = folder.write("a", "old");
  const SharedSource source = open_source("file://" + path.string());
  const auto later = std::filesystem::last_write_time(path) + std::chrono::seconds(1);
  folder.write("a", "new");
  std::filesystem::last_write_time(path, later);
  EXPECT_THAT([&] { return whole_text(source); }, testing::fails_with("changed while"));
}

TEST(DiskStore, SourcesHoldNoDescriptors) {
  const testing::TempFolder folder;
  const std::string path = folder.write("a", "text").string();
  const auto open_count = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); };
  const auto before = open_count();
  std::vector<SharedSource> sources(50);
  for (SharedSource& source : sources) EXPECT_EQ(whole_text(source = open_source(path)), "text");
  EXPECT_EQ(open_count(), before);
}

TEST(FileSorter, MergesWhatItSpilled) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const std::size_t count : {0, 7, 500, 501, 3000}) {
    FileSorter sorter(500);
    std::vector<std::string> wanted(count);
    for (std::string& path : wanted) {
      path = std::to_string(random()) + std::string(random() % 100, '\xE9');
      sorter.add({path, path.size(), "v" + path});
    }
    std::ranges::sort(wanted);
    std::vector<std::string> got;
    sorter.drain([&](const FileInfo& file) {
      got.push_back(file.path);
      return file.size == file.path.size() && file.version == "v" + file.path;
    });
    EXPECT_EQ(got, wanted);
  }
}

TEST(Location, LeadsToAFileBesideIt) {
  EXPECT_EQ(resolve_location("data/t.csv", "img/a.jpg"), "data/img/a.jpg");
  EXPECT_EQ(resolve_location("t.csv", "/img/a.jpg"), "/img/a.jpg");
  EXPECT_EQ(resolve_location("t.csv", "s3://b/a.jpg"), "s3://b/a.jpg");
  EXPECT_EQ(resolve_location("https://h.test/d/t.csv?key=1", "../a #1.jpg"), "https://h.test/a%20%231.jpg");
  EXPECT_EQ(resolve_location("s3://b/d/t.csv", "../a+b.jpg"), "s3://b/a+b.jpg");
  EXPECT_EQ(resolve_location("hf://datasets/o/n@v1/t.csv", "./a.jpg"), "hf://datasets/o/n@v1/a.jpg");
  EXPECT_THAT([] { return resolve_location("s3://b/t.csv", "../c/a.jpg"); }, testing::fails_with("out of its bucket"));
}

TEST(Location, MistakesAreNamed) {
  EXPECT_THAT([] { return open_store("gs://bucket/a"); }, testing::fails_with("gs://", "s3://"));
  EXPECT_THAT([] { return open_store(""); }, testing::fails_with("empty"));
  EXPECT_THAT([] { return open_store("s3:///a"); }, testing::fails_with("s3://BUCKET"));
  for (const char* location : {"hf://owner/name", "hf://datasets/owner", "hf://datasets/o/n@", "hf://datasets/../n"}) {
    EXPECT_THAT([&] { return open_store(location); }, testing::fails_with("hf://datasets/OWNER/NAME"));
  }
  EXPECT_EQ(shown_location("https://me:secret@h.test/a?token=secret"), "https://h.test/a");
  EXPECT_EQ(shown_location("s3://key:secret@bucket/a"), "s3://bucket/a");
}

TEST(S3, ABucketsAddress) {
  const s3::Settings amazon{.signer = {.region = "eu-west-1"}};
  EXPECT_EQ(amazon.url_of("my-data"), "https://my-data.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(amazon.url_of("my.data"), "https://s3.eu-west-1.amazonaws.com/my.data");
  EXPECT_EQ(s3::Settings{.endpoint = "http://h.test:9"}.url_of("b"), "http://h.test:9/b");
  EXPECT_FALSE(s3::is_region("h.test/"));
}

TEST(S3, ReadsCharacterReferences) {
  EXPECT_EQ(s3::text_of("<KeyCount>1</KeyCount><Key>a&amp;lt;&#34;&#xe9;&#x1F600;&</Key>", "Key"), "a&lt;\"é😀&");
  EXPECT_EQ(s3::text_of("<Key>cut", "Key"), "");
}

}  // namespace
}  // namespace ommat
