/* The parts of the kernel's interface that never move: integers, constants and saved registers. */
#pragma once

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <stdbool.h>

enum {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_LRU_HASH = 9,
	BPF_MAP_TYPE_RINGBUF = 27,
	BPF_MAP_TYPE_TASK_STORAGE = 29,
};

#define BPF_ANY                        0
#define BPF_NOEXIST                    1
#define BPF_F_NO_PREALLOC              1
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1
#define BPF_RB_NO_WAKEUP               1
#define BPF_RB_FORCE_WAKEUP            2
#define BPF_RB_AVAIL_DATA              0

#define ENOENT                       2
#define SIGILL                       4
#define SIGTRAP                      5
#define SIGABRT                      6
#define SIGBUS                       7
#define SIGFPE                       8
#define SIGSEGV                      11
#define SIGSTOP                      19
#define SIGSYS                       31
#define SIG_DFL                      0
#define SIG_IGN                      1
#define SI_KERNEL                    0x80
#define SA_NODEFER                   0x40000000
#define SIGNAL_GROUP_EXIT            4
#define BINPRM_FLAGS_ENFORCE_NONDUMP 1

#ifdef __TARGET_ARCH_x86
#define SYS_EXIT_GROUP 231

struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};
#else
#define SYS_EXIT_GROUP 94

struct pt_regs {
	__u64 regs[31];
	__u64 sp, pc, pstate, orig_x0;
	__s32 syscallno;
};
#endif
