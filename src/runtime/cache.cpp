#include "runtime/cache.h"

#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <vector>

#include "support/environment.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright::runtime {
namespace {

namespace fs = std::filesystem;

// An entry is this header, then its key, code and log. As it holds its whole key, file names are free to collide.
struct Header {
  std::array<char, 16> format{"tilewright v1\n"};
  uint64_t key_bytes = 0;
  uint64_t code_bytes = 0;
  uint64_t log_bytes = 0;
  uint64_t checksum = 0;  // of all that follows
};

constexpr int64_t default_megabytes = 1024;
// Listing a large cache takes longer than loading a kernel, so a process does it on its first store and then seldom.
constexpr int trims_per_filling = 16;

std::atomic<std::optional<bool>> enabled_by_program;

std::optional<std::string> setting(std::string_view name) {
  const auto ours = environment(concat("TILEWRIGHT_", name).c_str());
  return ours ? ours : environment(concat("TILELANG_", name).c_str());
}

int64_t byte_limit() {
  const auto text = setting("CACHE_MEGABYTES");
  const double megabytes = text ? std::strtod(text->c_str(), nullptr) : 0;
  return static_cast<int64_t>((megabytes > 0 ? std::min(megabytes, 1e9) : default_megabytes) * (1 << 20));
}

uint64_t fnv1a(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

std::string entry_folder() { return cache_folder() + "/kernels"; }

// Entries are code that we will run, so the folder is used only if no other user can write to it.
bool prepare(const std::string& folder) {
  std::error_code ignored;
  fs::create_directories(fs::path(folder).parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string encode(std::string_view key, const Artifact& artifact) {
  const std::string body = concat(key, artifact.code, artifact.log);
  const Header header{.key_bytes = key.size(),
                      .code_bytes = artifact.code.size(),
                      .log_bytes = artifact.log.size(),
                      .checksum = fnv1a(body)};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + body;
}

std::optional<Artifact> decode(std::string_view key, std::string_view entry) {
  Header header;
  if (entry.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, entry.data(), sizeof header);
  entry.remove_prefix(sizeof header);
  if (header.format != Header().format || header.checksum != fnv1a(entry)) return std::nullopt;
  if (header.key_bytes != key.size() || !entry.starts_with(key)) return std::nullopt;
  entry.remove_prefix(key.size());
  if (header.code_bytes > entry.size() || header.log_bytes != entry.size() - header.code_bytes) return std::nullopt;
  return Artifact{std::string(entry.substr(0, header.code_bytes)), std::string(entry.substr(header.code_bytes))};
}

struct Entry {
  fs::path path;
  fs::file_time_type used;
  int64_t bytes;
};

// Includes the drafts that a killed process left behind, which age and go like any entry.
std::vector<Entry> list_entries() {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(entry_folder(), error), end; !error && file != end; file.increment(error)) {
    if (!file->path().extension().string().starts_with(".entry")) continue;
    std::error_code gone;
    const Entry entry{file->path(), file->last_write_time(gone), static_cast<int64_t>(file->file_size(gone))};
    if (!gone) entries.push_back(entry);
  }
  return entries;
}

void trim_to(int64_t limit) {
  std::vector<Entry> entries = list_entries();
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used > b.used; });
  int64_t kept = 0;
  for (const Entry& entry : entries) {
    kept += entry.bytes;
    if (kept > limit) unlink(entry.path.c_str());
  }
}

void store(const std::string& path, const std::string& entry) {
  std::string draft = path + "-XXXXXX";
  std::FILE* file = fdopen(mkstemp(draft.data()), "wb");
  if (!file) return;
  const bool written = std::fwrite(entry.data(), 1, entry.size(), file) == entry.size();
  if (std::fclose(file) != 0 || !written || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());

  static std::atomic<int64_t> stored = 0;
  const int64_t limit = byte_limit();
  const int64_t interval = limit / trims_per_filling + 1;
  const int64_t before = stored.fetch_add(static_cast<int64_t>(entry.size()));
  if (before == 0 || before / interval != stored / interval) trim_to(limit - interval);
}

}  // namespace

Artifact cached(std::string_view key, FunctionRef<Artifact()> build) {
  const std::string folder = entry_folder();
  if (!cache_enabled() || !prepare(folder)) return build();
  const std::string path = concat(folder, '/', fnv1a(key), ".entry");
  if (auto artifact = decode(key, read_file(path).value_or(""))) {
    utimes(path.c_str(), nullptr);
    return *std::move(artifact);
  }
  Artifact artifact = build();
  store(path, encode(key, artifact));
  return artifact;
}

bool cache_enabled() {
  if (const std::optional<bool> choice = enabled_by_program) return *choice;
  std::string disabled = setting("DISABLE_CACHE").value_or("0");
  for (char& letter : disabled) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return disabled == "0" || disabled == "false" || disabled == "no" || disabled == "off";
}

void set_cache_enabled(bool enabled) { enabled_by_program = enabled; }

std::string cache_folder() {
  const auto home = environment("HOME");
  // No shell expands the ~ of a variable that a program or a Dockerfile sets.
  if (const auto folder = setting("CACHE_DIR"))
    return home && folder->starts_with("~/") ? *home + folder->substr(1) : *folder;
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder + "/tilewright";
  if (home) return *home + "/.cache/tilewright";
  return concat(environment("TMPDIR").value_or("/tmp"), "/tilewright-cache-", geteuid());
}

std::string cache_obstacle() {
  const std::string folder = entry_folder();
  const bool trusted = prepare(folder);
  if (access(folder.c_str(), F_OK) != 0) return folder + " cannot be made";
  if (!trusted) return folder + " is not used, because another user can write to it";
  return access(folder.c_str(), W_OK) != 0 ? folder + " is read-only" : "";
}

CacheUsage cache_usage() {
  CacheUsage usage{.limit = byte_limit()};
  for (const Entry& entry : list_entries()) {
    ++usage.entries;
    usage.bytes += entry.bytes;
  }
  return usage;
}

void clear_cache() { trim_to(-1); }

}  // namespace tilewright::runtime
