#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilewright {

// Nothing if the file cannot be read.
std::optional<std::string> read_file(const std::string& path);

// Throws TargetError unless all of it was written.
void write_file(const std::string& path, std::string_view bytes);

// With any parents that are missing. Throws TargetError if it cannot.
void make_folder(const std::string& path);

// A new private folder under TMPDIR, removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + '/' + std::string(name); }

 private:
  std::string path_;
};

}  // namespace tilewright
