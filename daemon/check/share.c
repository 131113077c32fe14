/* Matches an import with its export, by the bytes or the open file that passed between them. */
#include "check/state.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

struct token_key {
	const struct host *host;
	uint64_t file;
	uint8_t bytes[TOKEN_SIZE];
};

struct token {
	struct token_key key;
	struct handle *source;
	UT_hash_handle hh;
};

static void read_token(const struct call_event *event, struct sharing *sharing)
{
	const struct api_function *function = event->function;
	uint32_t known = api_meaningful(function, event->args, event->known);
	int8_t token = function->effects->roles[ROLE_TOKEN];
	int8_t file = function->effects->roles[ROLE_FILE];

	memset(sharing->token, 0, sizeof(sharing->token));
	sharing->token_size = 0;
	sharing->file = file >= 0 && known & 1U << file ? event->args[file] : 0;
	if (!sharing->file && token >= 0 && known & 1U << token &&
	    event->args[token] < API_MAX_BLOCKS) {
		const struct block *block = &event->blocks[event->args[token]];

		sharing->token_size = block->size < TOKEN_SIZE ? block->size : TOKEN_SIZE;
		if (sharing->token_size)
			memcpy(sharing->token, block->bytes, sharing->token_size);
	}
}

static bool make_key(const struct process *process, const struct sharing *sharing,
		     struct token_key *key)
{
	memset(key, 0, sizeof(*key));
	key->host = process->host->real;
	key->file = sharing->file;
	memcpy(key->bytes, sharing->token, sizeof(key->bytes));
	return sharing->file || sharing->token_size;
}

static void remove_token(struct checker *checker, struct token *token)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's list */
	HASH_DEL(checker->tokens, token);
	handle_drop(token->source);
	free(token);
}

static void add_token(struct checker *checker, const struct token_key *key, struct handle *source)
{
	struct token *token;

	HASH_FIND(hh, checker->tokens, key, sizeof(*key), token);
	if (!token && HASH_COUNT(checker->tokens) >= CHECKER_EXPORTS)
		token = checker->tokens;
	if (token)
		remove_token(checker, token);
	if (!source)
		return;
	token = must_calloc(1, sizeof(*token));
	token->key = *key;
	token->source = handle_hold(source);
	HASH_ADD(hh, checker->tokens, key, sizeof(token->key), token);
}

/* Memory from before the trace gets a record, so that its importers can follow its end. */
static struct handle *exported_handle(struct call *call, const struct call_event *event)
{
	struct process *process = call->mark.who->process;
	struct handle *handle = call->used[0];
	uint64_t types = event->function->effects->types;

	if (handle && handle->flags & HANDLE_STORED)
		return handle->state == HANDLE_LIVE ? handle : NULL;
	if (!call->subject || !event->has_ret || call->step == RELEASE_UNSEEN ||
	    store_find(process, call->subject, type_family(first_type(types))))
		return NULL;
	return admit_adopted(process, first_type(types), call->subject, &call->mark);
}

void share_export(struct call *call, const struct call_event *event)
{
	struct process *process = call->mark.who->process;
	struct handle *handle = exported_handle(call, event);
	struct sharing unused, *sharing = &unused;
	struct token_key key;

	if (handle) {
		sharing = handle_set_note(handle, NOTE_EXPORT, &call->mark)->sharing;
		process->has_exported = true;
	}
	read_token(event, sharing);
	if (make_key(process, sharing, &key))
		add_token(process->checker, &key, handle);
}

struct handle *share_source(struct process *process, const struct call_event *event)
{
	struct sharing sharing;
	struct token_key key;
	struct token *token;
	struct handle *source;

	read_token(event, &sharing);
	if (!make_key(process, &sharing, &key))
		return NULL;
	HASH_FIND(hh, process->checker->tokens, &key, sizeof(key), token);
	source = token ? token->source : NULL;
	if (!source || source->state == HANDLE_FORGOTTEN ||
	    !process_trusts(source->process, source))
		return NULL;
	return source;
}

void share_imported(struct handle *handle, const struct call_event *event)
{
	struct handle *source = share_source(handle->process, event);

	read_token(event, handle_set_note(handle, NOTE_IMPORT, &(struct mark){ 0 })->sharing);
	/* The library has just accepted it, so a dead record is not what it names. */
	if (!source || source->process->end != END_NONE ||
	    (handle_is_dead(source) && !handle_is(source, ANY_ALLOCATION | ANY_POOL) &&
	     !(source->flags & HANDLE_RELEASING)))
		return;
	handle_set_source(handle, source);
	handle->size = source->size;
}

struct handle *share_importer(const struct handle *handle)
{
	const struct note *export = handle_note(handle, NOTE_EXPORT);

	for (size_t i = 0; export && i < export->sharing->importer_count; i++) {
		struct handle *importer = export->sharing->importers[i];
		const struct process *process = importer->process;

		if (handle_is_held(importer) && process->end == END_NONE && !process->disposed &&
		    !process_is_peer_only(process) && !handle_may_be_gone(importer) &&
		    !(importer->flags & (HANDLE_STALE | HANDLE_MAYBE_STALE)) &&
		    handle->process->restored_at < importer->made.serial)
			return importer;
	}
	return NULL;
}

void share_withdraw(const struct handle *handle)
{
	const struct note *export = handle_note(handle, NOTE_EXPORT);

	for (size_t i = 0; export && i < export->sharing->importer_count; i++) {
		const struct handle *importer = export->sharing->importers[i];

		if (importer->state == HANDLE_LIVE && handle_source_is_gone(importer))
			process_suspect(importer, true);
	}
}

void share_forget_all(struct checker *checker)
{
	struct token *token, *next;

	HASH_ITER(hh, checker->tokens, token, next)
		remove_token(checker, token);
}
