/* What the unwinder needs to know of the processor. Registers go by their DWARF numbers. */
#pragma once

#include "base/base.h"

#if defined(__x86_64__)
#define REGISTER_FP         6
#define REGISTER_SP         7
#define REGISTER_RETURN     16
#define REGISTER_COUNT      17
#define PUSHED_BY_CALL      8
#define RETURN_ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
#define REGISTER_FP         29
#define REGISTER_RETURN     30
#define REGISTER_SP         31
#define REGISTER_COUNT      32
#define PUSHED_BY_CALL      0
/* The bits above may hold a pointer authentication code. */
#define RETURN_ADDRESS_MASK ((1ULL << 48) - 1)
#else
#error "only x86-64 and aarch64 are supported"
#endif

/* Stands for the canonical frame address where a register is expected. */
#define REGISTER_CFA REGISTER_COUNT
