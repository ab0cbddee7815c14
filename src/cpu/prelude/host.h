// What a kernel asks of whoever runs it. Each thread that runs blocks has its own.
struct tw_host {
  void (*print)(tw_host*, const char* format, ...);
  void (*fail)(tw_host*, const char* message);  // an assertion failed
  void (*sync_grid)(tw_host*);                  // returns once each block has called it, or ended
  void (*poll)(tw_host*);                       // called now and then from a loop with no bound
  bool stopped;                                 // a callback sets it to make the kernel return
};

// Runs blocks [first, last) of `grid`, counted with x fastest. `arguments` holds the address or the bits of each
// parameter, then each size, then the address of each scratch buffer. `arena` starts at a multiple of 64 bytes.
using tw_entry = void(tw_host* host, const unsigned long long* arguments, const int* grid, char* arena, long long first,
                      long long last);
