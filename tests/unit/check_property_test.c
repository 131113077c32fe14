/*
 * Random legal programs give no finding, and with one fault put in give exactly that finding.
 *
 * A call takes three steps (entry, effect, return), between which other threads run. Values are
 * reused at once, calls fail, results go unseen, events are lost, and the trace may begin late or
 * pass through an export. SEEDS in the environment asks for more programs.
 */
#include "tests/unit/check_rig.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PROCESSES 4
#define THREADS   3
#define SLOTS     12 /* values in each heap: few, so that they are reused */
#define STEPS     1500
#define GDR       0x10
#define DOMAIN    0x20
#define LNI       0x30

enum heap {
	OBJECTS,
	DEVICE,
	HEAPS
};

enum species_id {
	STREAM,
	EVENT,
	MEMORY,
	IMPORT,
	ALLOCATION,
	PIN,
	REGION,
	MD,
	SPECIES,
	NOTHING
};

static const struct species {
	const char *create, *made, *use, *used, *release, *released;
	enum heap heap;
	bool in_context;
	int error;
	enum finding_kind second_release, late_use;
} species[SPECIES] = {
	[STREAM] = { "cuStreamCreate", "phStream", "cuStreamSynchronize", "hStream",
		     "cuStreamDestroy", "hStream", OBJECTS, true, 400, KIND_DOUBLE_RELEASE,
		     KIND_USE_AFTER_RELEASE },
	[EVENT] = { "cuEventCreate", "phEvent", "cuEventQuery", "hEvent", "cuEventDestroy",
		    "hEvent", OBJECTS, true, 400, KIND_DOUBLE_RELEASE, KIND_USE_AFTER_RELEASE },
	[MEMORY] = { "cuMemAlloc", "dptr", "cuMemsetD8", "dstDevice", "cuMemFree", "dptr", DEVICE,
		     true, 1, KIND_DOUBLE_RELEASE, KIND_USE_AFTER_RELEASE },
	[IMPORT] = { "cuIpcOpenMemHandle", "pdptr", "cuMemsetD8", "dstDevice",
		     "cuIpcCloseMemHandle", "dptr", DEVICE, true, 1, KIND_DOUBLE_UNMAP,
		     KIND_USE_AFTER_RELEASE },
	[ALLOCATION] = { "cuMemCreate", "handle", "cuMemGetAllocationPropertiesFromHandle",
			 "handle", "cuMemRelease", "handle", OBJECTS, false, 1, KIND_DOUBLE_RELEASE,
			 KIND_USE_AFTER_RELEASE },
	[PIN] = { "gdr_pin_buffer", "handle", "gdr_get_info", "handle", "gdr_unpin_buffer",
		  "handle", OBJECTS, false, 22, KIND_USE_AFTER_UNPIN, KIND_USE_AFTER_UNPIN },
	[REGION] = { "fi_mr_reg", "mr", "fi_send", "desc", "fi_close", "fid", OBJECTS, false, -22,
		     KIND_USE_AFTER_UNPIN, KIND_USE_AFTER_UNPIN },
	[MD] = { "cxil_map", "md", "cxil_update_md", "md", "cxil_unmap", "md", OBJECTS, false, -22,
		 KIND_DOUBLE_UNMAP, KIND_USE_AFTER_UNPIN },
};

struct slot {
	enum species_id species; /* of what is or last was here */
	unsigned references;
	bool busy;
	bool mapped;
	bool witnessed; /* the checker saw its creation and, if it is dead, its release */
	uint64_t size, token;
	struct slot *source;
	unsigned importers;
};

enum deed {
	CREATE,
	AGAIN,
	USE,
	RELEASE,
	EXPORT,
	MAP,
	UNMAP
};

struct thread {
	enum {
		IDLE,
		ENTERED,
		DONE
	} phase;
	enum deed deed;
	enum species_id species;
	struct slot *slot, *source;
	const char *fn, *arg;
	uint64_t value, size, token;
	int64_t ret;
	bool entry_seen;
};

struct process {
	int32_t pid;
	unsigned attach_step;
	bool traced;
	struct slot slots[HEAPS * SLOTS];
	struct thread threads[THREADS];
};

struct world {
	struct rig *rig;
	uint64_t random, tokens;
	unsigned seed, losing, loss_rate;
	const char *unwatched; /* a function whose return has no probe */
	struct process processes[PROCESSES];
};

static unsigned pick(struct world *world, unsigned count)
{
	return rig_pick(&world->random, count);
}

static uint64_t value_of(const struct process *process, const struct slot *slot)
{
	size_t index = slot - process->slots;

	return index < SLOTS ? 0x1000 + index * 0x40 : 0x7f0000000000 + (index << 24);
}

static bool is_seen(const struct world *world, const struct process *process)
{
	return process->traced && !world->losing;
}

static void emit(struct world *world, struct process *process, struct thread *thread,
		 enum event_type type, const int64_t *ret)
{
	uint64_t mapping = thread->value << 16;

	if (is_seen(world, process))
		rig_send(world->rig, type, process->pid, process->pid + (thread - process->threads),
			 thread->fn,
			 RIG_ARGS({ "g", GDR }, { "domain", DOMAIN }, { "lni", LNI },
				  { "va", mapping }, { "bytesize", thread->size }, { "size", 4096 },
				  { "pHandle", thread->token }, { "handle", thread->token },
				  { thread->arg, thread->value }),
			 ret);
}

static void set_call(struct thread *thread, enum deed deed, const char *fn, const char *arg)
{
	thread->deed = deed;
	thread->fn = fn;
	thread->arg = arg;
}

static bool plan_create(struct world *world, struct process *process, struct thread *thread)
{
	struct process *peer = &world->processes[pick(world, PROCESSES)];
	struct slot *source = &peer->slots[DEVICE * SLOTS + pick(world, SLOTS)];

	thread->species = pick(world, SPECIES);
	thread->size = 512ULL << pick(world, 15);
	set_call(thread, CREATE, species[thread->species].create, species[thread->species].made);
	if (thread->species != IMPORT)
		return true;
	if (peer == process || source->species != MEMORY || !source->references || !source->token ||
	    source->busy)
		return false;
	source->importers++;
	thread->source = source;
	thread->size = source->size;
	thread->token = source->token;
	return true;
}

static bool plan_on(struct world *world, struct thread *thread, struct slot *slot)
{
	const struct species *kind = &species[slot->species];
	unsigned choice = pick(world, 4);

	thread->token = slot->token;
	if (choice == 0) {
		set_call(thread, USE, kind->use, kind->used);
		thread->value += kind->heap == DEVICE ? pick(world, slot->size) : 0;
	} else if (slot->species == PIN && (slot->mapped || choice == 1)) {
		set_call(thread, slot->mapped ? UNMAP : MAP, slot->mapped ? "gdr_unmap" : "gdr_map",
			 "handle");
	} else if (choice == 1 && slot->species == MEMORY) {
		thread->token = slot->token ? slot->token : ++world->tokens;
		set_call(thread, EXPORT, "cuIpcGetMemHandle", "dptr");
	} else if (choice == 1 && slot->species == IMPORT) {
		set_call(thread, AGAIN, kind->create, kind->made);
	} else if (choice == 1 && slot->species == ALLOCATION) {
		set_call(thread, AGAIN, "cuMemRetainAllocationHandle", "handle");
	} else {
		set_call(thread, RELEASE, kind->release, kind->released);
	}
	return thread->deed != RELEASE || !slot->importers;
}

static void enter(struct world *world, struct process *process, struct thread *thread)
{
	struct slot *slot = &process->slots[pick(world, HEAPS * SLOTS)];

	*thread = (struct thread){ .value = value_of(process, slot), .species = slot->species };
	if (slot->busy || !(slot->references ? plan_on(world, thread, slot)
					     : plan_create(world, process, thread)))
		return;
	if (slot->references) {
		thread->slot = slot;
		slot->busy = true;
	}
	thread->phase = ENTERED;
	thread->entry_seen = is_seen(world, process);
	emit(world, process, thread,
	     strcmp(thread->fn, world->unwatched) ? EVENT_ENTER : EVENT_CALL, NULL);
}

static void allocate(struct process *process, struct thread *thread)
{
	struct slot *slot = &process->slots[species[thread->species].heap * SLOTS];
	struct slot *end = slot + SLOTS;

	while (slot < end && slot->references)
		slot++;
	if (slot == end) {
		thread->ret = species[thread->species].error;
		return;
	}
	*slot = (struct slot){
		thread->species,         1, true, .size = thread->size, .token = thread->token,
		.source = thread->source
	};
	thread->slot = slot;
	thread->value = value_of(process, slot);
}

static void take_effect(struct world *world, struct process *process, struct thread *thread)
{
	struct slot *slot = thread->slot;
	bool can_fail =
		thread->deed != UNMAP && !(thread->deed == RELEASE && thread->species == PIN);

	thread->phase = DONE;
	/* Such an error says nothing against the handle. */
	if (can_fail && pick(world, 8) == 0)
		thread->ret = thread->species < PIN ? 2 : thread->species == PIN ? ENOMEM : -ENOMEM;
	else if (!slot)
		allocate(process, thread);
	else if (thread->deed == AGAIN)
		slot->references++;
	else if (thread->deed == EXPORT)
		slot->token = thread->token;
	else if (thread->deed == MAP || thread->deed == UNMAP)
		slot->mapped = thread->deed == MAP;
	else if (thread->deed == RELEASE && --slot->references == 0 && slot->source)
		slot->source->importers--;
	if (thread->ret && slot && strcmp(thread->fn, world->unwatched) == 0)
		slot->witnessed = false;
	if (thread->ret && thread->source)
		thread->source->importers--;
	if (slot && !slot->references) {
		/* Its value is free before the call returns. */
		slot->witnessed &= thread->entry_seen;
		slot->busy = false;
		thread->slot = NULL;
	}
}

static void leave(struct world *world, struct process *process, struct thread *thread)
{
	bool watched = strcmp(thread->fn, world->unwatched) != 0;

	if (watched)
		emit(world, process, thread, EVENT_RETURN, &thread->ret);
	if (thread->slot && thread->deed == CREATE)
		thread->slot->witnessed = watched && is_seen(world, process);
	if (thread->slot)
		thread->slot->busy = false;
	thread->phase = IDLE;
}

static bool advance(struct world *world, struct process *process, struct thread *thread)
{
	if (thread->phase == ENTERED)
		take_effect(world, process, thread);
	else if (thread->phase == DONE)
		leave(world, process, thread);
	else
		return false;
	return true;
}

static void quiesce(struct world *world, struct process *process)
{
	for (int i = 0; i < THREADS; i++)
		while (advance(world, process, &process->threads[i]))
			;
}

static void tell(struct world *world, struct process *process, const char *fn, int64_t ret)
{
	if (is_seen(world, process))
		rig_call(world->rig, process->pid, fn,
			 RIG_ARGS({ "pctx", 0xc0 }, { "dev", 1 }, { "lni", LNI }), ret);
}

/* A reset ends all that the context owns; the same values then come again. */
static void reset_context(struct world *world, struct process *process)
{
	struct slot *slots = process->slots;

	quiesce(world, process);
	for (int i = 0; i < HEAPS * SLOTS; i++)
		if (slots[i].references && (slots[i].importers || slots[i].source))
			return;
	tell(world, process, "cuDevicePrimaryCtxReset", 0);
	for (int i = 0; i < HEAPS * SLOTS; i++)
		if (slots[i].references && species[slots[i].species].in_context)
			slots[i] = (struct slot){ .species = NOTHING };
}

static void lose_events(struct world *world)
{
	if (world->losing && --world->losing == 0)
		rig_event(world->rig, (struct event){ EVENT_LOSS, .loss = { 1 } });
	else if (!world->losing && world->loss_rate && pick(world, world->loss_rate) == 0)
		world->losing = 2 + pick(world, 30);
	for (int p = 0; world->losing && p < PROCESSES; p++) {
		for (int i = 0; i < HEAPS * SLOTS; i++)
			world->processes[p].slots[i].witnessed = false;
	}
}

static void attach(struct world *world, struct process *process)
{
	process->traced = true;
	rig_start(world->rig, process->pid, process->attach_step == 0);
	if (process->attach_step)
		return;
	tell(world, process, "cuDevicePrimaryCtxRetain", 0);
	tell(world, process, "gdr_open", GDR);
	tell(world, process, "cxil_alloc_lni", 0);
}

/* Misuses a dead handle, if the checker has seen one die. */
static bool put_fault_in(struct world *world, struct process *process, enum finding_kind *kind)
{
	struct slot *slot = &process->slots[pick(world, HEAPS * SLOTS)];
	bool release = pick(world, 2);
	const struct species *its;

	quiesce(world, process);
	if (slot->references || !slot->witnessed || !is_seen(world, process))
		return false;
	its = &species[slot->species];
	*kind = release ? its->second_release : its->late_use;
	rig_call(world->rig, process->pid, release ? its->release : its->use,
		 RIG_ARGS({ release ? its->released : its->used, value_of(process, slot) }),
		 its->error);
	if (!world->rig->findings || world->rig->last.handle != value_of(process, slot))
		fail_msg("seed %u: %s on %#" PRIx64 " was missed, with '%s' unwatched", world->seed,
			 release ? its->release : its->use, value_of(process, slot),
			 world->unwatched);
	return true;
}

static void make_world(struct world *world, struct rig *rig, unsigned seed)
{
	const struct species *blind;

	*world = (struct world){ .rig = rig, .random = seed, .seed = seed };
	world->loss_rate = pick(world, 2) ? 300 : 0;
	blind = &species[pick(world, SPECIES)];
	world->unwatched = pick(world, 2) ? "" : pick(world, 2) ? blind->create : blind->release;
	for (int p = 0; p < PROCESSES; p++) {
		world->processes[p].pid = 100 * (p + 1);
		world->processes[p].attach_step = pick(world, 2) ? 0 : pick(world, STEPS / 3);
	}
	rig_reset(rig);
}

/* Returns whether a fault went in. */
static bool run(struct rig *rig, unsigned seed, bool faulty)
{
	static const int32_t pids[PROCESSES] = { 100, 200, 300, 400 };
	struct world world;
	enum finding_kind kind = KIND_COUNT;
	bool injected = false;

	make_world(&world, rig, seed);
	for (unsigned step = 0; step < STEPS; step++) {
		struct process *process = &world.processes[pick(&world, PROCESSES)];
		struct thread *thread = &process->threads[pick(&world, THREADS)];

		for (int p = 0; p < PROCESSES; p++)
			if (world.processes[p].attach_step == step)
				attach(&world, &world.processes[p]);
		lose_events(&world);
		if (step == STEPS / 2 && seed % 3 == 0)
			rig_carry_over(rig, pids, PROCESSES);
		if (faulty && !injected && step > STEPS / 2)
			injected = put_fault_in(&world, process, &kind);
		if (pick(&world, 100) == 0)
			reset_context(&world, process);
		else if (!advance(&world, process, thread))
			enter(&world, process, thread);
		if (rig->findings != injected || (injected && rig->last.kind != kind))
			fail_msg("seed %u, step %u, %s unwatched: %zu findings; the last: %s (%s)",
				 seed, step, world.unwatched, rig->findings, rig->message,
				 rig->history);
	}
	return injected;
}

static void legal_programs_are_silent(void **state)
{
	for (unsigned seed = 1; seed <= rig_seeds(1000); seed++)
		run(*state, seed, false);
}

static void one_fault_gives_that_finding(void **state)
{
	unsigned injected = 0;

	for (unsigned seed = 1; seed <= rig_seeds(1000); seed++)
		injected += run(*state, seed, true);
	assert_true(injected > rig_seeds(1000) * 9 / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(legal_programs_are_silent),
		cmocka_unit_test(one_fault_gives_that_finding),
	};

	return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
