/* What differs between x86-64 and aarch64. */
#pragma once

#include "bpf/state.bpf.h"

#ifdef __TARGET_ARCH_x86

#define STACK_POINTER 7
#define RED_ZONE      128

static __always_inline void load_registers(struct registers *to, const struct pt_regs *from)
{
	to->general[0] = from->ax;
	to->general[1] = from->dx;
	to->general[2] = from->cx;
	to->general[3] = from->bx;
	to->general[4] = from->si;
	to->general[5] = from->di;
	to->general[6] = from->bp;
	to->general[7] = from->sp;
	to->general[8] = from->r8;
	to->general[9] = from->r9;
	to->general[10] = from->r10;
	to->general[11] = from->r11;
	to->general[12] = from->r12;
	to->general[13] = from->r13;
	to->general[14] = from->r14;
	to->general[15] = from->r15;
	to->pc = from->ip;
	to->flags = from->flags;
}

/* As GUARD_FLAGS wants them: CF, PF, ZF, SF and OF. */
static __always_inline __u32 packed_flags(__u64 flags)
{
	return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16);
}

#define first_parameter(regs)  ((regs)->di)
#define second_parameter(regs) ((regs)->si)
#define program_counter(regs)  ((regs)->ip)
#define system_call(regs)      ((regs)->orig_ax)
#define thread_pointer(task)   BPF_CORE_READ(task, thread.fsbase)

#else

#define STACK_POINTER 31
#define RED_ZONE      0

static __always_inline void load_registers(struct registers *to, const struct pt_regs *from)
{
#pragma unroll
	for (int i = 0; i < STACK_POINTER; i++)
		to->general[i] = from->regs[i];
	to->general[STACK_POINTER] = from->sp;
	to->pc = from->pc;
	to->flags = from->pstate;
}

static __always_inline __u32 packed_flags(__u64 flags)
{
	return flags >> 28 & 15;
}

#define first_parameter(registers)  ((registers)->regs[0])
#define second_parameter(registers) ((registers)->regs[1])
#define program_counter(regs)       ((regs)->pc)
#define system_call(regs)           ((regs)->syscallno)
#define thread_pointer(task)        BPF_CORE_READ(task, thread.uw.tp_value)

#endif
