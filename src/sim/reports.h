// The words of each fault. A `report_` function throws KernelFault, unless the user has turned its check off.
#pragma once

#include "sim/memory.h"

namespace tilewright::sim {

// "threads 4-7 of block (1, 0, 0)"
std::string who(const Block& block, const Warp& warp, Lanes lanes);
// "S[3, 5]"
std::string name_of(const Request& request);

[[noreturn]] void report(const Step& step, std::string_view message);

void report_bad_index(const Step& step, const Site* site, int lane, int64_t index, int64_t extent);
void report_stray(const Step& step, const Site& site, int lane, int64_t position, int64_t elements);
void report_misaligned(const Request& request, int alignment);

// `effect` is what the data does, such as "decides a branch".
void report_unwritten(Block& block, const Location& where, int thread, Origin origin, std::string_view effect);
void report_unwritten_output(const Request& request, const Datum& datum);

// With an access to the word at `word_address` by this block, or with one by another block.
void report_conflict(const Request& request, Use use, int64_t word_address, const Conflict& conflict);
void report_conflict(const Request& request, Use use, const BlockAccess& earlier);
void report_unawaited(const Request& request, Use use, const Site& operation);
void report_unfenced_register(const Request& request, const Site* access);

// deadlocks.cpp
[[noreturn]] void report_deadlock(Block& block);
// The block waits for others, which have ended or wait too.
[[noreturn]] void report_grid_deadlock(const Block& block, Block::Status status);
void report_missed_barrier(const Block& block, const std::vector<Warp*>& arrived);
void check_nothing_in_flight(Block& block);

// For both files.
std::string block_name(const Launch& launch, int64_t block);
std::string thread_names(const std::vector<int>& threads);
// An error at one line, followed by a note at another.
std::string two_sided(const Location& where, std::string_view message, const Location& other, std::string_view note);

}  // namespace tilewright::sim
