// What emitted code needs on an NPU. These are macros, since each kind of function may call only its own kind.

#include "c_api/asc_simd.h"
#include "simt_api/asc_bf16.h"
#include "simt_api/asc_fp16.h"
#include "simt_api/asc_simt.h"

#define tw_ub(type, offset) ((__ubuf__ type*)(uintptr_t)(offset))

#define tw_l1(type, offset) ((__cbuf__ type*)(uintptr_t)(offset))

#define tw_l0a(type, offset) ((__ca__ type*)(uintptr_t)(offset))

#define tw_l0b(type, offset) ((__cb__ type*)(uintptr_t)(offset))

#define tw_l0c(type, offset) ((__cc__ type*)(uintptr_t)(offset))

#define tw_read(element) (element)

#define tw_write(element) (element)

#define tw_read_local(element) (element)

#define tw_write_local(element) (element)

#define tw_undefined(contents) ((void)0)

#define tw_within(index, size) (index)

#define tw_start(offset, size) (offset)

#define tw_divisor(x) (x)

#define tw_forever() true

#define tw_check(condition, message) assert(condition)

#define tw_truncate(type, x) ((type)(x))

#define tw_sync_warp() asc_threadfence_block()
