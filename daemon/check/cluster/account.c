/* Puts a cross-node verdict into words. */
#include "check/cluster/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_REPORTS_OF_PROCESS 256
#define MAX_REPORTS_OF_SITE    20
/* Clocks that agree are often this far apart all the same, so a shorter gap is only a warning. */
#define ORDINARY_SKEW_NS ((int64_t)NS_PER_MS)

struct account {
	struct finding finding;
	struct step steps[4];
	char owner[160];
	char detail[96];
	char gap[96];
	char message[768];
};

static uint64_t handle_of(const struct use *use, const struct verdict *verdict)
{
	return use->type == FACT_TRANSFER ? use->key : verdict->life->handle;
}

static uint64_t site_of(const struct use *use)
{
	return digest_text(use->call.stack ? use->call.stack->call_site : 0,
			   use->call.function->name);
}

bool account_same_site(const struct use *a, const struct use *b)
{
	return site_of(a) == site_of(b);
}

static struct report_digest digest_of(const struct use *use, const struct verdict *verdict)
{
	return (struct report_digest){ digest_word(site_of(use), verdict->outcome),
				       use->type == FACT_TRANSFER ? use->key : use->id };
}

bool account_is_repeat(const struct use *use, const struct verdict *verdict)
{
	struct report_digest digest = digest_of(use, verdict);
	const struct peer *user = use->user;
	size_t at_site = 0;

	for (size_t i = 0; i < user->reported_count; i++) {
		if (user->reported[i].site != digest.site)
			continue;
		if (user->reported[i].handle == digest.handle || ++at_site >= MAX_REPORTS_OF_SITE)
			return true;
	}
	return user->reported_count >= MAX_REPORTS_OF_PROCESS;
}

static const char *host_of(const struct peer *peer)
{
	return *peer->key.node->host ? peer->key.node->host : "an unnamed host";
}

static struct actor actor_of(const struct peer *peer, const struct mark *mark)
{
	return (struct actor){
		.host = *peer->key.node->host ? peer->key.node->host : NULL,
		.pid = (int32_t)peer->key.pid,
		.tid = mark->tid,
		.thread = *mark->thread ? mark->thread : NULL,
		.process = peer->identity,
	};
}

/* Anyone can claim a job id, and the finding is shown to the user who made the faulty call. */
static bool may_see(const struct process_event *viewer, const struct process_event *other)
{
	return (!viewer->has_uid || !other->has_uid || viewer->uid == other->uid ||
		viewer->uid == 0) &&
	       (viewer->privileged || !other->privileged);
}

static struct step *add_step(struct account *account, const struct peer *peer,
			     const struct mark *mark, const char *fn, const char *action)
{
	struct step *step = &account->steps[account->finding.history.count++];

	*step = (struct step){
		.fn = mark->function ? mark->function->name : fn,
		.action = action,
		.time = mark->when.time,
		.actor = actor_of(peer, mark),
		.stack = mark->stack,
	};
	if (!may_see(&account->finding.actor.process, &peer->identity))
		step->stack = NULL;
	return step;
}

static void add_life_step(struct account *account, const struct life *life, const struct mark *mark,
			  const char *action)
{
	struct step *step;

	if (!mark->function)
		return;
	step = add_step(account, life->owner, mark, NULL, action);
	step->has_handle =
		life->handle && may_see(&account->finding.actor.process, &life->owner->identity);
	step->handle = step->has_handle ? life->handle : 0;
	if (mark != &life->begin || !life->size)
		return;
	snprintf(account->detail, sizeof(account->detail), "%" PRIu64 " bytes", life->size);
	step->detail = account->detail;
}

static void name_owner(struct account *account, const struct peer *owner)
{
	if (owner->identity.has_rank)
		snprintf(account->owner, sizeof(account->owner), "rank %d on %s",
			 owner->identity.rank, host_of(owner));
	else
		snprintf(account->owner, sizeof(account->owner), "process %d on %s",
			 (int)owner->key.pid, host_of(owner));
}

static void describe_gap(struct account *account, const struct use *use,
			 const struct verdict *verdict, struct moment from)
{
	struct span span = verdict->after;
	bool one_clock = from.clock == use->call.when.clock;
	double ms = (one_clock ? (double)(int64_t)(use->call.when.time - from.time)
			       : (double)span.guess) /
		    NS_PER_MS;

	if (!from.time || !use->call.when.time || ms <= 0) {
		strcpy(account->gap, "earlier");
		return;
	}
	snprintf(account->gap, sizeof(account->gap), "%s%.*f %s earlier%s",
		 one_clock ? "" : "about ", ms < 1 ? 2 : 1, ms < 1000 ? ms : ms / 1000,
		 ms < 1000 ? "ms" : "s", span_proven(span) ? "" : ", if their clocks are right");
}

static void tell_closed_key(struct account *account, const struct use *use,
			    const struct verdict *verdict)
{
	const struct life *life = verdict->life;
	struct finding *finding = &account->finding;

	finding->kind = KIND_USE_AFTER_UNPIN;
	finding->reason = "closed-by-peer";
	finding->warning = !span_proven(verdict->after) && verdict->after.guess < ORDINARY_SKEW_NS;
	finding->hint =
		"the peer closed the region while this process still had its key. Close it "
		"only after every peer has finished with it, and drop keys that are cached.";
	describe_gap(account, use, verdict, life->end.when);
	snprintf(account->message, sizeof(account->message),
		 "%s with key 0x%" PRIx64 ", whose region %s closed %s", finding->fn, use->key,
		 account->owner, account->gap);
	add_life_step(account, life, &life->begin, "registered");
	add_life_step(account, life, &life->end, "closed");
}

static void tell_withdrawn(struct account *account, const struct use *use,
			   const struct verdict *verdict)
{
	const struct life *life = verdict->life;
	struct finding *finding = &account->finding;
	bool exited = life->ending == ENDING_EXITED;

	finding->kind = KIND_USE_AFTER_RELEASE;
	finding->reason = exited ? "exporter-exited" : "released-by-exporter";
	finding->hint =
		"a fabric handle does not keep its memory alive. Have the exporter wait until "
		"every importer has answered, before it releases the memory or exits.";
	describe_gap(account, use, verdict, life->end.when);
	snprintf(account->message, sizeof(account->message),
		 "%s of a fabric handle whose exporter, %s, %s %s", finding->fn, account->owner,
		 exited ? "exited" : "released it", account->gap);
	add_life_step(account, life, &life->begin, "exported");
	if (exited)
		add_step(account, life->owner, &life->end, "exit", "ended");
	else
		add_life_step(account, life, &life->end, "released");
}

static void tell_other_host(struct account *account, const struct use *use,
			    const struct verdict *verdict)
{
	struct finding *finding = &account->finding;
	bool moved = verdict->outcome == OUTCOME_USER_MOVED;

	finding->kind = moved ? KIND_STALE_AFTER_RESTORE : KIND_FOREIGN_HANDLE;
	finding->reason = "other-host";
	finding->hint =
		moved ? "restore processes that share IPC memory on one host, and have them "
			"exchange their handles again."
		      : "a legacy IPC handle is good only on the host that made it. Compare "
			"host names first, or export a fabric handle with cuMemCreate.";
	snprintf(account->message, sizeof(account->message),
		 "%s on %s%s of an IPC handle that %s exported", finding->fn, host_of(use->user),
		 moved ? ", where this process was restored," : "", account->owner);
	add_life_step(account, verdict->life, &verdict->life->begin, "exported");
	if (moved)
		add_step(account, use->user, &use->user->restored, "criu restore", "restored");
}

static void tell_owner_moved(struct account *account, const struct use *use,
			     const struct verdict *verdict)
{
	const struct life *life = verdict->life;
	const struct peer *successor = life->owner->successor;
	struct finding *finding = &account->finding;

	finding->kind = KIND_STALE_AFTER_RESTORE;
	finding->reason = "peer-moved";
	finding->hint = "addresses, keys and exported handles do not follow a process to another "
			"host. Exchange them again after the restore.";
	describe_gap(account, use, verdict, successor->restored.when);
	snprintf(account->message, sizeof(account->message),
		 "%s %s of %s, which was restored on %s %s", finding->fn,
		 use->type == FACT_TRANSFER ? "to the old address" : "of an old handle",
		 account->owner, host_of(successor), account->gap);
	add_life_step(account, life, &life->begin, "exported");
	add_step(account, life->owner, &life->owner->dumped, "criu dump", "dumped");
	add_step(account, successor, &successor->restored, "criu restore", "restored");
}

void account_report(struct correlator *correlator, const struct use *use,
		    const struct verdict *verdict)
{
	struct report_digest digest = digest_of(use, verdict);
	struct peer *user = use->user;
	struct account account = { .finding = {
					   .likely = verdict->likely,
					   .time = use->call.when.time,
					   .actor = actor_of(user, &use->call),
					   .library = api_library_name(use->call.function->library),
					   .fn = use->call.function->name,
					   .has_handle = use->type == FACT_TRANSFER ||
							 verdict->life->handle,
					   .handle = handle_of(use, verdict),
					   .stack = use->call.stack,
				   } };
	uint64_t id = digest_word(digest_text(user->born, user->key.node->host), user->key.pid);

	if (use->type != FACT_TRANSFER &&
	    !may_see(&user->identity, &verdict->life->owner->identity))
		account.finding.has_handle = false;
	account.finding.message = account.message;
	account.finding.history.steps = account.steps;
	name_owner(&account, verdict->life->owner);
	if (verdict->outcome == OUTCOME_CLOSED_KEY)
		tell_closed_key(&account, use, verdict);
	else if (verdict->outcome == OUTCOME_WITHDRAWN)
		tell_withdrawn(&account, use, verdict);
	else if (verdict->outcome == OUTCOME_OWNER_MOVED)
		tell_owner_moved(&account, use, verdict);
	else
		tell_other_host(&account, use, verdict);
	user->reported = array_grow(user->reported, user->reported_count, &user->reported_capacity,
				    sizeof(digest));
	user->reported[user->reported_count++] = digest;
	correlator->options.found(correlator->options.context, &account.finding,
				  digest_word(digest_word(id, digest.site), digest.handle));
}
