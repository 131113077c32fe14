/* The findings file: JSON Lines, rotated by size into FILE.1 (the newest) to FILE.KEEP. */
#pragma once

#include "record/lines.h"
#include "serve/config.h"

struct log;
struct log_reader;

/* On failure it has told the user why, and returns a negative errno. */
int log_open(const struct log_config *config, struct log **log);
void log_close(struct log *log);
/* Appends a whole line or nothing. A failure is told once, and the next line is tried again. */
void log_write(struct log *log, const char *line, size_t length);

/* Reads all the files, oldest first. It may outlive the log, and rotation does not disturb it. */
struct log_reader *log_reader_new(const struct log *log);
void log_reader_free(struct log_reader *reader);
/* False at the end. The line is lent until the next call. */
bool log_reader_next(struct log_reader *reader, struct line *line);

/* Makes the directory that holds `path`, if it is missing. */
void make_parent_directory(const char *path, unsigned mode);
