#include "journal/parts.h"

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace ommat {
namespace {

constexpr std::string_view kPartsFolder = "parts";
constexpr std::string_view kPartSuffix = ".sqlite";
constexpr std::uint64_t kMaxPartBytes = 1024 * kMiB;

std::string path_of_part(const std::string& name) { return fmt::format("{}/{}{}", kPartsFolder, name, kPartSuffix); }

void absorb_part(const Store& store, const std::string& path, Journal& journal) {
  const SharedSource file = store.find(path);
  if (!file) return;
  if (file->size() > kMaxPartBytes)
    throw bad_input("{}: is too large for a part of a job; remove it", store.name_of(path));
  journal.absorb(Journal(file->read_all(), store.name_of(path)));
}

}  // namespace

void JobParts::save(const std::string& name, ByteView image) const { out_->write(path_of_part(name), image); }

void JobParts::remove(const std::string& name) const { out_->remove(path_of_part(name)); }

void JobParts::absorb(const std::string& name, Journal& journal) const {
  absorb_part(*out_, path_of_part(name), journal);
}

void JobParts::absorb_all(Journal& journal, bool and_remove) const {
  for (const std::string& path : paths()) {
    absorb_part(*out_, path, journal);
    if (and_remove) out_->remove(path);
  }
  if (and_remove) remove_drafts();
}

void JobParts::remove_drafts() const {
  const std::optional<std::filesystem::path> folder = out_->local_folder();
  if (!folder) return;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(*folder / kPartsFolder, ignored)) {
    if (is_temporary_name(entry.path().filename().native())) std::filesystem::remove(entry.path(), ignored);
  }
}

std::vector<std::string> JobParts::paths() const {
  std::vector<std::string> paths;
  out_->list(kPartsFolder, [&paths](const FileInfo& file) {
    if (file.path.ends_with(kPartSuffix)) paths.push_back(file.path);
    return true;
  });
  return paths;
}

}  // namespace ommat
