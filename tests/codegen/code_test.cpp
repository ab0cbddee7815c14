#include "codegen/code.h"

#include <gtest/gtest.h>

#include <limits>

#include "codegen/names.h"
#include "codegen/prelude.h"

namespace tilewright::codegen {
namespace {

const Code a{"a"};
const Code b{"b"};
const Code c{"c"};

TEST(Code, HasParenthesesOnlyWhereTheyAreNeededOrHelp) {
  EXPECT_EQ(infix(infix(a, "*", b), "+", c).text, "a * b + c");
  EXPECT_EQ(infix(infix(a, "+", b), "*", c).text, "(a + b) * c");
  EXPECT_EQ(infix(infix(a, "-", b), "-", c).text, "a - b - c");
  EXPECT_EQ(infix(a, "-", infix(b, "-", c)).text, "a - (b - c)");
  EXPECT_EQ(infix(a, "*", infix(b, "/", c)).text, "a * (b / c)");
  EXPECT_EQ(infix(infix(a, "+", b), "&", c).text, "(a + b) & c");
  EXPECT_EQ(infix(infix(a, "<", b), "==", c).text, "(a < b) == c");
  EXPECT_EQ(infix(infix(a, "<", b), "&&", c).text, "a < b && c");
  EXPECT_EQ(prefix("-", prefix("-", a)).text, "-(-a)");
  EXPECT_EQ(subscript(prefix("(int*)", a), b).text, "((int*)a)[b]");
  EXPECT_EQ(infix(choice(a, b, c), "+", a).text, "(a ? b : c) + a");
}

TEST(Code, LiteralsAreExact) {
  EXPECT_EQ(literal({DType::Float32, 0, 0.1f}).text, "0.1f");
  EXPECT_EQ(literal({DType::Float32, 0, -0.0}).text, "-0.0f");
  EXPECT_EQ(literal({DType::Float32, 0, 0x1p-149}).text, "1e-45f");
  EXPECT_EQ(literal({DType::Float64, 0, 1.0 / 3}).text, "0.3333333333333333");
  EXPECT_EQ(literal({DType::Int32, std::numeric_limits<int32_t>::min()}).text, "-2147483647 - 1");
  EXPECT_EQ(literal({DType::UInt64, -1}).text, "18446744073709551615ull");
}

TEST(Code, StringsStayText) {
  EXPECT_EQ(string_literal("\"a\\\n?\?/é1"), R"("\"a\\\n?\?/\303\2511")");
  EXPECT_EQ(string_literal(std::string(1, '\0')), R"("\000")");
}

TEST(Names, AreSafeAndUnique) {
  Names names;
  names.reserve("threadIdx");
  EXPECT_EQ(names.fresh("acc"), "acc");
  EXPECT_EQ(names.fresh("acc"), "acc_1");
  EXPECT_EQ(names.fresh("acc_1"), "acc_1_1");
  EXPECT_EQ(names.fresh("float"), "float_1");
  EXPECT_EQ(names.fresh("expf"), "expf_1");
  EXPECT_EQ(names.fresh("threadIdx"), "threadIdx_1");
  EXPECT_EQ(names.fresh("__tw_floor__div"), "vtw_floor_div");
  EXPECT_EQ(names.fresh("矩阵"), "v");
  EXPECT_EQ(names.fresh("α2"), "v2");
}

TEST(Names, ReturnWhenTheirScopeEnds) {
  Names names;
  names.open_scope();
  EXPECT_EQ(names.fresh("i"), "i");
  names.open_scope();
  EXPECT_EQ(names.fresh("i"), "i_1");
  names.close_scope();
  names.close_scope();
  EXPECT_EQ(names.fresh("i"), "i");
}

TEST(Prelude, GivesOnlyWhatIsUsed) {
  const Prelude prelude({"// About the file.\n\nusing u32 = unsigned;\n\nint tw_a();\n\n// Like tw_a.\nint tw_b();\n",
                         "int tw_c() { return tw_a(); }\n"});
  EXPECT_EQ(prelude.needed_by("tw_c(\"tw_b\")"),
            "using u32 = unsigned;\n\nint tw_a();\n\nint tw_c() { return tw_a(); }\n\n");
  EXPECT_EQ(prelude.needed_by("tw_b()"), "using u32 = unsigned;\n\n// Like tw_a.\nint tw_b();\n\n");
}

}  // namespace
}  // namespace tilewright::codegen
