/* Answers a request for past findings, from the log, with those that the client may see. */
#pragma once

#include "serve/log.h"
#include "serve/reply.h"

struct task *findings_task_new(const struct task *base, const struct log *log);
