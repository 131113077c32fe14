/*
 * The file system as one process sees it, kept open so that its debug files and perf map can be
 * read after it has died. Shared by reference count. The process controls what is there.
 */
#pragma once

#include "base/base.h"

#include <sys/stat.h>

struct process_view;

/* For a process that is gone already, this is our own view. */
struct process_view *process_view_new(int32_t pid);
struct process_view *process_view_hold(struct process_view *view);
void process_view_drop(struct process_view *view);
/* The PID of the whole process, if the view was made from one of its threads. */
int32_t process_view_pid(const struct process_view *view);
/* Takes note of a change of user or root directory. */
void process_view_refresh(struct process_view *view);

/* Each returns a descriptor of a regular file, or -1. A device or a FIFO is never opened. */
int open_regular_file(const char *path, struct stat *status);
int process_view_open(const struct process_view *view, const char *path, struct stat *status);
/* The view keeps this descriptor. */
int process_view_perf_map(struct process_view *view);
