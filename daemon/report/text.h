/* Findings and their parts as text for people. All untrusted text goes through printable(). */
#pragma once

#include "report/finding_json.h"

/* Whether `fd` is a terminal that takes colour, and NO_COLOR is not set. */
bool text_wants_colour(int fd);

/* The first lines of a finding: what is wrong, and in which process. */
void text_finding_head(struct buffer *out, const struct finding *finding, bool colour);
/* The rest: its stack, history and hint. */
void text_finding_body(struct buffer *out, const struct finding *finding, enum finding_stop stop,
		       bool colour);

/* Like buffer_printf(), through printable(); so a newline in it is escaped too. */
void text_printf(struct buffer *out, const char *format, ...) PRINTF_LIKE(2);
/* "rank 3, solver[100] on n1" */
void text_process(struct buffer *out, const struct actor *actor);
/* "2.1 ms" */
void text_duration(struct buffer *out, uint64_t ns);
/* "teardown at solver.c:88" */
void text_place(struct buffer *out, const struct frame *frame);
/* One indented line for each frame. */
void text_stack(struct buffer *out, struct stack *stack);
/* Each step with its stack, newest first. Times and processes are told relative to the others. */
void text_history(struct buffer *out, const struct step_list *history, const struct actor *viewer,
		  uint64_t now, bool colour);
