/*
 * The checkpoint states. That of process N is a digit in the file $STANDIN_CUDA_STATE/N, and no
 * file means running. If N.fail holds a number, the next restore takes that file away and fails
 * with it.
 */
#include "driver.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *folder;

__attribute__((constructor)) static void find_folder(void)
{
	folder = getenv("STANDIN_CUDA_STATE");
}

static void state_path(char path[PATH_MAX], int pid, const char *suffix)
{
	snprintf(path, PATH_MAX, "%s/%d%s", folder, pid, suffix);
}

static int read_number(int pid, const char *suffix)
{
	char path[PATH_MAX], text[16] = "";

	state_path(path, pid, suffix);
	FILE *file = fopen(path, "re");

	if (!file)
		return 0;
	int number = fgets(text, sizeof(text), file) ? (int)strtol(text, NULL, 10) : 0;

	fclose(file);
	return number;
}

static CUresult write_state(int pid, CUprocessState state)
{
	char draft[PATH_MAX], path[PATH_MAX];

	state_path(draft, pid, ".new");
	state_path(path, pid, "");
	FILE *file = fopen(draft, "we");

	if (!file)
		return CUDA_ERROR_OPERATING_SYSTEM;
	fprintf(file, "%d\n", state);
	return fclose(file) || rename(draft, path) ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

static CUresult change_state(int pid, CUprocessState from, CUprocessState to)
{
	if (!folder)
		return CUDA_ERROR_NOT_INITIALIZED;
	int state = read_number(pid, "");

	if (state == CU_PROCESS_STATE_FAILED)
		return CUDA_ERROR_OPERATING_SYSTEM;
	if (state != (int)from)
		return CUDA_ERROR_ILLEGAL_STATE;
	CUresult failure = from == CU_PROCESS_STATE_CHECKPOINTED ? read_number(pid, ".fail") : 0;

	if (!failure)
		return write_state(pid, to);
	char path[PATH_MAX];

	state_path(path, pid, ".fail");
	unlink(path);
	return write_state(pid, CU_PROCESS_STATE_FAILED) ?: failure;
}

static CUresult get_state(int pid, CUprocessState *state)
{
	if (!folder)
		return CUDA_ERROR_NOT_INITIALIZED;
	*state = read_number(pid, "");
	return CUDA_SUCCESS;
}

void checkpoint_wait(void)
{
	while (folder && read_number(getpid(), "") != CU_PROCESS_STATE_RUNNING)
		usleep(5000);
}

DRIVER_CALL(cuCheckpointProcessLock, (int pid, CUdescription *args), (pid, args))
{
	return change_state(pid, CU_PROCESS_STATE_RUNNING, CU_PROCESS_STATE_LOCKED);
}

DRIVER_CALL(cuCheckpointProcessCheckpoint, (int pid, CUdescription *args), (pid, args))
{
	return change_state(pid, CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_CHECKPOINTED);
}

DRIVER_CALL(cuCheckpointProcessRestore, (int pid, CUdescription *args), (pid, args))
{
	return change_state(pid, CU_PROCESS_STATE_CHECKPOINTED, CU_PROCESS_STATE_LOCKED);
}

DRIVER_CALL(cuCheckpointProcessUnlock, (int pid, CUdescription *args), (pid, args))
{
	return change_state(pid, CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_RUNNING);
}

DRIVER_CALL(cuCheckpointProcessGetState, (int pid, CUprocessState *state), (pid, state))
{
	return get_state(pid, state);
}

DRIVER_CALL(cuCheckpointProcessGetRestoreThreadId, (int pid, int *tid), (pid, tid))
{
	*tid = pid;
	return CUDA_SUCCESS;
}

DRIVER_CALL(cuGetExportTable, (const void **table_out, const void *id), (table_out, id))
{
	static const struct standin_checkpoint_table hidden = { get_state, change_state };

	*table_out = &hidden;
	return CUDA_SUCCESS;
}
