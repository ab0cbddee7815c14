#include "ir/verify.h"

#include <gtest/gtest.h>

namespace tilewright::ir {
namespace {

const Var i = variable("i");
const Buffer tile = make_buffer("S", Memory::Shared, DType::Int32, {4, 8});

Stmt store(Exprs indices, const Expr& value) { return stmt(Store{{tile, std::move(indices)}, value}, {}); }
Stmt loop(Block body) { return stmt(For{i, 0, 4, std::move(body)}, {}); }

void expect_rejected(const Block& body, std::string_view problem, Stage stage = Stage::Tile) {
  try {
    verify(body, {{}, {tile->storage}}, stage, "unroll");
    ADD_FAILURE() << "accepted, although " << problem;
  } catch (const InternalError& error) {
    const std::string message = error.what();
    EXPECT_NE(message.find("after pass 'unroll': " + std::string(problem)), std::string::npos) << message;
  }
}

TEST(Verify, AcceptsOneVariableInSeparateScopes) {
  const Stmt fill = loop({store({i, 0}, i)});
  EXPECT_NO_THROW(verify({stmt(Allocate{tile}, {}), fill, fill}, {}, Stage::Tile, "unroll"));
}

TEST(Verify, RejectsBrokenScopes) {
  expect_rejected({loop({}), store({0, 0}, i)}, "i is used where it is not declared");
  expect_rejected({loop({loop({})})}, "i is declared again");
  expect_rejected({stmt(Let{i, load({make_buffer("L", Memory::Local, DType::Int32, {1}), {0}})}, {})},
                  "L is used where it is not allocated");
  expect_rejected({stmt(Jump{Jump::Kind::Break}, {})}, "a jump has no serial loop");
}

TEST(Verify, RejectsWrongTypesAndRanks) {
  expect_rejected({store({0}, 1)}, "S has the wrong number of indices");
  expect_rejected({store({0, 0}, boolean(true))}, "a value differs from its buffer's type");
  expect_rejected({stmt(If{1}, {})}, "a condition is not a bool");
}

TEST(Verify, RejectsWhatLoweringLeftBehind) {
  expect_rejected({store({0, 0}, 1)}, "S has the wrong number of indices", Stage::Thread);
  expect_rejected({stmt(Parallel{}, {})}, "this statement is not legal", Stage::Thread);
}

}  // namespace
}  // namespace tilewright::ir
