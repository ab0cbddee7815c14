// What the model's version of the vendor's API asks of the machine behind it. A `line` is one of the emitted source.

enum tw_use { tw_reads, tw_writes, tw_updates_atomically, tw_loads_lanes, tw_stores_lanes };
enum tw_signal { tw_set, tw_wait, tw_lock, tw_unlock, tw_drain, tw_arrive, tw_await_cores };

// What a copy to GM does in place of overwriting, under an atomic mode.
using tw_combiner = void(void* tensor, const void* given, long bytes);

struct tw_transfer {
  char* tile;
  char* tensor;
  long rows, length, tile_stride, tensor_stride;  // in bytes
  bool loads;
  int pad_bytes;           // the size of `pad`, or 0 for junk
  unsigned long long pad;  //
  tw_combiner* combine = nullptr;
};

// Any of these may throw.
struct tw_machine {
  char* spaces[5] = {};  // where UB, L1, L0A, L0B and L0C start
  long ub_bytes = 0;     // the cube sees the first vector core's UB, and the second's this far on
  int block = 0;
  int part = 0;  // which vector core, or 2 for the cube
  int thread = 0;
  char junk = 0;  // what undefined bytes hold

  // Returns how many of the bytes are there: only a register may be loaded from outside a tile.
  virtual long access(const void* address, long bytes, tw_use use, int line) = 0;
  // The same for a thread's own array, of which only a read before the first write is of interest.
  virtual void access_local(const void* address, long bytes, tw_use use, int line) = 0;
  // The array or tile that starts here holds nothing yet.
  virtual void undefine(void* start, int line) = 0;
  virtual void check_aligned(const void* address, long unit, int line) = 0;
  // That an address which was computed from `base` is in the same tile.
  virtual void check_reach(const void* base, const void* address, int line) = 0;
  // Orders a SIMD function's stores before its later loads, its later stores, or both.
  virtual void fence(bool loads, bool stores) = 0;
  virtual void transfer(const tw_transfer& transfer, int line) = 0;
  // `other` is the flag's other pipe, or the mode of a cross-core one.
  virtual void signal(tw_signal kind, int pipe, int other, int id, int line) = 0;
  // Queues `run` on a copy of the closure, for each thread, or once if there are 0.
  virtual void queue(int pipe, void (*run)(const void*), const void* closure, long bytes, int threads, int line) = 0;
  // The work that is running may overlap the next on its pipe.
  virtual void linger() = 0;
  virtual void sync_threads(int line) = 0;
  // The value that each lane of the warp gave.
  virtual const unsigned long long* exchange(unsigned long long value, int line) = 0;
  virtual void fail(const char* message, int line) = 0;
  virtual void poll() = 0;
  virtual void print(const char* format, ...) = 0;
  virtual unsigned short narrow(float value, bool is_bfloat) = 0;

 protected:
  ~tw_machine() = default;
};

// `arguments` holds the address or the bits of each of the kernel's.
using tw_entry = void(tw_machine* machine, const unsigned long long* arguments);
