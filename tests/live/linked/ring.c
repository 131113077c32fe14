/* Passes small and large messages round a ring of MPI ranks, and checks them. */
#include <mpi.h>
#include <stdio.h>

#define MOST (1 << 18)

int main(int argc, char **argv)
{
	static int out[MOST], in[MOST];
	int rank, size, wrong = 0, total;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	int next = (rank + 1) % size, previous = (rank + size - 1) % size;

	for (int count = 1; count <= MOST; count *= 8) {
		out[count - 1] = rank + count;
		MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, MPI_INT, previous, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		wrong += in[count - 1] != previous + count;
	}
	MPI_Allreduce(&wrong, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("rank %d of %d: %d wrong\n", rank, size, total);
	return MPI_Finalize();
}
