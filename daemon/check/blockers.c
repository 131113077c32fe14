/* What will not survive a checkpoint. */
#include "check/account.h"
#include "check/state.h"

#define BIT(obstacle) (1U << (obstacle))
#define NEVER_SAVED   (BIT(OBSTACLE_GDR) | BIT(OBSTACLE_NIC))

/*
 * What drivers are known not to restore, and known to. For the rest, and for a driver with no row,
 * the checker only warns.
 */
static const struct driver_limits {
	unsigned first, last;
	unsigned unsupported, supported;
} driver_limits[] = {
	{ 1, 570,
	  BIT(OBSTACLE_IPC) | BIT(OBSTACLE_SHAREABLE) | BIT(OBSTACLE_MANAGED) |
		  BIT(OBSTACLE_MULTICAST),
	  0 },
};

static const struct {
	const char *one, *many, *why;
} obstacles[OBSTACLE_COUNT] = {
	[OBSTACLE_IPC] = { "IPC handle", "IPC handles",
			   "the driver does not checkpoint what is shared through IPC" },
	[OBSTACLE_SHAREABLE] = { "shared allocation", "shared allocations",
				 "the driver does not checkpoint exported or imported memory" },
	[OBSTACLE_MANAGED] = { "managed allocation", "managed allocations",
			       "the driver does not checkpoint managed memory" },
	[OBSTACLE_MULTICAST] = { "multicast handle", "multicast handles",
				 "the driver does not checkpoint multicast objects and bindings" },
	[OBSTACLE_GDR] = { "gdrcopy pin", "gdrcopy pins",
			   "a gdrcopy pin lives in the kernel, where no checkpoint saves it" },
	[OBSTACLE_NIC] = { "NIC registration", "NIC registrations",
			   "a registration lives in the NIC, where no checkpoint saves it" },
};

unsigned driver_of_cuda_version(uint32_t cuda_version)
{
	/* The newest driver that reports each version. */
	static const struct {
		uint32_t cuda;
		unsigned driver;
	} releases[] = { { 12040, 550 }, { 12050, 555 }, { 12060, 560 }, { 12070, 565 },
			 { 12080, 570 }, { 12090, 575 }, { 13000, 580 } };

	for (size_t i = 0; cuda_version && i < ARRAY_SIZE(releases); i++)
		if (cuda_version <= releases[i].cuda)
			return releases[i].driver;
	return 0;
}

static enum obstacle obstacle_of(const struct handle *handle)
{
	const struct note *export = handle_note(handle, NOTE_EXPORT);

	if (handle_info(handle)->obstacle || !export)
		return handle_info(handle)->obstacle;
	return handle_is(handle, ANY_ALLOCATION | ANY_POOL | ONLY(CUDA_POOL_MEMORY))
		       ? OBSTACLE_SHAREABLE
		       : OBSTACLE_IPC;
}

enum survival handle_survival(const struct handle *handle)
{
	unsigned driver = handle->process->checkpoint.driver;
	unsigned obstacle = BIT(obstacle_of(handle));

	if (obstacle == BIT(OBSTACLE_NONE))
		return SURVIVES;
	if (obstacle & NEVER_SAVED)
		return DOES_NOT_SURVIVE;
	for (size_t i = 0; i < ARRAY_SIZE(driver_limits); i++) {
		const struct driver_limits *limits = &driver_limits[i];

		if (driver < limits->first || driver > limits->last)
			continue;
		if (obstacle & limits->unsupported)
			return DOES_NOT_SURVIVE;
		if (obstacle & limits->supported)
			return SURVIVES;
	}
	return MAY_NOT_SURVIVE;
}

const char *obstacle_text(const struct handle *handle)
{
	return obstacles[obstacle_of(handle)].why;
}

const char *handle_blocker(const struct handle *handle)
{
	return handle_survival(handle) == SURVIVES ? NULL : obstacle_text(handle);
}

const struct handle *handle_peer(const struct handle *handle)
{
	const struct note *export = handle_note(handle, NOTE_EXPORT);

	if (handle_has(handle, TRAIT_IMPORTED) && handle->source)
		return handle->source;
	for (size_t i = 0; export && i < export->sharing->importer_count; i++)
		if (export->sharing->importers[i]->state == HANDLE_LIVE)
			return export->sharing->importers[i];
	return NULL;
}

/* An import stays in the way while it is mapped, though its handle was released. */
static bool is_blocker(const struct handle *handle)
{
	bool shared = handle->flags & HANDLE_ADOPTED && handle_note(handle, NOTE_EXPORT);

	if (handle->type == GDR_MAPPING || handle_survival(handle) == SURVIVES ||
	    handle_may_be_gone(handle))
		return false;
	if (handle->state != HANDLE_LIVE)
		return handle->mapped && process_trusts(handle->process, handle);
	return handle_is_held(handle) || (shared && process_trusts(handle->process, handle));
}

/* A failed release or a peer makes the best example. */
static int rank_of(const struct handle *handle)
{
	return 4 * !!handle_note(handle, NOTE_FAILURE) + 2 * !!handle_peer(handle) +
	       (handle_survival(handle) == DOES_NOT_SURVIVE);
}

static void list(struct blockers *blockers, struct handle *handle)
{
	size_t at = blockers->listed;

	if (at == MAX_LISTED_BLOCKERS) {
		if (rank_of(blockers->handles[--at]) >= rank_of(handle))
			return;
		handle_drop(blockers->handles[at]);
	} else {
		blockers->listed++;
	}
	for (; at && rank_of(blockers->handles[at - 1]) < rank_of(handle); at--)
		blockers->handles[at] = blockers->handles[at - 1];
	blockers->handles[at] = handle_hold(handle);
}

void blockers_collect(struct process *process, bool all, struct blockers *blockers)
{
	struct handle_list handles = store_list(process);

	for (size_t i = 0; i < handles.count; i++) {
		struct handle *handle = handles.handles[i];

		if (!is_blocker(handle) || (!all && handle->flags & HANDLE_ANNOUNCED))
			continue;
		handle->flags |= all ? 0 : HANDLE_ANNOUNCED;
		blockers->count++;
		blockers->by_obstacle[obstacle_of(handle)]++;
		blockers->certain |= handle_survival(handle) == DOES_NOT_SURVIVE;
		list(blockers, handle);
	}
	handle_list_free(&handles);
}

void blockers_clear(struct blockers *blockers)
{
	for (size_t i = 0; i < blockers->listed; i++)
		handle_drop(blockers->handles[i]);
	*blockers = (struct blockers){ 0 };
}

void blockers_forget_announced(struct process *process)
{
	struct handle_list handles = store_list(process);

	for (size_t i = 0; i < handles.count; i++)
		handles.handles[i]->flags &= ~HANDLE_ANNOUNCED;
	handle_list_free(&handles);
}

void text_add_blockers(struct text *text, const struct blockers *blockers,
		       const struct process *process)
{
	const struct handle *first = blockers->handles[0];
	const struct note *failure = handle_note(first, NOTE_FAILURE);
	const struct handle *peer = handle_peer(first);

	for (int obstacle = 0; obstacle < OBSTACLE_COUNT && blockers->count > 1; obstacle++) {
		size_t count = blockers->by_obstacle[obstacle];

		if (count)
			text_add(text, "%zu %s, ", count,
				 count == 1 ? obstacles[obstacle].one : obstacles[obstacle].many);
	}
	if (blockers->count > 1)
		text_add(text, "among them ");
	text_add_handle(text, first);
	if (peer) {
		text_add(text, ", shared with ");
		text_add_process(text, peer->process, process);
	} else if (handle_note(first, NOTE_EXPORT)) {
		text_add(text, ", exported by %s",
			 handle_note(first, NOTE_EXPORT)->mark.function->name);
	}
	if (failure) {
		text_add(text, ", on which %s failed with ", failure->mark.function->name);
		text_add_error(text, failure->mark.function, failure->ret);
	}
}

static void word(struct text *message, struct text *hint, const struct process *process,
		 const struct blockers *blockers, bool running)
{
	if (running) {
		text_add(message, " while CUDA is %s, not checkpointed%s",
			 process->checkpoint.state == CUDA_LOCKED ? "locked" : "running",
			 blockers->count ? ", and" : "");
		text_add(hint,
			 "run cuda-checkpoint --toggle --pid %d first, or use CRIU 4.0 or later "
			 "with its CUDA plugin.%s",
			 process->pid, blockers->count ? " Also, " : "");
	}
	if (!blockers->count)
		return;
	text_add(message, " while the process holds what %s not survive: ",
		 blockers->certain ? "will" : "may");
	text_add_blockers(message, blockers, process);
	text_add(hint, "%s", obstacle_text(blockers->handles[0]));
	if (handle_survival(blockers->handles[0]) == MAY_NOT_SURVIVE)
		text_add(hint, " up to version %u, and what this driver supports is not known",
			 driver_limits[0].last);
	if (obstacle_of(blockers->handles[0]) == OBSTACLE_IPC)
		text_add(hint,
			 " (from 610, it can in a job begun by cuda-checkpoint --launch-job)");
	text_add(hint, ". Release these in every process that shares them before the checkpoint, "
		       "check that each release succeeds, and make them again after the restore.");
}

bool blockers_announce(struct process *process, const struct milestone *milestone)
{
	bool running = milestone->kind == MILESTONE_DUMP && process->checkpoint.dumped_running;
	struct blockers blockers = { 0 };
	struct history history = { 0 };
	struct text message, hint;
	struct finding finding = { .kind = KIND_CHECKPOINT_BLOCKER,
				   .time = milestone->mark.time,
				   .fn = milestone->fn,
				   .message = message.data,
				   .hint = hint.data,
				   .stack = milestone->mark.stack };

	blockers_collect(process, false, &blockers);
	if (!blockers.count && !running)
		return false;
	text_start(&message);
	text_start(&hint);
	text_add(&message, "%s", milestone->fn);
	word(&message, &hint, process, &blockers, running);
	finding.warning = finding.likely = !blockers.certain && !running;
	finding.reason = running ? "not-checkpointed" : "held-blocker";
	finding.has_handle = blockers.count;
	finding.handle = blockers.count ? blockers.handles[0]->value : 0;
	finding.library = api_library_name(
		blockers.count ? handle_info(blockers.handles[0])->library : LIBRARY_CUDA);
	for (size_t i = 0; i < blockers.listed; i++) {
		history_add_related(&history, blockers.handles[i]);
		history_add_peers(&history, blockers.handles[i]);
	}
	finding.history = history_sorted(&history);
	process_actor(process, &finding.actor);
	finding_send(process, &finding, &milestone->mark);
	history_free(&history);
	blockers_clear(&blockers);
	return true;
}
