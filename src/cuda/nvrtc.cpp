#include "cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "cuda/api.h"
#include "cuda/printer/imports.h"
#include "runtime/backend.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/shared_library.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tilewright::cuda {
namespace {

constexpr int oldest_major = 12;
constexpr int newest_major = 13;

std::mutex folders_mutex;
std::vector<std::string> package_folders;

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// The path of the loaded library that holds an address.
std::string library_of(const void* address) {
  Dl_info found{};
  require(dladdr(address, &found) != 0, "no library holds this address");
  return found.dli_fname;
}

std::string own_folder() { return folder_of(library_of(&folders_mutex)); }

std::vector<std::string> candidate_paths() {
  std::unique_lock lock(folders_mutex);
  std::vector<std::string> packages = package_folders;
  lock.unlock();
  // A C++ program that links the library in our wheel finds NVIDIA's wheels beside it.
  packages.push_back(own_folder() + "../..");

  std::vector<std::string> paths;
  const int newest = driver_version() == 0 ? newest_major : std::max(driver_version() / 1000, oldest_major);
  for (int major = newest; major >= oldest_major; --major) {
    const std::string file = concat("libnvrtc.so.", major);
    for (const std::string& folder : packages) {
      paths.push_back(concat(folder, "/nvidia/cu", major, "/lib/", file));
      paths.push_back(concat(folder, "/nvidia/cuda_nvrtc/lib/", file));
    }
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
      if (const auto home = environment(variable)) paths.push_back(concat(*home, "/lib64/", file));
    }
    paths.push_back(file);
    paths.push_back("/usr/local/cuda/lib64/" + file);
  }
  return paths;
}

// This process asks NVRTC only for its version, but keeps it open, since it leaks when it is closed.
struct Nvrtc {
  explicit Nvrtc(const std::string& path) : library(path) {
    auto* version = library.symbol<int(int*, int*)>("nvrtcVersion");
    info.path = library_of(reinterpret_cast<void*>(version));
    version(&info.major, &info.minor);
  }

  SharedLibrary library;
  NvrtcInfo info{};
};

Nvrtc find_nvrtc() {
  constexpr std::string_view missing = "cannot compile for `cuda`: NVRTC was not found";
  const std::optional<std::string> chosen = environment("TILEWRIGHT_NVRTC");
  for (const std::string& path : chosen ? std::vector{*chosen} : candidate_paths()) {
    try {
      return Nvrtc(path);
    } catch (const TargetError& error) {
      if (chosen) throw TargetError(concat(missing, " where TILEWRIGHT_NVRTC says: ", error.what()));
    }
  }
  throw TargetError(
      concat(missing, "\nhelp: pip install ",
             driver_version() / 1000 == oldest_major ? "nvidia-cuda-nvrtc-cu12" : "'nvidia-cuda-nvrtc==13.*'",
             ", or set TILEWRIGHT_NVRTC to the path of libnvrtc.so"));
}

runtime::Artifact run_nvrtc(const std::string& source, const std::vector<std::string>& options) {
  const TemporaryFolder folder;
  write_file(folder / "kernel.cu", source);
  std::vector<std::string> command{own_folder() + "tilewright-nvrtc", nvrtc().path, folder / "kernel.cu",
                                   folder / "kernel.cubin"};
  command.insert(command.end(), options.begin(), options.end());
  const auto [status, log] = run_process(command, [] { runtime::check_interrupt(); });
  if (status != 0) throw TargetError(concat("NVRTC ended with the status ", status, log.empty() ? "" : ": ", log));
  std::string cubin = read_file(folder / "kernel.cubin").value_or("");
  if (cubin.empty()) throw CompileError(concat("NVRTC rejected the kernel:\n", log, advice_on(log)));
  return {std::move(cubin), log};
}

bool includes_a_header(std::string_view flag) {
  return flag.starts_with("-include=") || flag.starts_with("--pre-include=");
}

// Programs pass nvcc's flags. NVRTC refuses those that are meant for the host compiler or that it always has on.
std::vector<std::string> translate_nvcc_flags(const std::vector<std::string>& flags) {
  const auto is_any = [](std::string_view flag, std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), flag) != names.end();
  };
  std::vector<std::string> options;
  for (size_t index = 0; index < flags.size(); ++index) {
    std::string flag = flags[index];
    if (index + 1 < flags.size() && is_any(flag, {"-D", "-U", "-I"})) {
      flag += flags[++index];
    } else if (index + 1 < flags.size() && (is_any(flag, {"-Xptxas", "-Xcompiler"}) || flags[index + 1][0] != '-')) {
      flag += '=' + flags[++index];
    }
    // Unlike nvcc, NVRTC takes one assembler option or header at a time.
    if (flag.starts_with("-Xptxas=") || flag.starts_with("--ptxas-options=") || includes_a_header(flag)) {
      const size_t value = flag.find('=') + 1;
      for (size_t comma; (comma = flag.find(',')) != std::string::npos; flag.erase(value, comma + 1 - value)) {
        options.push_back(flag.substr(0, comma));
      }
    }
    options.push_back(flag);
  }
  std::erase_if(options, [](const std::string& flag) {
    // TileLang's own headers serve the code that it generates.
    if (includes_a_header(flag)) return flag.substr(flag.find('=') + 1).starts_with("tl_templates/");
    constexpr std::array dropped{"-O", "-W", "--expt-", "--extended-lambda", "-Xcompiler", "--compiler-options"};
    return std::any_of(dropped.begin(), dropped.end(), [&](const char* start) { return flag.starts_with(start); });
  });
  return options;
}

}  // namespace

const NvrtcInfo& nvrtc() {
  static const auto* found = new Nvrtc(find_nvrtc());  // never freed: other threads may be compiling at exit
  return found->info;
}

void set_package_folders(std::vector<std::string> folders) {
  const std::scoped_lock lock(folders_mutex);
  package_folders = std::move(folders);
}

runtime::Artifact compile(const std::string& source, gpu::Chip chip, const ir::Options& options) {
  const NvrtcInfo& info = nvrtc();
  std::vector<std::string> words{"-arch=" + chip.name(), "--ptxas-options=-v"};
  if (options.fast_math) words.emplace_back("--use_fast_math");
  // NVRTC's own cache would start the driver, and it does not keep the log.
  if (std::pair(info.major, info.minor) >= std::pair(12, 9)) words.emplace_back("--no-cache");
  for (std::string& word : translate_nvcc_flags(options.compile_flags)) words.push_back(std::move(word));

  const auto build = [&] { return run_nvrtc(source, words); };
  if (source.find("#include") != std::string::npos || std::any_of(words.begin(), words.end(), includes_a_header)) {
    // The user's own code reads files that no key can cover.
    const TemporaryFolder stand_ins;
    write_stand_in_headers(stand_ins.path());
    words.push_back("-I" + stand_ins.path());
    // A header that a flag names comes before the source, and so before the declarations that it takes for granted.
    if (const auto first = std::find_if(words.begin(), words.end(), includes_a_header); first != words.end())
      words.insert(first, "-include=tl_templates/cuda/common.h");
    words.push_back("-I" + folder_of(info.path) + "../include");
    words.push_back("-I" + environment("CUDA_HOME").value_or("/usr/local/cuda") + "/include");
    return build();
  }
  return runtime::cached(concat("nvrtc ", info.major, '.', info.minor, '\n', join(words, "\n"), "\n\n", source), build);
}

}  // namespace tilewright::cuda
