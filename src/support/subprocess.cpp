#include "support/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <system_error>

#include "support/text.h"
#include "tilewright/errors.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): not every system's headers have it

namespace tilewright {
namespace {

constexpr int poll_milliseconds = 100;

class Child {
 public:
  explicit Child(const std::vector<std::string>& arguments) {
    std::vector<char*> words;
    words.reserve(arguments.size() + 1);
    for (const std::string& argument : arguments) words.push_back(const_cast<char*>(argument.c_str()));
    words.push_back(nullptr);
    if (const int error = spawn(words.data())) {
      throw TargetError(concat("cannot run ", arguments.front(), ": ", std::generic_category().message(error)));
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    close(output_);
    if (id_ == 0) return;
    kill(-id_, SIGKILL);
    wait();
  }

  // Appends what the child writes within a short time. False once it has closed its output.
  bool read_into(std::string& text) const {
    pollfd request{.fd = output_, .events = POLLIN};
    if (poll(&request, 1, poll_milliseconds) <= 0) return true;
    std::array<char, 4096> chunk;
    const ssize_t count = read(output_, chunk.data(), chunk.size());
    if (count > 0) text.append(chunk.data(), count);
    return count > 0 || (count < 0 && errno == EINTR);
  }

  int wait() {
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
    id_ = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  int spawn(char** words) {
    // Another thread's child must not inherit the pipe before it is marked, or we would wait for that child too.
    static std::mutex spawning;
    const std::scoped_lock lock(spawning);
    std::array<int, 2> ends;
    if (pipe(ends.data()) != 0) return errno;
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    // A group of its own lets one signal end a compiler together with the programs that it runs.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawnp(&id_, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);

    close(ends[1]);
    if (error != 0) close(ends[0]);
    output_ = ends[0];
    return error;
  }

  pid_t id_ = 0;
  int output_ = -1;
};

}  // namespace

ProcessResult run_process(const std::vector<std::string>& arguments, FunctionRef<void()> while_waiting) {
  Child child(arguments);
  std::string output;
  while (child.read_into(output)) while_waiting();
  return {child.wait(), std::move(output)};
}

}  // namespace tilewright
