/* Lock, checkpoint, restore, unlock and toggle, whether by a call or by cuda-checkpoint. */
#include "attach/checkpoint/parts.h"

#include "attach/checkpoint/arguments.h"

#include <sys/wait.h>
#include <utlist.h>

struct action {
	int32_t tid;
	int32_t criu;
	uint32_t uid;
	uint32_t pid_namespace;
	int32_t number; /* of the target, in that namespace */
	struct checkpoint_event event;
	struct action *prev, *next;
};

static void action_free(struct action **list, struct action *action)
{
	DL_DELETE(*list, action);
	stack_drop(action->event.stack);
	free(action);
}

/* Callers that are killed leave their action behind, so the oldest makes room. */
static struct action *action_add(struct action **list, const struct action *model)
{
	struct action *action;
	size_t count;

	DL_COUNT(*list, action, count);
	if (count >= MAX_CHECKPOINTERS)
		action_free(list, *list);
	action = memcpy(must_calloc(1, sizeof(*action)), model, sizeof(*action));
	stack_hold(action->event.stack);
	DL_APPEND(*list, action);
	return action;
}

static struct action *action_of(struct checkpoint *checkpoint, int32_t tid)
{
	struct action *action;

	DL_SEARCH_SCALAR(checkpoint->actions, action, tid, tid);
	return action;
}

static bool is_target(const struct action *action, int32_t pid)
{
	return task_number_in(pid, action->pid_namespace) == action->number;
}

/* The followed process that it acts on, or 0. */
static int32_t target_of(struct tracer *tracer, const struct action *action)
{
	if (action->pid_namespace == tracer->programs.pid_namespace)
		return process_find(tracer, action->number) ? action->number : 0;
	for (const struct process *process = tracer->processes; process; process = process->hh.next)
		if (is_target(action, process->pid))
			return process->pid;
	return 0;
}

/* Anyone can run a program of that name, and must not cause findings in another user's job. */
static void emit_if_allowed(struct tracer *tracer, const struct action *action, struct event *event)
{
	const struct process *target = process_find(tracer, event->pid);

	if (target && (action->uid == 0 || action->uid == target->identity.uid))
		tracer_emit(tracer, event);
}

static void send_action(struct checkpoint *checkpoint, const struct action *action, uint64_t time)
{
	struct event event = { .type = EVENT_CHECKPOINT,
			       .time = time,
			       .checkpoint = action->event };

	event.pid = action->number > 0 ? target_of(checkpoint->tracer, action) : 0;
	emit_if_allowed(checkpoint->tracer, action, &event);
	if (action->criu && action->event.action >= CHECKPOINT_RESTORE)
		action_add(&checkpoint->plugin_actions, action);
}

static void finish(struct checkpoint *checkpoint, struct action *action, bool has_ret, int64_t ret,
		   uint64_t time)
{
	action->event.finished = true;
	action->event.has_ret = has_ret;
	action->event.ret = ret;
	if (action->event.fn)
		send_action(checkpoint, action, time);
	action_free(&checkpoint->actions, action);
}

static struct action *note_caller(struct checkpoint *checkpoint,
				  const struct checkpoint_record *record)
{
	struct action *action =
		action_of(checkpoint, record->header.tid)
			?: action_add(&checkpoint->actions,
				      &(struct action){ .tid = record->header.tid });

	action->criu = record->criu;
	action->uid = record->uid;
	action->pid_namespace = record->pid_namespace;
	action->event.caller = record->header.pid;
	action->event.by_criu = record->criu;
	return action;
}

void actions_caller(struct checkpoint *checkpoint, const struct checkpoint_record *record)
{
	note_caller(checkpoint, record);
}

static enum checkpoint_action action_of_call(const char *fn)
{
	static const char *const names[] = {
		[CHECKPOINT_LOCK] = "cuCheckpointProcessLock",
		[CHECKPOINT_CHECKPOINT] = "cuCheckpointProcessCheckpoint",
		[CHECKPOINT_RESTORE] = "cuCheckpointProcessRestore",
	};
	enum checkpoint_action action = CHECKPOINT_LOCK;

	while (action < CHECKPOINT_UNLOCK && strcmp(fn, names[action]) != 0)
		action++;
	return action;
}

void checkpoints_call(struct checkpoint *checkpoint, const struct call_record *record,
		      struct stack *stack)
{
	const struct record_header *header = &record->header;
	struct action *action = action_of(checkpoint, header->tid);

	if (!action)
		return;
	if (header->type != RECORD_RETURN) {
		action->number = record->known & 1 ? (int32_t)record->values[0] : 0;
		action->event.fn = checkpoint->tracer->functions[record->function].function->name;
		action->event.action = action_of_call(action->event.fn);
		stack_drop(action->event.stack);
		action->event.stack = stack_hold(stack);
		send_action(checkpoint, action, header->time);
	}
	if (header->type != RECORD_ENTER)
		finish(checkpoint, action, header->flags & RECORD_HAS_RESULT,
		       (int32_t)record->result, header->time);
}

void actions_command(struct checkpoint *checkpoint, const struct command_record *command)
{
	struct checkpoint_command parsed;
	struct action *action;

	if (!checkpoint_command_parse(command->arguments, command->record.value, &parsed))
		return;
	action = note_caller(checkpoint, &command->record);
	action->number = parsed.pid;
	action->event.fn = parsed.fn;
	action->event.action = parsed.action;
	send_action(checkpoint, action, command->record.header.time);
}

void actions_exit(struct checkpoint *checkpoint, const struct checkpoint_record *record)
{
	struct action *action = action_of(checkpoint, record->header.pid), *next;
	int status = (int)record->value;

	if (action)
		finish(checkpoint, action, WIFEXITED(status), WEXITSTATUS(status),
		       record->header.time);
	DL_FOREACH_SAFE(checkpoint->plugin_actions, action, next)
		if (action->criu == record->header.pid)
			action_free(&checkpoint->plugin_actions, action);
}

void actions_replay(struct checkpoint *checkpoint, int32_t criu, int32_t pid)
{
	const struct action *action;

	DL_FOREACH(checkpoint->plugin_actions, action) {
		struct event event = { .type = EVENT_CHECKPOINT,
				       .pid = pid,
				       .checkpoint = action->event };

		if (action->criu == criu && is_target(action, pid))
			emit_if_allowed(checkpoint->tracer, action, &event);
	}
}

void actions_close(struct checkpoint *checkpoint)
{
	while (checkpoint->actions)
		action_free(&checkpoint->actions, checkpoint->actions);
	while (checkpoint->plugin_actions)
		action_free(&checkpoint->plugin_actions, checkpoint->plugin_actions);
}
