// Pipes pass a token for the memory that they share: only the pipe that holds it may touch that memory, and a flag
// hands it on. A token's home is the smallest block that holds all its uses. Where that block repeats, the last pipe
// hands the token back to the first for the next round, and with n versions, n tokens go round in turn:
//
//   set V->MTE2 0; set V->MTE2 1
//   loop:
//     wait V->MTE2 slot; load a[slot]; set MTE2->V slot
//     wait MTE2->V slot; use a[slot];  set V->MTE2 slot;  slot = 1 - slot
//   wait V->MTE2 0; wait V->MTE2 1
//
// Each wait follows its set in the program, so nothing deadlocks. A token must come back before its flag is set again,
// so no flag is set twice. Between the cube and the vector cores, cross-core flags take the place of these.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "ascend/schedule/flags.h"

namespace tilewright::ascend {

// Gives the tile's versions their bytes, and declares it as the one that `slot` names.
Addition place_tile(const Tile& tile, int versions, const ir::Expr& slot, CoreKernel& kernel);

// Needs: no jump leaves a loop of `top`, which would skip a token's way home.
class Tokens {
 public:
  Tokens(Sequence& top, const std::vector<Tile>& tiles, Flags& flags, CoreKernel& kernel)
      : top_(top), tiles_(tiles), flags_(flags), kernel_(kernel) {}

  // Puts a storage under a token. Those that go the same way share one.
  void add(const ir::Storage& storage, bool add_versions);
  // Places the tiles that were added, and adds the flags. These refer to this object.
  void circulate();

 private:
  struct Token : Ring {
    Sequence* home = nullptr;
    std::set<Pipe> pipes;
    ir::Expr slot = 0;
    std::map<Route, int> first_ids;
  };

  const Tile* tile_of(const ir::Storage& storage) const;
  void circulate(Token& token);
  void place(Token& token);
  Additions& pass_along(Token& token, Sequence& sequence, Pipe& holder);
  void hand_over(Token& token, Pipe& holder, Pipe to, Additions& sets, Additions& waits, const Location& where);

  Sequence& top_;
  const std::vector<Tile>& tiles_;
  Flags& flags_;
  CoreKernel& kernel_;
  std::deque<Token> tokens_;
};

}  // namespace tilewright::ascend
