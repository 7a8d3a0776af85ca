#include <fcntl.h>

#include <map>
#include <set>

#include "base/descriptor.h"
#include "base/file.h"
#include "base/json.h"
#include "base/unicode.h"
#include "export/file_names.h"
#include "export/formats.h"
#include "export/item_media.h"
#include "reports/text.h"
#include "sources/plain_name.h"

namespace ommat {
namespace {

constexpr const char* kClassList = "classes.json";

// Each answer's folder. Names must differ in more than letter case, for the file systems that ignore it.
class ClassNames {
 public:
  explicit ClassNames(const JobSelection& selection) {
    // All choices count, so that a class has the same folder in every export of the job.
    for (const std::string& choice : choices_of(selection.job())) folders_[choice];
    selection.for_each([&](const JobItem&, const std::vector<Label>& labels, std::optional<Omission> omission) {
      if (!omission && !labels.front().answer.empty()) folders_[labels.front().answer];
      if (folders_.size() <= kMaxClassFolders) return;
      throw bad_input("{}: has more different answers than the limit of {} class folders; use {}, or choose with {}",
                      selection.job().folder().string(), kMaxClassFolders, option::kFormat.with("parquet"),
                      option::kOnly);
    });
    std::set<std::string> taken = {kClassList};
    for (auto& [answer, folder] : folders_) {
      if (plain_name(answer) == answer && taken.insert(fold_text(answer)).second) folder = answer;
    }
    for (auto& [answer, folder] : folders_) {
      for (int copy = 1; folder.empty(); ++copy) {
        const std::string name = plain_name(answer) + (copy > 1 ? fmt::format("~{}", copy) : "");
        if (taken.insert(fold_text(name)).second) folder = name;
      }
    }
  }

  [[nodiscard]] const std::string& folder_of(const std::string& answer) const { return folders_.at(answer); }

 private:
  std::map<std::string, std::string> folders_;
};

class ClassFolderWriter {
 public:
  ClassFolderWriter(const JobSelection& selection, std::filesystem::path folder, ExportOutcome& outcome,
                    const std::stop_token& stop)
      : folder_(std::move(folder)),
        outcome_(outcome),
        stop_(stop),
        classes_(selection),
        reader_(selection.job().source(), outcome, stop),
        names_(folder_ / ".names", "CREATE TABLE names (name TEXT PRIMARY KEY) WITHOUT ROWID"),
        claim_(*names_, "INSERT OR IGNORE INTO names VALUES (?) RETURNING 1") {}

  void add(const JobItem& item, const std::string& answer) {
    if (answer.empty()) return outcome_.leave_out(Omission::empty_answer, item.id);
    const std::optional<ItemMedia> media = reader_.read(item);
    if (!media) return;
    const std::string& name = classes_.folder_of(answer);
    std::vector<std::filesystem::path> files;
    const auto next_file = [&](std::string_view suffix) {
      const bool is_alone = media->pictures.size() + media->videos.size() == 1;
      const std::string id = is_alone ? item.id : fmt::format("{}/{}", item.id, files.size() + 1);
      return files.emplace_back(with_folders_made(folder_ / free_path(name, id, item.position, suffix)));
    };
    try {
      for (const Video& video : media->videos) write_video(video, next_file(suffix_of(video)), stop_);
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input) throw;
      for (const std::filesystem::path& file : files) std::filesystem::remove(file);
      if (!used_.contains(name)) std::filesystem::remove(folder_ / name);  // ImageFolder refuses an empty one
      return outcome_.leave_out(Omission::unreadable, error.what());
    }
    for (const PictureFile& picture : media->pictures) {
      Descriptor(next_file(picture.suffix), O_WRONLY | O_CREAT | O_EXCL).write(*picture.bytes);
    }
    used_.emplace(name, answer);
    ++outcome_.exported;
  }

  void finish() const {
    reader_.finish();
    outcome_.contents = "in " + count_of(used_.size(), "class folder");
    const auto is_renamed = [](const auto& entry) { return entry.first != entry.second; };
    const auto renamed = std::ranges::find_if(used_, is_renamed);
    if (renamed == used_.end()) return;
    write_file(folder_ / kClassList, as_bytes(to_text(Json(used_), 2) + "\n"));
    outcome_.notes.push_back(
        fmt::format("{} could not name a folder, so that {} became {}; {} has each folder's answer",
                    count_of(std::ranges::count_if(used_, is_renamed), "answer"), in_quotes(renamed->second),
                    in_quotes(renamed->first), kClassList));
  }

 private:
  bool try_claiming(const std::string& path) {
    const bool is_free = claim_.with(fold_text(path)).next();
    if (is_free) claim_.run();
    return is_free;
  }

  std::string free_path(const std::string& folder, const std::string& id, std::int64_t position,
                        std::string_view suffix) {
    if (std::string path = folder + "/" + short_file_name(id, suffix); try_claiming(path)) return path;
    const std::filesystem::path name = long_file_name(id, suffix);
    std::string path = folder + "/" + name.string();
    for (std::int64_t number = position + 1; !try_claiming(path); ++number) {
      path = fmt::format("{}/{}~{}{}", folder, name.stem().string(), number, name.extension().string());
    }
    return path;
  }

  std::filesystem::path folder_;
  ExportOutcome& outcome_;
  std::stop_token stop_;
  ClassNames classes_;
  MediaReader reader_;
  ScratchDatabase names_;
  Statement claim_;
  std::map<std::string, std::string> used_;  // each folder's answer
};

}  // namespace

void write_class_folders(const JobSelection& selection, const std::filesystem::path& folder, ExportOutcome& outcome,
                         const std::stop_token& stop) {
  ClassFolderWriter writer(selection, folder, outcome, stop);
  selection.for_each_taken(
      outcome, [&](const JobItem& item, const std::vector<Label>& labels) { writer.add(item, labels.front().answer); });
  writer.finish();
}

}  // namespace ommat
