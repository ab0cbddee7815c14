#include "support/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "support/environment.h"
#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright {
namespace {

[[noreturn]] void cannot(std::string_view action, const std::string& path, std::string_view help = "") {
  throw TargetError(concat("cannot ", action, ' ', path, ": ", std::generic_category().message(errno), help));
}

}  // namespace

std::optional<std::string> read_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (!file) return std::nullopt;
  std::string bytes;
  std::array<char, 16384> chunk;
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file)) bytes.append(chunk.data(), count);
  const bool failed = std::ferror(file) != 0;
  std::fclose(file);
  if (failed) return std::nullopt;
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  if (!file) cannot("write", path);
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (std::fclose(file) != 0 || !written) cannot("write", path);
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw TargetError(concat("cannot make the folder ", path, ": ", error.message()));
}

TemporaryFolder::TemporaryFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/tilewright-XXXXXX") {
  if (!mkdtemp(path_.data())) cannot("make", path_, "\nhelp: set TMPDIR to a folder that you can write to");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tilewright
