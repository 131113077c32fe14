/*
 * A test program is a set of scenarios, and runs the one that its first argument names. It prints
 * what the tracer should say about it, so that the expectation sits beside the call.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SIZE  ((size_t)65536)
#define FRAME __attribute__((noinline)) static

#define SCENARIO(name)                                                                             \
	FRAME void name(void);                                                                     \
	__attribute__((constructor)) static void offer_##name(int argc, char **argv)               \
	{                                                                                          \
		if (argc > 1 && !strcmp(argv[1], #name))                                           \
			chosen = name;                                                             \
	}                                                                                          \
	FRAME void name(void)

/* The next statement gives this finding: "KIND FUNCTION KEY=VALUE...". See docs/testing.md. */
#define EXPECT(finding) expect(__FILE__, __LINE__, finding)

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)
#define OK(call)         CHECK((call) == 0)
#define FAILS(call)      CHECK((call) != 0)

static void (*chosen)(void);
static char **arguments;

static inline void expect(const char *file, int line, const char *finding)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("expect %s %d %d %d %ld.%09ld %s\n", file, line, getpid(), gettid(), now.tv_sec,
	       now.tv_nsec, finding);
}

static inline void check(bool holds, const char *file, int line, const char *condition)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: the program went wrong: %s\n", file, line, condition);
	_exit(99);
}

/* Prints "at PLACE", and waits for a line on stdin or for its end. */
static inline void pause_at(const char *place)
{
	char byte;

	printf("at %s\n", place);
	while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
		;
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, function, argument));
	return thread;
}

static inline void on_thread(void *(*function)(void *), void *argument)
{
	OK(pthread_join(start_thread(function, argument), NULL));
}

static inline void wait_for_success(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child);
	OK(status);
}

/* True in a new child. False in the parent, once that child has ended well. */
static inline bool in_child(void)
{
	pid_t child = fork();

	if (child)
		wait_for_success(child);
	return !child;
}

static inline void become(const char *scenario)
{
	setenv("SCENARIO_CONTINUED", "1", 1);
	OK(execl("/proc/self/exe", arguments[0], scenario, arguments[2], NULL));
}

static inline void print_maps(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");

	CHECK(maps);
	for (int byte; (byte = getc(maps)) != EOF;)
		putchar(byte);
	fclose(maps);
}

int main(int argc, char **argv) /* NOLINT(misc-definitions-in-headers) */
{
	CHECK(argc > 1 && chosen);
	arguments = argv;
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!getenv("SCENARIO_CONTINUED"))
		pause_at("start");
	chosen();
	if (getenv("SCENARIO_PRINTS_MAPS"))
		print_maps();
	return 0;
}
