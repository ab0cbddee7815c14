// Stands in for libascendcl.so. It refuses calls that break the library's rules, and lists the others in ACL_LOG.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

namespace {

struct Loaded {
  std::string text;
  int device;
};
struct Attribute {
  int32_t id;
  uint32_t value[4];  // NOLINT(modernize-avoid-c-arrays)
};
struct Config {
  Attribute* attributes;
  size_t count;
};

int current = 0;
const char* problem = nullptr;
std::map<void*, bool> in_use;  // of each allocation, whether queued work may touch it

int refuse(const char* why) {
  problem = why;
  return 107000;
}
std::ofstream log() { return std::ofstream(std::getenv("ACL_LOG"), std::ios::app); }

}  // namespace

extern "C" {

const char* aclGetRecentErrMsg() { return problem; }
int aclrtGetDevice(int32_t* device) { return *device = current, 0; }
int aclrtSetDevice(int32_t device) {
  if (device > 1) return refuse("there are two devices");
  log() << "device " << (current = device) << '\n';
  return 0;
}

int aclrtBinaryLoadFromData(const char* data, size_t size, const void* options, Loaded** binary) {
  const std::string text(data, size);
  if (options || text.find("linked object\n// Ascend C") != 0 || text.back() != '\n')
    return refuse("this is no binary");
  *binary = new Loaded{text, current};
  log() << "load\n";
  return 0;
}

int aclrtBinaryGetFunction(const Loaded* binary, const char* name, Loaded** function) {
  if (binary->text.find(" void " + std::string(name) + '(') == std::string::npos) return refuse("no such kernel");
  *function = new Loaded{name, binary->device};
  return 0;
}

int aclrtLaunchKernelWithHostArgs(const Loaded* function, uint32_t blocks, void* stream, const Config* config,
                                  const unsigned char* arguments, size_t size, void* places, size_t place_count) {
  if (function->device != current) return refuse("the kernel belongs to another device");
  if (blocks < 1 || blocks > 65535 || size % 8 != 0 || places || place_count != 0) return refuse("a bad launch");
  if (config && (config->count != 1 || config->attributes->id != 2)) return refuse("a bad attribute");
  for (auto& [memory, used] : in_use) used = true;
  std::ofstream line = log();
  line << "launch " << function->text << ' ' << blocks << ' ' << reinterpret_cast<uintptr_t>(stream) << ' '
       << (config ? config->attributes->value[0] : 0) << ' ' << std::hex;
  for (size_t i = 0; i < size; ++i) line << arguments[i] / 16 << arguments[i] % 16;
  line << '\n';
  return 0;
}

int aclrtMalloc(void** memory, size_t bytes, int /*policy*/) {
  in_use[*memory = std::malloc(bytes)] = false;
  log() << "allocate " << bytes << '\n';
  return 0;
}
int aclrtMemset(void* memory, size_t room, int32_t value, size_t bytes) {
  if (!in_use.contains(memory) || bytes > room) return refuse("this memory cannot be set");
  log() << "set " << bytes << " to " << value << '\n';
  return 0;
}
int aclrtSynchronizeStream(void* /*stream*/) {
  for (auto& [memory, used] : in_use) used = false;
  return 0;
}
int aclrtFree(void* memory) {
  if (!in_use.contains(memory) || in_use[memory]) return refuse("this memory cannot be freed");
  in_use.erase(memory);
  std::free(memory);
  log() << "free\n";
  return 0;
}
}
