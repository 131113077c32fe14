/* Findings and their parts as text for people. All untrusted text goes through printable(). */
#pragma once

#include "report/finding_json.h"

#define STYLE_PLAIN   "\033[0m"
#define STYLE_BOLD    "\033[1m"
#define STYLE_ERROR   "\033[1;31m"
#define STYLE_WARNING "\033[1;33m"
#define STYLE_HINT    "\033[1;32m"
#define STYLE_STEP    "\033[36m"

/* Whether `fd` is a terminal that takes colour, and NO_COLOR is not set. */
bool text_wants_colour(int fd);
/* Appends one of the styles, if `colour`. */
void text_style(struct buffer *out, const char *style, bool colour);

/* The first lines of a finding: what is wrong, and in which process. */
void text_finding_head(struct buffer *out, const struct finding *finding, bool colour);
/* The rest: its stack, history and hint. */
void text_finding_body(struct buffer *out, const struct finding *finding, enum finding_stop stop,
		       bool colour);
/* When the process was stopped, and the commands to debug it and to let it go on. */
void text_stop(struct buffer *out, int32_t pid, enum finding_stop stop);

/* Like buffer_printf(), through printable(); so a newline in it is escaped too. */
void text_printf(struct buffer *out, const char *format, ...) PRINTF_LIKE(2);
/* "rank 3, solver[100] on n1" */
void text_process(struct buffer *out, const struct actor *actor);
/* "thread 143 (proxy)" */
void text_thread(struct buffer *out, const struct actor *actor);
/* ", 2.1 ms earlier", or nothing if either time is unknown */
void text_time_from(struct buffer *out, uint64_t time, uint64_t now);
/* "2.1 ms" */
void text_duration(struct buffer *out, uint64_t ns);
/* "teardown at solver.c:88" */
void text_place(struct buffer *out, const struct frame *frame);
/* One indented line for each frame, but for those of libc that start a process or thread. */
void text_stack(struct buffer *out, struct stack *stack);
/* Each step with its stack, newest first. Times and processes are told relative to the others. */
void text_history(struct buffer *out, const struct step_list *history, const struct actor *viewer,
		  uint64_t now, bool colour);
