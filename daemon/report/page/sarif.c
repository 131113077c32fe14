#include "report/page/sarif.h"

#include "record/json_write.h"
#include "report/finding_json.h"
#include "report/text.h"

#include <ctype.h>

#define SCHEMA                                                                                     \
	"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/"                      \
	"sarif-schema-2.1.0.json"

/* In SARIF, braces make a placeholder and "](" a link, and traced text must become neither. */
static void put_message(struct buffer *out, const char *key, const char *text)
{
	struct buffer plain = { 0 };

	for (; *text; text++) {
		buffer_append(&plain, text, 1);
		if (*text == '{' || *text == '}')
			buffer_append(&plain, text, 1);
		else if (text[0] == ']' && text[1] == '(')
			buffer_puts(&plain, " ");
	}
	json_open(out, key, '{');
	json_put_string(out, "text", buffer_text(&plain));
	json_close(out, '}');
	buffer_free(&plain);
}

static void put_artifact(struct buffer *out, const char *path, const char *root)
{
	size_t root_length = root ? strlen(root) : 0;
	struct buffer uri = { 0 };

	if (root && strncmp(path, root, root_length) == 0 && path[root_length] == '/')
		path += root_length + 1;
	if (*path == '/')
		buffer_puts(&uri, "file://");
	for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
		if ((*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at))
			buffer_append(&uri, at, 1);
		else
			buffer_printf(&uri, "%%%02X", *at);
	}
	json_open(out, "artifactLocation", '{');
	json_put_string(out, "uri", buffer_text(&uri));
	json_close(out, '}');
	buffer_free(&uri);
}

/* `frame` and `message` may be NULL. Code with no source file is located by its module. */
static void put_location(struct buffer *out, const char *key, const struct frame *frame,
			 const char *message, const char *root)
{
	json_open(out, key, '{');
	if (frame && (frame->file || frame->module)) {
		json_open(out, "physicalLocation", '{');
		put_artifact(out, frame->file ? frame->file : frame->module, root);
		if (frame->file && frame->line) {
			json_open(out, "region", '{');
			json_put_int(out, "startLine", frame->line);
			json_close(out, '}');
		}
		json_close(out, '}');
	}
	if (frame && frame->function) {
		json_open(out, "logicalLocations", '[');
		json_open(out, NULL, '{');
		json_put_string(out, "fullyQualifiedName", frame->function);
		json_put_string(out, "kind", "function");
		buffer_puts(out, "}]");
	}
	if (message)
		put_message(out, "message", message);
	json_close(out, '}');
}

/* The frame to annotate: the first in the user's own tree, or else the first with a source. */
static const struct frame *telling_frame(struct stack *stack, const char *root)
{
	const struct frame *frames, *sourced = NULL;
	size_t count = stack_frames(stack, &frames);

	for (size_t i = 0; i < count; i++) {
		if (!frames[i].file)
			continue;
		if (root && strncmp(frames[i].file, root, strlen(root)) == 0)
			return &frames[i];
		if (!sourced)
			sourced = &frames[i];
	}
	return sourced || !count ? sourced : frames;
}

static void put_stack(struct buffer *out, struct stack *stack, const char *root)
{
	const struct frame *frames;
	size_t count = stack_frames(stack, &frames);

	json_open(out, "stack", '{');
	json_open(out, "frames", '[');
	for (size_t i = 0; i < count; i++) {
		json_open(out, NULL, '{');
		put_location(out, "location", &frames[i], NULL, root);
		json_put_string(out, "module", frames[i].module);
		json_close(out, '}');
	}
	buffer_puts(out, "]}");
}

static void put_step(struct buffer *out, const struct step *step, const char *root)
{
	struct buffer text = { 0 };

	text_printf(&text, "%s", step->action ? step->action : "called");
	if (step->fn)
		text_printf(&text, " (%s)", step->fn);
	buffer_puts(&text, " in ");
	text_process(&text, &step->actor);
	if (step->actor.tid)
		buffer_printf(&text, ", thread %d", step->actor.tid);
	if (step->detail)
		text_printf(&text, ": %s", step->detail);
	json_open(out, NULL, '{');
	put_location(out, "location", telling_frame(step->stack, root), buffer_text(&text), root);
	put_stack(out, step->stack, root);
	json_close(out, '}');
	buffer_free(&text);
}

/* The handle's life, ending in the fault. */
static void put_code_flow(struct buffer *out, const struct finding *finding, const char *root)
{
	const struct step fault = { .fn = finding->fn,
				    .action = finding_kind_name(finding->kind),
				    .actor = finding->actor,
				    .stack = finding->stack };

	buffer_puts(out, ",\"codeFlows\":[{\"threadFlows\":[{\"locations\":[");
	for (size_t i = 0; i < finding->history.count; i++)
		put_step(out, &finding->history.steps[i], root);
	put_step(out, &fault, root);
	buffer_puts(out, "]}]}]");
}

static void put_result(struct buffer *out, const struct fault *fault, const struct finding *finding,
		       const char *root)
{
	const struct frame *frame = telling_frame(finding->stack, root);
	const char *kind = finding_kind_name(finding->kind);
	struct buffer text = { 0 };

	text_printf(&text, "%s.", finding->message ? finding->message : kind);
	if (fault->ranks) {
		buffer_puts(&text, fault->ranks->rank_count > 1 ? " Ranks " : " Rank ");
		rank_group_describe(&text, fault->ranks);
		buffer_puts(&text, ".");
	}
	if (finding->hint)
		text_printf(&text, " Hint: %s", finding->hint);

	json_open(out, NULL, '{');
	json_put_string(out, "ruleId", kind);
	json_put_int(out, "ruleIndex", finding->kind);
	json_put_string(out, "level", finding->warning ? "warning" : "error");
	put_message(out, "message", buffer_text(&text));
	json_put_count(out, "occurrenceCount", fault->count);
	json_open(out, "locations", '[');
	if (frame)
		put_location(out, NULL, frame, NULL, root);
	json_close(out, ']');
	put_code_flow(out, finding, root);
	json_open(out, "partialFingerprints", '{');
	json_put_hex(out, "fault/v1", finding_fault(finding));
	json_close(out, '}');
	json_open(out, "properties", '{');
	json_put_string(out, "confidence", finding->likely ? "likely" : "certain");
	json_put_string(out, "job", finding->actor.process.job);
	json_put_count(out, "processes", fault->processes);
	buffer_puts(out, "}}");
	buffer_free(&text);
}

static void put_tool(struct buffer *out)
{
	json_open(out, "tool", '{');
	json_open(out, "driver", '{');
	json_put_string(out, "name", "gpuhandle-trace");
	json_put_string(out, "version", VERSION);
	json_open(out, "rules", '[');
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		char *help =
			must_format("Run: gpuhandle-trace explain %s", finding_kind_name(kind));

		json_open(out, NULL, '{');
		json_put_string(out, "id", finding_kind_name(kind));
		put_message(out, "help", help);
		json_close(out, '}');
		free(help);
	}
	buffer_puts(out, "]}}");
}

void sarif_write(struct buffer *out, const struct faults *faults, const char *root)
{
	size_t count;
	const struct fault **sorted = faults_by_priority(faults, &count);

	buffer_puts(out, "{\"$schema\":\"" SCHEMA "\",\"version\":\"2.1.0\",\"runs\":[{");
	put_tool(out);
	json_open(out, "results", '[');
	for (size_t i = 0; i < count; i++) {
		const char *example = sorted[i]->examples[0];
		struct finding *finding = finding_parse(example, strlen(example));

		if (finding)
			put_result(out, sorted[i], finding, root);
		finding_free(finding);
	}
	buffer_puts(out, "]}]}\n");
	free(sorted);
}
