/* Like NVIDIA's program of this name, it calls none of the cuCheckpointProcess exports. */
#include <cuda.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct action {
	const char *name;
	CUprocessState from, to;
} actions[] = {
	{ "lock", CU_PROCESS_STATE_RUNNING, CU_PROCESS_STATE_LOCKED },
	{ "checkpoint", CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_CHECKPOINTED },
	{ "restore", CU_PROCESS_STATE_CHECKPOINTED, CU_PROCESS_STATE_LOCKED },
	{ "unlock", CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_RUNNING },
};

static CUresult act(const struct standin_checkpoint_table *driver, int pid, const char *name)
{
	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++) {
		if (!strcmp(actions[i].name, name))
			return driver->change_state(pid, actions[i].from, actions[i].to);
	}
	return CUDA_ERROR_INVALID_VALUE;
}

static CUresult run(const struct standin_checkpoint_table *driver, int pid, int mode,
		    const char *action)
{
	static const char *const states[] = { "running", "locked", "checkpointed", "failed" };
	CUprocessState state;
	CUresult result = driver->get_state(pid, &state);

	if (result)
		return result;
	switch (mode) {
	case 's':
		puts(states[state]);
		return CUDA_SUCCESS;
	case 'r':
		printf("%d\n", pid);
		return CUDA_SUCCESS;
	case 't':
		if (state == CU_PROCESS_STATE_RUNNING)
			return act(driver, pid, "lock") ?: act(driver, pid, "checkpoint");
		return act(driver, pid, "restore") ?: act(driver, pid, "unlock");
	default:
		return act(driver, pid, action);
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "action", required_argument, NULL, 'a' },
		{ "get-restore-tid", no_argument, NULL, 'r' },
		{ "get-state", no_argument, NULL, 's' },
		{ "pid", required_argument, NULL, 'p' },
		{ "timeout", required_argument, NULL, 'w' },
		{ "toggle", no_argument, NULL, 't' },
		{ 0 },
	};
	const char *action = "";
	const void *driver;
	int pid = 0, mode = 0, option;

	while ((option = getopt_long(argc, argv, "p:", options, NULL)) != -1) {
		if (option == 'p')
			pid = (int)strtol(optarg, NULL, 10);
		else if (option == 'a')
			action = optarg;
		else if (option != 'w')
			mode = option;
	}
	CUresult result = cuGetExportTable(&driver, NULL);

	if (!result)
		result = run(driver, pid, mode, action);
	if (result)
		fprintf(stderr, "cuda-checkpoint: error %d on process %d\n", result, pid);
	return result != CUDA_SUCCESS;
}
