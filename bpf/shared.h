/* The memory that both the probes and the tracer write. */
#pragma once

#include "bpf/sites.h"

#define MAX_PROCESSES 32768
#define MAX_CGROUPS   256
#define HOLD_SLOTS    4096
#define MARK_BITS     18
#define MARK_SLOTS    (1 << MARK_BITS)
#define GRANULE_BITS  16

/* A held thread goes on when the tracer has been silent for this long, or after the longer time. */
#define HOLD_SILENCE_NS 2000000000ULL
#define HOLD_LIMIT_NS   20000000000ULL

enum process_flag {
	PROCESS_FOLLOWED = 1 << 0,
	PROCESS_HOLD_SUSPECTS = 1 << 1,
	PROCESS_NEWBORN = 1 << 2, /* a child that has yet to pass the fork gate */
};

struct process_state {
	__u32 flags;
	__s32 anchor;  /* the thread that its links are filtered by */
	__u64 started; /* when this program image came to be followed */
};

/* Fixed before the programs are loaded, so that the verifier drops what is not used. */
struct settings {
	__u64 file_salt;
	__u64 deep_stack_room; /* no stack is copied while the ring holds more than this */
	__u32 pid_namespace;
	__s32 tracer;
	__u8 full_stacks;
};

enum link_state {
	LINK_FREE,
	LINK_LIVE,
	LINK_CLOSING, /* the kernel may still run it, beside the link that replaces it */
};

/* A group's probes serve many links. They have this id, which is always live. */
#define GROUP_LINK_ID 0
/* This one is never live. */
#define SILENT_LINK_ID (MAX_LINKS - 1)

struct shared {
	__u32 lost;
	__u32 generation; /* changes when a process_state does, to refresh the threads' copies */
	__u32 cgroup_count;
	__u32 all_flags; /* the process flags of --all, or 0 */
	__u32 closing;
	__u8 line_apart[64]; /* every probe reads the fields above; those below change often */
	__u64 heartbeat;
	__u64 last_ticket;
	__u32 criu_stops; /* how often the probes have stopped a criu */
	/* A slot has its ticket while the thread waits. Whoever changes it first decides the end.
	 */
	__u64 holds[HOLD_SLOTS];
	__u64 holders[HOLD_SLOTS]; /* of a hold in a gate: its ticket, and below that its thread */
	__u8 links[MAX_LINKS];
	/*
	 * The suspects: which handles are live or released, and which 64 KiB granules lie in
	 * released memory. A collision forgets an entry, which costs a stack and never a finding.
	 */
	__u32 marks[MARK_SLOTS];
	__u16 granules[MARK_SLOTS];
};

#define HOLD_RELEASED (1ULL << 63)
#define HOLD_PARKED   (1ULL << 62) /* with the ticket: see daemon/attach/parking.h */
#define MARK_RELEASED 1U

static inline __u64 mark_hash(__s32 pid, __u64 value)
{
	return (value ^ (__u64)pid << 44) * 0x9e3779b97f4a7c15ULL;
}

static inline __u32 mark_slot(__u64 hash)
{
	return hash >> (64 - MARK_BITS);
}

static inline __u32 mark_live(__u64 hash)
{
	return ((__u32)(hash >> 14) | 2U) & ~MARK_RELEASED;
}

/* Neighbouring granules have neighbouring slots, so that a large range is quick to mark. */
static inline __u32 granule_slot(__s32 pid, __u64 granule)
{
	return (granule + (__u32)pid * 40503U) & (MARK_SLOTS - 1);
}

static inline __u16 granule_mark(__s32 pid, __u64 granule)
{
	return mark_hash(pid, granule >> MARK_BITS) >> 48 | 1;
}
