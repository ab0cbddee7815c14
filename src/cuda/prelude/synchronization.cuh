// Barriers, and waits for asynchronous work.

// The lanes of this thread's warp, in a block whose last warp is not whole.
template <unsigned Threads>
tw_inline unsigned tw_lanes() {
  return threadIdx.x / 32 < Threads / 32 ? ~0u : (1u << Threads % 32) - 1;
}

tw_inline void tw_named_barrier(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

tw_inline void tw_let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

tw_inline void tw_await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

tw_inline void tw_arrive_at_barrier(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

tw_inline void tw_commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
tw_inline void tw_await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

tw_inline void tw_commit_bulk_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until their sources have been read.
template <int Pending>
tw_inline void tw_await_bulk_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

tw_inline void tw_fence_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

tw_inline void tw_commit_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
tw_inline void tw_await_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

tw_inline void tw_fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

tw_inline void tw_fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

tw_inline void tw_fence_acquire_release() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// Unlike a full fence, it need not wait for this thread's stores. PTX has it from version 8.6.
tw_inline void tw_fence_acquire() {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  tw_fence_acquire_release();
#endif
}

tw_inline void tw_fence_sequential() { asm volatile("fence.sc.gpu;" ::: "memory"); }

template <int Count>
tw_inline void tw_increase_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
tw_inline void tw_decrease_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

tw_inline void tw_barrier_init(unsigned barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

tw_inline void tw_arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

tw_inline void tw_expect(unsigned barrier, unsigned bytes) {
  asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

tw_inline void tw_arrive_expecting(unsigned barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

tw_inline void tw_arrive_after_copies(unsigned barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

#if __CUDA_ARCH__ >= 900
#define tw_test_phase "mbarrier.try_wait.parity.shared.b64"
#else
#define tw_test_phase "mbarrier.test_wait.parity.shared.b64"
#endif

// Until the phase of this parity is over.
tw_inline void tw_wait(unsigned barrier, unsigned parity) {
  asm volatile("{ .reg .pred over; again: " tw_test_phase " over, [%0], %1; @!over bra again; }" ::"r"(barrier),
               "r"(parity)
               : "memory");
}

// The number of the first assertion that failed, which the host reads and clears.
extern "C" {
__device__ unsigned tw_failed_assert;
}

// Unlike a trap, this leaves the context usable.
tw_inline void tw_fail(unsigned assertion) {
  atomicCAS(&tw_failed_assert, 0, assertion);
  asm volatile("exit;" ::: "memory");
}

tw_inline bool tw_has_failed() { return *(volatile unsigned*)&tw_failed_assert != 0; }

// A thread that failed an assertion will never arrive.
tw_inline void tw_wait_or_quit(unsigned barrier, unsigned parity) {
  while (true) {
    int over;
    asm volatile("{ .reg .pred p; " tw_test_phase " p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(over)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    if (over) return;
    if (tw_has_failed()) asm volatile("exit;" ::: "memory");
  }
}

// The blocks' shares add up to 2^31, so the last arrival flips the top bit and leaves the rest ready for the next use.
__device__ unsigned tw_grid_arrivals;
template <class Abandoned>
tw_inline void tw_grid_barrier(Abandoned abandoned) {
  __syncthreads();
  if (threadIdx.x == 0) {
    const unsigned others = gridDim.x * gridDim.y * gridDim.z - 1;
    const unsigned share = blockIdx.x + blockIdx.y + blockIdx.z == 0 ? 0x80000000 - others : 1;
    tw_fence_acquire_release();
    const unsigned before = atomicAdd(&tw_grid_arrivals, share);
    while (int(before ^ tw_atomic_load(&tw_grid_arrivals)) >= 0 && !abandoned()) {
    }
    if (abandoned()) atomicExch(&tw_grid_arrivals, 0);
    tw_fence_acquire_release();
  }
  __syncthreads();
  if (abandoned()) asm volatile("exit;" ::: "memory");
}
