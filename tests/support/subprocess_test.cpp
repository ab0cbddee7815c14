#include "support/subprocess.h"

#include <gtest/gtest.h>

#include "tilewright/errors.h"

namespace tilewright {
namespace {

ProcessResult run(const std::vector<std::string>& arguments) {
  return run_process(arguments, [] {});
}

TEST(Subprocess, PassesEachArgumentAsText) {
  EXPECT_EQ(run({"printf", "%s|", "two words", "$HOME; 'x'"}).output, "two words|$HOME; 'x'|");
}

TEST(Subprocess, GivesTheStatusAndBothStreams) {
  const ProcessResult result = run({"sh", "-c", "echo out; echo error >&2; exit 3"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.output, "out\nerror\n");
}

TEST(Subprocess, AMissingProgramIsATargetError) { EXPECT_THROW(run({"no-such-compiler"}), TargetError); }

TEST(Subprocess, AnInterruptEndsTheChild) {
  struct Interrupt {};
  EXPECT_THROW(run_process({"sleep", "100000"}, [] { throw Interrupt(); }), Interrupt);
}

}  // namespace
}  // namespace tilewright
